//! The schema, its roles, and what `serve` demands of them.

mod bootstrap;
mod constraints;
mod ledger;
mod migrations;
mod readiness;
mod released;
mod retention_floor;
mod roles;
mod samples;
mod schema_file;
mod stricter_defaults;

use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use crate::support::{Postgres, Role};

/// How a statement ends, `None` being success. Nothing that it does is kept.
async fn attempt(client: &Client, statement: &str) -> Option<SqlState> {
    client.batch_execute("BEGIN").await.unwrap();
    let result = client.batch_execute(statement).await;
    client.batch_execute("ROLLBACK").await.unwrap();
    result.err().map(|error| error.code().unwrap().clone())
}

/// An INSERT of a good audit row, but for `changes`, each a column and its value in SQL.
fn audit_insert(changes: &[(&str, &str)]) -> String {
    let mut row = std::collections::BTreeMap::from([
        ("event_id", "gen_random_uuid()"),
        ("request_id", "'request-1'"),
        ("operation_id", "'run.list'"),
        ("subject_type", "'api_app'"),
        ("subject_id", "'ci'"),
        ("authentication_id", "'api_credential:ci:1'"),
        ("outcome", "'allowed'"),
        ("reasons", "'{role_grant}'"),
    ]);
    row.extend(changes.iter().copied());
    let (columns, values): (Vec<_>, Vec<_>) = row.into_iter().unzip();
    format!("INSERT INTO ql3.security_audit_events ({}) VALUES ({})", columns.join(", "), values.join(", "))
}

/// Runs one command of each way of reaching the database, and expects each to fail with `text`.
async fn assert_every_command_says(postgres: &Postgres, text: &str) {
    for (role, line) in [
        (Role::Admin, "project create other"),
        (Role::Admin, "key list"),
        (Role::Auditor, "history"),
        (Role::Auditor, "audit export"),
        (Role::Auditor, "audit verify"),
        (Role::Archivist, "audit seal"),
        (Role::Archivist, "audit maintain"),
        (Role::Runtime, "explain GET /api/v3/projects/default/runs --as api_app:ci"),
    ] {
        let error = postgres.tollbook(role, &line.split(' ').collect::<Vec<_>>()).await.failure(1);
        assert!(error.contains(text), "{line}: {error}");
    }
}
