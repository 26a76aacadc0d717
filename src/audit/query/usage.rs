//! Counts of admitted requests, for billing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_postgres::types::Type;

use super::counts::{Answer, Question};
use crate::audit::connection::{Audit, Parameters};
use crate::audit::filter::Filter;
use crate::audit::horizon;
use crate::domain::reason::Outcome;
use crate::domain::vocabulary;
use crate::registry::portal;
use crate::store::admin_error::AdminError;

vocabulary!(Dimension, "what usage is counted by" {
    Subject = "subject",
    Key = "key",
    Operation = "operation",
    Project = "project",
});

/// The admitted requests that share the values of some dimensions. The others are `None`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Count {
    pub subject: Option<String>,
    pub key: Option<String>,
    pub operation: Option<String>,
    pub project: Option<String>,
    pub requests: u64,
}

/// The largest first, and none to the portal. For a period that has ended, the answer is final. Needs the primary.
pub async fn count(
    audit: &Audit,
    filter: Filter,
    by: &[Dimension],
    limit: Option<i64>,
) -> Result<Answer<Count>, AdminError> {
    horizon::wait_for_writers(audit).await?;
    let by: Vec<_> = by.iter().map(|dimension| dimension.as_str()).collect();
    let free: Vec<_> = portal::operations().collect();
    let parameters: Parameters = &[(&by, Type::TEXT_ARRAY), (&free, Type::TEXT_ARRAY), (&limit, Type::INT8)];
    let question = Question { filter: Filter { outcome: Some(Outcome::Allowed), ..filter }, ..Question::default() };
    question.ask(audit, include_str!("sql/usage.sql"), parameters).await
}
