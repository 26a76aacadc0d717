//! What shadow mode would have refused without an audit row, as the gates counted it, and what they may have missed.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::{Instant, sleep};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use crate::audit::connection::{Audit, Parameters, Plan};
use crate::audit::event::{Period, shifted};
use crate::domain::identifier::OperationId;
use crate::domain::text::Moment;
use crate::domain::unrecorded::Unrecorded;
use crate::store::admin_error::AdminError;
use crate::support::plural::counted;

/// How far back the counts are complete. The database keeps them for a day more.
const KEPT_DAYS: i64 = 30;
/// A gate reports every second. One that has been silent for this long is not waited for.
const REPORT_WAIT: SignedDuration = SignedDuration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A report is dated on arrival, a little after the gate closed it.
const TRANSIT: SignedDuration = SignedDuration::from_millis(250);
/// A silent gate may be cut off from the database and still be passing requests. After this, it is taken for dead.
const SILENCE_OF_A_LIVE_GATE: SignedDuration = SignedDuration::from_hours(24);

/// The times at which some gate was counting, as SQL.
pub const COUNTED_TIMES: &str = "(SELECT coalesce(range_agg(tstzrange(started_at - interval '1 s', \
    CASE WHEN has_ended THEN greatest(started_at, counted_until) + interval '1 s' END)), '{}') FROM ql3.shadow_gates)";

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Tallies {
    pub requests: i64,
    /// How many kinds there are in all. `kinds` has only the largest.
    pub kind_count: i64,
    /// Whether requests from just outside the period are counted too.
    pub exceeds_period: bool,
    pub kinds: Vec<Tally>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Tally {
    pub requests: i64,
    #[serde(flatten)]
    pub kind: Unrecorded,
    #[schemars(with = "Moment")]
    pub last_occurred_at: Timestamp,
}

/// Waits until every gate has reported what it has passed so far. Returns, in words, why counts may be missing.
pub async fn await_reports(audit: &Audit, period: Period) -> Result<Vec<String>, AdminError> {
    let (now, deadline) = (audit.now().await?, Instant::now() + REPORT_WAIT.unsigned_abs());
    let needed = shifted(period.until.map_or(now, |until| until.min(now)), TRANSIT);
    let taken_for_dead = period.since.map(|since| shifted(since, -SILENCE_OF_A_LIVE_GATE));
    let behind = "SELECT counted_until FROM ql3.shadow_gates \
                  WHERE NOT has_ended AND counted_until < $1 AND ($2 IS NULL OR counted_until >= $2) ORDER BY 1";
    let parameters: Parameters = &[(&needed, Type::TIMESTAMPTZ), (&taken_for_dead, Type::TIMESTAMPTZ)];
    let silent_since = loop {
        let rows = audit.rows(Plan::Any, behind, parameters).await?;
        let times = rows.iter().map(|row| row.try_get(0)).collect::<Result<Vec<Timestamp>, _>>()?;
        if times.last().is_none_or(|latest| *latest < shifted(now, -REPORT_WAIT)) || Instant::now() >= deadline {
            break times;
        }
        sleep(POLL_INTERVAL).await;
    };

    let silence = silent_since.first().map(|first| {
        format!(
            "{} in shadow mode stopped reporting, the first at {first:.0}. One that was killed lost its last second; \
             one that cannot reach the database has its counts still",
            counted(silent_since.len(), "gate")
        )
    });
    let oldest = shifted(now, -SignedDuration::from_hours(24 * KEPT_DAYS));
    let age = period.since.is_none_or(|since| since < shifted(oldest, -REPORT_WAIT));
    let age = age.then(|| format!("requests with no audit row are kept count of for only {KEPT_DAYS} days"));
    Ok(silence.into_iter().chain(age).collect())
}

/// With `operation`, leaves out only the requests that are known to be for another operation.
pub async fn tallies(
    audit: &Audit,
    period: Period,
    operation: Option<&OperationId>,
    limit: u16,
) -> Result<Tallies, AdminError> {
    let (operation, limit) = (operation.map(OperationId::as_str), i64::from(limit));
    let parameters: Parameters = &[
        (&period.since, Type::TIMESTAMPTZ),
        (&period.until, Type::TIMESTAMPTZ),
        (&operation, Type::TEXT),
        (&limit, Type::INT8),
    ];
    let rows = audit.rows(Plan::Any, include_str!("sql/shadow_tallies.sql"), parameters).await?;
    let Some(first) = rows.first() else { return Ok(Tallies::default()) };
    Ok(Tallies {
        requests: first.try_get("all_requests")?,
        kind_count: first.try_get("kind_count")?,
        exceeds_period: first.try_get("exceeds_period")?,
        kinds: rows.iter().map(Tally::from_row).collect::<Result<_, _>>()?,
    })
}

impl Tally {
    fn from_row(row: &Row) -> Result<Self, tokio_postgres::Error> {
        let kind = Unrecorded {
            error: row.try_get("error")?,
            why: row.try_get("why")?,
            operation_id: row.try_get("operation_id")?,
            service: row.try_get("service")?,
            host: row.try_get("host")?,
            method: row.try_get("method")?,
            path: row.try_get("path")?,
        };
        Ok(Self { requests: row.try_get("requests")?, kind, last_occurred_at: row.try_get("last_occurred_at")? })
    }
}
