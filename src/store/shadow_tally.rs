//! One gate's counts for the shadow report, on their way to the database. No request waits for them.
//!
//! A gate in shadow mode reports every second, even with nothing to count. That is how a reader can tell a
//! quiet gate from one whose counts are missing.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use deadpool::managed::Object;
use serde::Serialize;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::types::{Json, ToSql, Type};
use uuid::Uuid;

use super::describe;
use super::pg::database::{Database, STATEMENT_TIMEOUT};
use crate::domain::unrecorded::Unrecorded;
use crate::support::throttle::Throttle;

const INTERVAL: Duration = Duration::from_secs(1);
/// The most kinds of request in one report. Further kinds are counted by their error alone.
const MAX_KINDS: usize = 500;
/// How long a gate that is stopping tries to send its last counts.
const LAST_REPORT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct ShadowTally {
    database: Database,
    gate_id: Uuid,
    started: Instant,
    counts: Mutex<HashMap<Unrecorded, Count>>,
    counted: Notify,
    progress: tokio::sync::Mutex<Progress>,
    failure_log: Throttle,
}

struct Count {
    requests: u64,
    first: Instant,
    last: Instant,
}

#[derive(Default)]
struct Progress {
    reports: i64,
    /// Whether the database expects to hear from this gate again.
    is_expected: bool,
    has_stopped: bool,
    /// This report is sent again, unchanged, until the database confirms it. Its number keeps it from counting twice.
    unconfirmed: Option<Report>,
}

struct Report {
    number: i64,
    taken: Instant,
    is_last: bool,
    counts: HashMap<Unrecorded, Count>,
}

#[derive(Debug, Serialize)]
struct Sent<'a> {
    #[serde(flatten)]
    kind: &'a Unrecorded,
    requests: u64,
    first_age: f64,
    last_age: f64,
}

impl ShadowTally {
    pub fn new(database: Database) -> Self {
        Self {
            database,
            gate_id: Uuid::now_v7(),
            started: Instant::now(),
            counts: Mutex::default(),
            counted: Notify::new(),
            progress: tokio::sync::Mutex::default(),
            failure_log: Throttle::every(Duration::from_secs(60)),
        }
    }

    pub fn count(&self, mut kind: Unrecorded) {
        let (mut counts, now) = (self.counts(), Instant::now());
        if counts.is_empty() {
            self.counted.notify_one();
        } else if counts.len() >= MAX_KINDS && !counts.contains_key(&kind) {
            kind = Unrecorded { error: kind.error, ..Unrecorded::default() };
        }
        let count = counts.entry(kind).or_insert(Count { requests: 0, first: now, last: now });
        count.requests += 1;
        count.last = now;
    }

    /// A gate that is never in shadow mode sends nothing.
    pub async fn keep_reporting(&self, is_in_shadow: impl Fn() -> bool) {
        loop {
            let is_expected = {
                let mut progress = self.progress.lock().await;
                if progress.has_stopped {
                    return;
                }
                self.report(&mut progress, !is_in_shadow()).await;
                progress.is_expected
            };
            if is_expected {
                sleep(INTERVAL).await;
            } else {
                // A reload may begin shadow mode, and then the first count must make this gate known at once.
                drop(timeout(INTERVAL, self.counted.notified()).await);
            }
        }
    }

    /// Call it once the last check has been answered.
    pub async fn finish(&self) {
        let last_report = async {
            let mut progress = self.progress.lock().await;
            progress.has_stopped = true;
            self.report(&mut progress, true).await;
        };
        drop(timeout(LAST_REPORT_TIMEOUT, last_report).await);
    }

    async fn report(&self, progress: &mut Progress, is_last: bool) {
        if !self.confirm(progress).await {
            return;
        }
        let (taken, counts) = (Instant::now(), std::mem::take(&mut *self.counts()));
        if is_last && counts.is_empty() && !progress.is_expected {
            return;
        }
        progress.reports += 1;
        progress.is_expected = true;
        progress.unconfirmed = Some(Report { number: progress.reports, taken, is_last, counts });
        self.confirm(progress).await;
    }

    /// Whether the database has every report so far.
    async fn confirm(&self, progress: &mut Progress) -> bool {
        let Some(report) = &progress.unconfirmed else { return true };
        if let Err(cause) = self.send(report).await {
            if self.failure_log.is_due() {
                tracing::warn!(cause, "the shadow report's counts cannot be stored yet, and are kept in memory");
            }
            return false;
        }
        progress.is_expected = !report.is_last;
        progress.unconfirmed = None;
        true
    }

    /// A failure here is not reported as an outage, which would cost requests their connections.
    async fn send(&self, report: &Report) -> Result<(), String> {
        let lease = self.database.lease().await.map_err(|_| "the database is unavailable")?;
        let age = |moment: Instant| moment.elapsed().as_secs_f64();
        let tallies = report.counts.iter().map(|(kind, count)| Sent {
            kind,
            requests: count.requests,
            first_age: age(count.first),
            last_age: age(count.last),
        });
        let (tallies, gate_age, report_age) = (Json(tallies.collect::<Vec<_>>()), age(self.started), age(report.taken));
        let parameters: [(&(dyn ToSql + Sync), Type); 6] = [
            (&self.gate_id, Type::UUID),
            (&report.number, Type::INT8),
            (&gate_age, Type::FLOAT8),
            (&report_age, Type::FLOAT8),
            (&report.is_last, Type::BOOL),
            (&tallies, Type::JSONB),
        ];
        let call = lease.connection.query_typed("SELECT ql3.report_shadow($1, $2, $3, $4, $5, $6)", &parameters);
        let Ok(result) = timeout(STATEMENT_TIMEOUT, call).await else {
            Object::take(lease).connection.abandon();
            return Err(format!("no answer in {STATEMENT_TIMEOUT:?}"));
        };
        result.map(drop).map_err(|error| describe(&error))
    }

    fn counts(&self) -> MutexGuard<'_, HashMap<Unrecorded, Count>> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
