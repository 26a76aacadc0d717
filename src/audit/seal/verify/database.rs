//! Verifying the audit where it lives, while it is being written to and retired.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tokio_postgres::types::Type;

use super::log::{Comparison, Trusted, seals_at_starts};
use super::{Finding, Inspector, Problem, Report, ledger};
use crate::audit::Progress;
use crate::audit::archived::{self, Retired};
use crate::audit::connection::{Audit, Plan};
use crate::audit::event::{Period, TICK, shifted};
use crate::audit::query::packed_check::PackedCheck;
use crate::audit::seal::hash::{KeptSeal, RowsDigest};
use crate::audit::seal::lines::Lines;
use crate::audit::seal::{acknowledgement, chain};
use crate::store::admin_error::AdminError;

/// The floor under `ql3.audit_policy`, repeated here because the database is what is in doubt.
const SHORTEST_RETENTION: SignedDuration = SignedDuration::from_hours(7 * 24);
const NEXT_SEALS: &str = "SELECT * FROM ql3.audit_seals WHERE number > $1 AND number <= $2 ORDER BY number LIMIT 1000";

pub async fn database(
    audit: &Audit,
    kept: &[KeptSeal],
    trusted: &Trusted,
    progress: Progress<'_>,
) -> Result<Report, AdminError> {
    let kept = [kept, &seals_at_starts(audit).await?].concat();
    let mut inspector = Inspector::new(&kept);
    let retired = archived::retired(audit).await?;
    let seals_with_rows = retired.map_or(i64::MIN, |retired| retired.last_seal.saturating_add(1))..=i64::MAX;
    let log = Comparison::start(audit, trusted, seals_with_rows, &mut inspector.report).await?;
    let head = chain::head(audit).await?;
    let (last, sealed_until) = head.map_or((0, Timestamp::UNIX_EPOCH), |head| (head.number, head.covers_until));

    // The log is compared with all rows, whatever has been done to the seals.
    let until = if log.is_some() { audit.now().await?.max(sealed_until) } else { sealed_until };
    let mut since = retired.map(|retired| retired.until);
    let period = Period { since, until: Some(until) };
    let mut rows = Rows { lines: Lines::new(audit, period, log.is_some()), log, progress };
    rows.lines.packed = PackedCheck::start(audit, period).await?.map(Arc::new);
    loop {
        let after = inspector.previous.as_ref().map_or(0, |seal| seal.number);
        let seals = chain::select(audit, NEXT_SEALS, &[(&after, Type::INT8), (&last, Type::INT8)]).await?;
        let Some(first) = seals.first() else { break };
        if after == 0 && (first.number != 1 || first.covers_from.is_some()) {
            inspector.missing_before(first, 1, None);
        }
        for seal in &seals {
            inspector.check_seal(seal);
            if is_retired(seal.number, retired) {
                continue;
            }
            let read = rows.before(seal.covers_until, Some(seal.number)).await?;
            // A seal that does not follow the one before it is not about the rows that were just read.
            let found = if seal.covers_from == since && seal.covers_until <= until {
                Ok(read)
            } else {
                chain::digest(audit, seal.period(), &|_| ()).await
            };
            match found {
                Ok(found) => inspector.check_rows(seal, found),
                Err(AdminError::Refused(unreadable)) => inspector.found(Problem::RowsChanged, seal, unreadable),
                Err(error) => return Err(error),
            }
            since = since.max(Some(seal.covers_until));
        }
    }
    rows.before(until, None).await?;
    let mut report = inspector.finish("it was kept but is not here: seals were removed, or this is an older copy");
    if let Some(log) = rows.log {
        log.finish(&mut report).await?;
    }
    let unlike_its_copy = match &rows.lines.packed {
        Some(packed) => packed.finish(audit).await?,
        None => None,
    };

    // Maintenance may have taken rows while they were being read.
    let retired = archived::retired(audit).await?;
    report.mismatches.retain(|found| !is_retired(found.number, retired));
    report.findings.retain(|finding| {
        !matches!(finding.problem, Problem::RowsRemoved) || !finding.seal.is_some_and(|seal| is_retired(seal, retired))
    });
    let is_settled = retired.map(|retired| retired.until) == period.since;
    report.findings.extend(unlike_its_copy.filter(|_| is_settled).map(unlike_the_rows));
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

/// One reading of the rows, for the seals and for the log.
struct Rows<'a> {
    lines: Lines<'a>,
    log: Option<Comparison<'a>>,
    progress: Progress<'a>,
}

impl Rows<'_> {
    async fn before(&mut self, until: Timestamp, seal: Option<i64>) -> Result<RowsDigest, AdminError> {
        let mut digest = RowsDigest::default();
        while let Some(chunk) = self.lines.before(until).await? {
            digest.add(chunk.lines.len(), chunk.text);
            if let Some(log) = &mut self.log {
                log.rows(seal, chunk.lines).await?;
            }
            (self.progress)(chunk.lines.len());
        }
        Ok(digest)
    }
}

fn unlike_the_rows((period, how): (Period, String)) -> Finding {
    let detail = format!(
        "the packed copy that searches and counts read {how}; \
         have the owner run TRUNCATE ql3.audit_blocks, and then run `tollbook audit maintain`"
    );
    Finding { problem: Problem::PackedCopyChanged, seal: None, event_id: None, period, detail }
}

fn is_retired(seal: i64, retired: Option<Retired>) -> bool {
    retired.is_some_and(|retired| seal <= retired.last_seal)
}

/// A retirement must hide neither recent rows' removal nor rows that were put in later.
async fn check_retired(audit: &Audit, retired: Retired) -> Result<Vec<Finding>, AdminError> {
    let mut findings = Vec::new();
    if retired.until > shifted(audit.now().await?, -SHORTEST_RETENTION) {
        findings.push(Finding {
            problem: Problem::RetiredEarly,
            seal: Some(retired.last_seal),
            event_id: None,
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
            event_id: None,
            period: Period { since: row.try_get(1)?, until: Some(shifted(last, TICK)) },
            detail: format!("rows were inserted into a span that had been archived ({count} found)"),
        });
    }
    Ok(findings)
}
