//! What the gate does with one request, seen through a real Envoy.

mod api_keys;
mod decisions;
mod details;
mod headers;
mod raw_path;
mod remembered;
mod revocation;
mod settings;
mod shadow;
mod shadow_report;
mod static_tokens;
mod tallies;
mod unknown_conditions;

use crate::support::{Reply, Stack};

const RUNS: &str = "/api/v3/projects/default/runs";
const START_RUN: &str = "/api/v3/projects/default/tasks/nightly/runs";
const USAGE: &str = "/v1alpha1/usage";
const POLICY: &str = "/v1alpha1/policies/spend";

/// A key with this id, for a subject with this role in the default project.
async fn member(stack: &Stack, subject: &str, key_id: &str, role: &str) -> String {
    stack.grant("default", subject, role).await;
    stack.admin(&["key", "issue", subject, "--id", key_id]).await
}

/// `outcome: reason`, from the row that a request left.
async fn recorded(stack: &Stack, reply: &Reply) -> String {
    let row = stack.audit_row(reply.event_id()).await;
    format!("{}: {}", row.outcome, row.reasons.join(","))
}

/// Changes a row as no command would, and past any CHECK, while the catalog ends up as it was.
async fn corrupt(stack: &Stack, table: &str, assignment: &str) {
    let set_checks =
        |count: &str| format!("UPDATE pg_class SET relchecks = {count} WHERE oid = 'ql3.{table}'::regclass;");
    let all =
        format!("(SELECT count(*) FROM pg_constraint WHERE conrelid = 'ql3.{table}'::regclass AND contype = 'c')");
    let statements = format!("{} UPDATE ql3.{table} SET {assignment}; {}", set_checks("0"), set_checks(&all));
    stack.postgres.execute(&statements).await;
}
