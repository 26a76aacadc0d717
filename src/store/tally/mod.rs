//! One gate's counts of the refusals that have no audit row, on their way to the database. No request waits for them.
//!
//! A gate reports even with nothing to count. That is how a reader can tell a quiet gate from one whose counts are missing.

mod counts;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use deadpool::managed::Object;
use jiff::Timestamp;
use serde::Serialize;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::types::{Json, ToSql, Type};
use uuid::Uuid;

use self::counts::Counts;
use super::describe;
use super::pg::database::{Database, STATEMENT_TIMEOUT};
use crate::domain::unrecorded::Unrecorded;
use crate::support::throttle::Throttle;

/// A reader waits for each gate's next report, so this is added to every count's time.
const INTERVAL: Duration = Duration::from_millis(250);
/// After a report that failed, or that was large.
const LONG_INTERVAL: Duration = Duration::from_secs(1);
const LARGE_REPORT: usize = 100;
/// How long a gate that is stopping tries to send its last counts.
const LAST_REPORT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Tally {
    database: Database,
    gate_id: Uuid,
    started: Instant,
    counts: Mutex<Counts>,
    progress: tokio::sync::Mutex<Progress>,
    failure_log: Throttle,
}

#[derive(Default)]
struct Progress {
    reports: i64,
    /// In the reports that the database has confirmed.
    requests: u64,
    has_stopped: bool,
    /// The database's clock had reached this time by that instant.
    clock: Option<(Timestamp, Instant)>,
    /// This report is sent again, unchanged, until the database confirms it. Its number keeps it from counting twice.
    unconfirmed: Option<Report>,
}

struct Report {
    number: i64,
    taken: Instant,
    taken_after: Option<Timestamp>,
    is_last: bool,
    has_shadow: bool,
    counts: Counts,
}

#[derive(Debug, Serialize)]
struct Sent<'a> {
    kind: &'a Unrecorded,
    requests: u64,
    first_age: f64,
    last_age: f64,
}

impl Tally {
    pub fn new(database: Database) -> Self {
        Self {
            database,
            gate_id: Uuid::now_v7(),
            started: Instant::now(),
            counts: Mutex::default(),
            progress: tokio::sync::Mutex::default(),
            failure_log: Throttle::every(Duration::from_secs(60)),
        }
    }

    pub fn count(&self, kind: Unrecorded) {
        self.counts().count(kind, Instant::now());
    }

    /// Runs until [`Self::finish`].
    pub async fn keep_reporting(&self, has_shadow: impl Fn() -> bool) {
        loop {
            let mut progress = self.progress.lock().await;
            if progress.has_stopped {
                return;
            }
            let kinds = self.report(&mut progress, has_shadow()).await;
            drop(progress);
            sleep(if kinds.is_some_and(|kinds| kinds < LARGE_REPORT) { INTERVAL } else { LONG_INTERVAL }).await;
        }
    }

    /// Call it once the last check has been answered.
    pub async fn finish(&self) {
        let last_report = async {
            let mut progress = self.progress.lock().await;
            progress.has_stopped = true;
            self.report(&mut progress, false).await;
        };
        drop(timeout(LAST_REPORT_TIMEOUT, last_report).await);
    }

    /// Returns how many kinds it had, if the database now has everything.
    async fn report(&self, progress: &mut Progress, has_shadow: bool) -> Option<usize> {
        self.confirm(progress).await?;
        let (taken, counts) = (Instant::now(), std::mem::take(&mut *self.counts()));
        let taken_after = progress.clock.and_then(|(time, instant)| time.checked_add(taken - instant).ok());
        let (kinds, is_last) = (counts.0.len(), progress.has_stopped);
        progress.reports += 1;
        progress.unconfirmed =
            Some(Report { number: progress.reports, taken, taken_after, is_last, has_shadow, counts });
        self.confirm(progress).await.map(|()| kinds)
    }

    /// Succeeds if the database has every report so far.
    async fn confirm(&self, progress: &mut Progress) -> Option<()> {
        let Some(report) = &progress.unconfirmed else { return Some(()) };
        match self.send(report, progress.requests).await {
            Ok(time) => {
                progress.requests += report.counts.0.values().map(|count| count.requests).sum::<u64>();
                (progress.clock, progress.unconfirmed) = (Some((time, Instant::now())), None);
                Some(())
            }
            Err(cause) => {
                let has_counts = !report.counts.0.is_empty() || !self.counts().0.is_empty();
                if has_counts && self.failure_log.is_due() {
                    tracing::warn!(
                        cause,
                        "counts of refusals with no row cannot be stored yet, and are kept in memory"
                    );
                }
                None
            }
        }
    }

    /// A failure here is not reported as an outage, which would cost requests their connections.
    async fn send(&self, report: &Report, reported_before: u64) -> Result<Timestamp, String> {
        let lease = self.database.lease().await.map_err(|_| "the database is unavailable")?;
        let age = |moment: Instant| moment.elapsed().as_secs_f64();
        let counts = report.counts.0.iter().map(|(kind, count)| Sent {
            kind,
            requests: count.requests,
            first_age: age(count.first),
            last_age: age(count.last),
        });
        let (counts, gate_age, report_age) = (Json(counts.collect::<Vec<_>>()), age(self.started), age(report.taken));
        let parameters: [(&(dyn ToSql + Sync), Type); 9] = [
            (&self.gate_id, Type::UUID),
            (&report.number, Type::INT8),
            (&gate_age, Type::FLOAT8),
            (&report_age, Type::FLOAT8),
            (&report.taken_after, Type::TIMESTAMPTZ),
            (&report.is_last, Type::BOOL),
            (&report.has_shadow, Type::BOOL),
            (&reported_before.cast_signed(), Type::INT8),
            (&counts, Type::JSONB),
        ];
        let call = lease
            .connection
            .query_typed_one("SELECT ql3.report_tallies($1, $2, $3, $4, $5, $6, $7, $8, $9)", &parameters);
        let Ok(result) = timeout(STATEMENT_TIMEOUT, call).await else {
            Object::take(lease).connection.abandon();
            return Err(format!("no answer in {STATEMENT_TIMEOUT:?}"));
        };
        result.and_then(|row| row.try_get(0)).map_err(|error| describe(&error))
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
