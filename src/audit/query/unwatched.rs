//! Requests that a gate asked to follow, and that their proxy did not send to any.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_postgres::types::{Json, Type};

use crate::audit::connection::{Audit, Plan};
use crate::domain::identifier::ProjectId;
use crate::store::admin_error::AdminError;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Unwatched {
    project_id: Option<String>,
    operation_id: String,
    /// All that were to be followed.
    requests: i64,
    unwatched: i64,
}

/// In the last hour, the most first.
pub async fn list(audit: &Audit, project: Option<&ProjectId>) -> Result<Vec<Unwatched>, AdminError> {
    let sql = "SELECT to_json(found) FROM ql3.unwatched_requests found WHERE $1 IS NULL OR project_id = $1 \
               ORDER BY unwatched DESC LIMIT 100";
    let rows = audit.rows(Plan::Any, sql, &[(&project.map(ProjectId::as_str), Type::TEXT)]).await?;
    Ok(rows.iter().map(|row| row.try_get(0).map(|Json(found)| found)).collect::<Result<_, _>>()?)
}
