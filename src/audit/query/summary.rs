//! Who was refused, or in shadow mode would have been, on what and why.

use jiff::Timestamp;
use serde::Serialize;
use tokio_postgres::Row;
use tokio_postgres::types::Type;
use uuid::Uuid;

use super::shadow::{self, COUNTED_TIMES, Tallies};
use crate::audit::connection::{Audit, Plan};
use crate::audit::event::Period;
use crate::audit::filter::{Filter, MATCHING};
use crate::store::admin_error::AdminError;

#[derive(Debug, Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub period: Period,
    pub enforced: bool,
    /// This and `refused` include the `unrecorded`.
    pub requests: i64,
    pub refused: i64,
    /// How many groups there are in all. `groups` has only the largest.
    pub group_count: i64,
    pub groups: Vec<Group>,
    /// In shadow mode, what would be refused and left no row.
    pub unrecorded: Tallies,
    /// Why more may be refused than is counted here. If there is no reason, the counts are whole.
    pub gaps: Vec<String>,
}

/// Refusals that have one cause, and so one cure.
#[derive(Debug, Serialize)]
pub struct Group {
    pub requests: i64,
    pub subject_type: Option<String>,
    pub subject_id: Option<String>,
    pub project_id: Option<String>,
    pub operation_id: String,
    pub outcome: String,
    pub reasons: Vec<String>,
    pub last_occurred_at: Timestamp,
    pub last_event_id: Uuid,
}

pub async fn summarize(audit: &Audit, filter: &Filter, enforced: bool, limit: u16) -> Result<Summary, AdminError> {
    let (mut gaps, mut unrecorded) = (Vec::new(), Tallies::default());
    if !enforced {
        gaps = shadow::await_reports(audit, filter.period).await?;
        unrecorded = shadow::tallies(audit, filter.period, filter.operation.as_ref(), limit).await?;
    }
    let requests =
        format!("FROM ql3.security_audit_events WHERE {MATCHING} AND enforced = $11 AND reasons <> '{{admin_change}}'");
    let groups = format!(
        "SELECT count(*) AS requests, subject_type, subject_id, project_id, operation_id, outcome, reasons, \
                max(occurred_at) AS last_occurred_at, max(event_id::text COLLATE \"C\")::uuid AS last_event_id, \
                (sum(count(*)) OVER ())::bigint AS refused, count(*) OVER () AS group_count \
         {requests} AND outcome <> 'allowed' \
         GROUP BY 2, 3, 4, 5, 6, 7 ORDER BY 1 DESC, 2, 3, 4, 5, 6, 7 LIMIT {limit}"
    );
    let groups = filter.rows(audit, Plan::Any, &groups, &[(&enforced, Type::BOOL)]).await?;
    let all = format!(
        "SELECT count(*) AS requests, count(*) FILTER (WHERE NOT $11 AND NOT occurred_at <@ {COUNTED_TIMES}) AS uncounted \
         {requests}"
    );
    let all = filter.rows(audit, Plan::Any, &all, &[(&enforced, Type::BOOL)]).await?;
    let total = |rows: &[Row], name: &str| rows.first().map_or(Ok(0_i64), |row| row.try_get(name));
    if total(&all, "uncounted")? > 0 {
        gaps.push("some rows are from a time when no gate counted the requests that leave none".to_owned());
    }
    Ok(Summary {
        period: filter.period,
        enforced,
        requests: total(&all, "requests")? + unrecorded.requests,
        refused: total(&groups, "refused")? + unrecorded.requests,
        group_count: total(&groups, "group_count")?,
        groups: groups.iter().map(Group::from_row).collect::<Result<_, _>>()?,
        unrecorded,
        gaps,
    })
}

impl Group {
    fn from_row(row: &Row) -> Result<Self, tokio_postgres::Error> {
        Ok(Self {
            requests: row.try_get("requests")?,
            subject_type: row.try_get("subject_type")?,
            subject_id: row.try_get("subject_id")?,
            project_id: row.try_get("project_id")?,
            operation_id: row.try_get("operation_id")?,
            outcome: row.try_get("outcome")?,
            reasons: row.try_get("reasons")?,
            last_occurred_at: row.try_get("last_occurred_at")?,
            last_event_id: row.try_get("last_event_id")?,
        })
    }
}
