//! Who was refused, or in shadow mode would have been, on what and why.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_postgres::types::Type;
use uuid::Uuid;

use super::counts::Question;
use super::unrecorded::Tallies;
use crate::audit::connection::Audit;
use crate::audit::event::Period;
use crate::audit::filter::Filter;
use crate::domain::text::Moment;
use crate::store::admin_error::AdminError;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    #[serde(flatten)]
    pub period: Period,
    pub enforced: bool,
    #[serde(flatten)]
    pub totals: Totals,
    /// Why the counts may be wrong. With no reason, they are whole.
    pub gaps: Vec<String>,
    /// Whether requests count of which too little is known to apply the filter.
    pub exceeds_filter: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    /// This and `refused` include the `unrecorded`.
    pub requests: i64,
    pub refused: i64,
    /// Those of the requests that were admitted MCP handshakes.
    pub handshakes: i64,
    /// How many groups there are in all. `groups` has only the largest.
    pub group_count: i64,
    pub groups: Vec<Group>,
    pub unrecorded: Tallies,
}

/// Refusals with rows that have one cause, and so one cure.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    pub requests: i64,
    pub subject_type: Option<String>,
    pub subject_id: Option<String>,
    pub project_id: Option<String>,
    pub operation_id: String,
    pub outcome: String,
    pub reasons: Vec<String>,
    #[schemars(with = "Moment")]
    pub last_occurred_at: Timestamp,
    pub last_event_id: Uuid,
}

/// The refusals that cannot be put down to a project may be anybody's, so they are for who `sees_all`.
pub async fn summarize(
    audit: &Audit,
    filter: &Filter,
    enforced: bool,
    limit: u16,
    sees_all: bool,
) -> Result<Summary, AdminError> {
    // Enforcement is turned on by this report, so a request that might be the filter's must count against it.
    let question =
        Question { filter: filter.clone(), enforced: Some(enforced), includes_unattributed: sees_all && !enforced };
    let mut answer = question.ask(audit, include_str!("sql/summary.sql"), &[(&i64::from(limit), Type::INT8)]).await?;
    let exceeds_filter = question.includes_unattributed && *filter != Filter::during(filter.period);
    Ok(Summary {
        period: filter.period,
        enforced,
        totals: answer.found.pop().unwrap_or_default(),
        gaps: answer.gaps,
        exceeds_filter,
    })
}
