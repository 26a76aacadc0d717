//! The seals in the database: reading them, and adding to them.

use jiff::Timestamp;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::hash::{RowsDigest, Seal};
use crate::audit::connection::{Audit, Parameters, Plan};
use crate::audit::event::{COLUMNS, Period, json_lines};
use crate::audit::{Progress, horizon, scan};
use crate::store::admin_error::AdminError;

/// Seals every row that was committed before the call, and returns the last seal.
///
/// No seal has rows of two days, so that a finding is narrow and retention can stop between any two.
pub async fn extend(audit: &Audit, progress: Progress<'_>) -> Result<Seal, AdminError> {
    let horizon = horizon::fix(audit).await?;
    loop {
        let head = head(audit).await?;
        let since = head.as_ref().map(|head| head.covers_until);
        if let Some(head) = head.as_ref().filter(|head| head.covers_until >= horizon) {
            if head.covers_until > audit.value::<Timestamp>("SELECT ql3.audit_time()", &[]).await? {
                return Err(AdminError::Failed(format!(
                    "seal {} ends at {}, later than the database's clock; check that clock, and run `tollbook audit verify`",
                    head.number, head.covers_until
                )));
            }
            return Ok(head.clone());
        }
        let until = end_of_first_day(audit, since).await?.map_or(horizon, |midnight| midnight.min(horizon));
        let rows = digest(audit, Period { since, until: Some(until) }, progress).await?;
        append(audit, &Seal::after(head.as_ref(), until, rows)).await?;
    }
}

pub async fn head(audit: &Audit) -> Result<Option<Seal>, AdminError> {
    Ok(select(audit, "SELECT * FROM ql3.audit_seals ORDER BY number DESC LIMIT 1", &[]).await?.pop())
}

pub async fn select(audit: &Audit, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Seal>, AdminError> {
    let rows = audit.rows(Plan::Any, sql, parameters).await?;
    Ok(rows.iter().map(from_row).collect::<Result<_, _>>()?)
}

pub async fn digest(audit: &Audit, period: Period, progress: Progress<'_>) -> Result<RowsDigest, AdminError> {
    let mut digest = RowsDigest::default();
    scan::each_batch(audit, period, |events| {
        digest.add(events.len(), &json_lines(events)?);
        progress(events.len());
        Ok(())
    })
    .await?;
    Ok(digest)
}

async fn end_of_first_day(audit: &Audit, since: Option<Timestamp>) -> Result<Option<Timestamp>, AdminError> {
    let sql = "SELECT date_trunc('day', min(occurred_at), 'UTC') + interval '24 hours' \
               FROM ql3.security_audit_events WHERE $1 IS NULL OR occurred_at >= $1";
    audit.value(sql, &[(&since, Type::TIMESTAMPTZ)]).await
}

/// Does nothing if another sealer got there first.
async fn append(audit: &Audit, seal: &Seal) -> Result<(), AdminError> {
    let parameters: Parameters = &[
        (&seal.number, Type::INT8),
        (&seal.covers_from, Type::TIMESTAMPTZ),
        (&seal.covers_until, Type::TIMESTAMPTZ),
        (&seal.row_count, Type::INT8),
        (&seal.rows_hash, Type::TEXT),
        (&seal.previous, Type::TEXT),
        (&seal.hash, Type::TEXT),
        (&COLUMNS.as_slice(), Type::TEXT_ARRAY),
    ];
    let appended: bool = audit.call("SELECT ql3.append_audit_seal($1, $2, $3, $4, $5, $6, $7, $8)", parameters).await?;
    if appended || head(audit).await?.is_some_and(|head| head.number >= seal.number) {
        return Ok(());
    }
    Err(AdminError::Refused(format!("seal {} does not fit the chain; run `tollbook audit verify`", seal.number)))
}

fn from_row(row: &Row) -> Result<Seal, tokio_postgres::Error> {
    Ok(Seal {
        number: row.try_get("number")?,
        covers_from: row.try_get("covers_from")?,
        covers_until: row.try_get("covers_until")?,
        row_count: row.try_get("row_count")?,
        rows_hash: row.try_get("rows_hash")?,
        previous: row.try_get("previous")?,
        hash: row.try_get("hash")?,
    })
}
