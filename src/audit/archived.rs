//! Which rows have left the database for archives. Whatever reads the audit must say so, or look complete when it is not.

use jiff::Timestamp;

use super::connection::{Audit, Plan};
use super::event::Position;
use crate::store::admin_error::AdminError;

/// How much of the chain has had its rows moved to archives.
#[derive(Debug, Clone, Copy)]
pub struct Retired {
    pub last_seal: i64,
    pub until: Timestamp,
}

pub async fn retired(audit: &Audit) -> Result<Option<Retired>, AdminError> {
    let sql = "SELECT number, covers_until FROM ql3.audit_seals \
               WHERE number = (SELECT max(last_seal) FROM ql3.audit_retirements)";
    let Some(row) = audit.rows(Plan::Any, sql, &[]).await?.pop() else { return Ok(None) };
    Ok(Some(Retired { last_seal: row.try_get(0)?, until: row.try_get(1)? }))
}

/// The newest row that retention has removed.
pub async fn last_retired_row(audit: &Audit) -> Result<Option<Position>, AdminError> {
    let sql = "SELECT last_occurred_at, last_event_id FROM ql3.audit_retirements \
               WHERE last_event_id IS NOT NULL ORDER BY last_seal DESC LIMIT 1";
    let Some(row) = audit.rows(Plan::Any, sql, &[]).await?.pop() else { return Ok(None) };
    Ok(Some(Position { occurred_at: row.try_get(0)?, event_id: row.try_get(1)? }))
}

/// Where the archives end, if a period that starts at `since` starts among them.
pub async fn until(audit: &Audit, since: Option<Timestamp>) -> Result<Option<Timestamp>, AdminError> {
    Ok(retired(audit).await?.map(|retired| retired.until).filter(|until| since < Some(*until)))
}
