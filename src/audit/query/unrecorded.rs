//! The refusals that have no audit row, by kind.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_postgres::types::Type;

use super::counts::Question;
use crate::audit::connection::Audit;
use crate::domain::text::Moment;
use crate::domain::unrecorded::Unrecorded;
use crate::store::admin_error::AdminError;

#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Tallies {
    pub requests: i64,
    /// How many kinds there are in all. `kinds` has only the largest.
    pub kind_count: i64,
    /// Whether requests from just outside the period are counted too.
    pub exceeds_period: bool,
    pub kinds: Vec<Tally>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub requests: i64,
    #[serde(flatten)]
    pub kind: Unrecorded,
    #[schemars(with = "Moment")]
    pub last_occurred_at: Timestamp,
}

/// The busiest kinds, and the gaps in their counts.
pub async fn by_kind(audit: &Audit, question: &Question, limit: u16) -> Result<(Tallies, Vec<String>), AdminError> {
    let mut answer = question.ask(audit, "{unrecorded}", &[(&i64::from(limit), Type::INT8)]).await?;
    Ok((answer.found.pop().unwrap_or_default(), answer.gaps))
}
