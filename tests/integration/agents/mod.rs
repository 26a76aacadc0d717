//! Approvals, and the rules for an MCP server's tools.

mod answers;
mod approvals;
mod binding;
mod bodies;
mod budgets;
mod diagnosis;
mod mcp;
mod mcp_catalog;
mod mcp_record;
mod mcp_refusals;
mod mcp_side_doors;
mod session_client;
mod sessions;
mod used;
mod waiting;
mod webhook;

use serde_json::Value;

use crate::support::*;

pub const ROUTES: &str = "
version: 1
permissions:
  db.read: {role: viewer, read_only: true}
  db.write: {role: operator}
  db.drop: {role: operator, approval: agents}
  db.restore: {role: operator, approval: everyone}
defaults: {project: default}
routes:
  - {operation: table.drop, method: [DELETE, POST], path: '/tables/{name}', permission: db.drop}
  - {operation: db.restore, method: POST, path: /restore, permission: db.restore}
  - {operation: db.import, method: POST, path: /import, permission: db.write}
  - operation: db
    path: /mcp
    permission: db.read
    mcp:
      tools: {list_tables: db.read, drop_table: db.drop, vacuum: db.write}
      prompts: db.read
";

/// A key for a new operator.
pub async fn operator(stack: &Stack, subject: &str) -> String {
    stack.grant("default", subject, "operator").await;
    stack.issue_key(subject).await
}

pub async fn post(stack: &Stack, path: &str, key: &str, body: impl Into<String>) -> Reply {
    stack
        .request("POST", path)
        .bearer_auth(key)
        .header("content-type", "application/json")
        .body(body.into())
        .reply()
        .await
}

/// The id of the approval that a reply waits for.
#[track_caller]
pub fn held(reply: &Reply) -> String {
    let id = reply.header("x-tollbook-approval-id").unwrap_or_else(|| panic!("not held: {reply:?}"));
    id.to_owned()
}

async fn reason(stack: &Stack, reply: &Reply) -> String {
    stack.audit_row(reply.event_id()).await.reasons.join(",")
}

async fn shown(stack: &Stack, id: &str) -> Value {
    serde_json::from_str(&stack.admin(&["approval", "show", id, "--json"]).await).unwrap()
}
