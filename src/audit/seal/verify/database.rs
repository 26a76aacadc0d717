//! Verifying the audit where it lives, while it is being written to and retired.

use jiff::{SignedDuration, Timestamp};
use tokio_postgres::types::Type;

use super::{Finding, Inspector, Problem, Report, ledger};
use crate::audit::Progress;
use crate::audit::archived::{self, Retired};
use crate::audit::connection::{Audit, Plan};
use crate::audit::event::{Period, TICK, shifted};
use crate::audit::seal::hash::{KeptSeal, Seal};
use crate::audit::seal::{acknowledgement, chain};
use crate::store::admin_error::AdminError;

/// The floor under `ql3.audit_policy`, repeated here because the database is what is in doubt.
const SHORTEST_RETENTION: SignedDuration = SignedDuration::from_hours(7 * 24);
const NEXT_SEALS: &str = "SELECT * FROM ql3.audit_seals WHERE number > $1 ORDER BY number LIMIT 1000";

pub async fn database(audit: &Audit, kept: &[KeptSeal], progress: Progress<'_>) -> Result<Report, AdminError> {
    let mut inspector = Inspector::new(kept);
    let mut retired = archived::retired(audit).await?;
    loop {
        let after = inspector.previous.as_ref().map_or(0, |seal| seal.number);
        let seals = chain::select(audit, NEXT_SEALS, &[(&after, Type::INT8)]).await?;
        let Some(first) = seals.first() else { break };
        if after == 0 && (first.number != 1 || first.covers_from.is_some()) {
            inspector.missing_before(first, 1, None);
        }
        for seal in &seals {
            inspector.check_seal(seal);
            if is_retired(seal, retired) {
                continue;
            }
            let rows = chain::digest(audit, seal.period(), progress).await;
            if rows.as_ref().is_ok_and(|rows| rows.count < seal.row_count) {
                retired = archived::retired(audit).await?;
            }
            match rows {
                // Maintenance took them while they were being read.
                Ok(_) if is_retired(seal, retired) => {}
                Ok(rows) => inspector.check_rows(seal, rows),
                Err(AdminError::Refused(unreadable)) => inspector.found(Problem::RowsChanged, seal, unreadable),
                Err(error) => return Err(error),
            }
        }
    }
    let mut report = inspector.finish("it was kept but is not here: seals were removed, or this is an older copy");
    if let Some(retired) = retired {
        report.archived_until = Some(retired.until);
        report.findings.extend(check_retired(audit, retired).await?);
    }
    report.findings.extend(ledger::check(audit).await?);
    report.acknowledgements = acknowledgement::all(audit).await?;
    let unsealed = "SELECT count(*) FROM ql3.security_audit_events WHERE $1 IS NULL OR occurred_at >= $1";
    report.unsealed_rows = audit.value(unsealed, &[(&report.sealed_until, Type::TIMESTAMPTZ)]).await?;
    Ok(report)
}

fn is_retired(seal: &Seal, retired: Option<Retired>) -> bool {
    retired.is_some_and(|retired| seal.number <= retired.last_seal)
}

/// A retirement must hide neither recent rows' removal nor rows that were put in later.
async fn check_retired(audit: &Audit, retired: Retired) -> Result<Vec<Finding>, AdminError> {
    let mut findings = Vec::new();
    if retired.until > shifted(audit.now().await?, -SHORTEST_RETENTION) {
        findings.push(Finding {
            problem: Problem::RetiredEarly,
            seal: Some(retired.last_seal),
            period: Period { since: None, until: Some(retired.until) },
            detail: "rows are marked as archived that are too young for that".to_owned(),
        });
    }
    let leftovers = "SELECT count(*), min(occurred_at), max(occurred_at) FROM ql3.security_audit_events \
                     WHERE occurred_at < $1 HAVING count(*) > 0";
    if let Some(row) = audit.rows(Plan::Any, leftovers, &[(&retired.until, Type::TIMESTAMPTZ)]).await?.pop() {
        let (count, last): (i64, Timestamp) = (row.try_get(0)?, row.try_get(2)?);
        findings.push(Finding {
            problem: Problem::RowsInserted,
            seal: None,
            period: Period { since: row.try_get(1)?, until: Some(shifted(last, TICK)) },
            detail: format!("rows were inserted into a span that had been archived ({count} found)"),
        });
    }
    Ok(findings)
}
