//! Group commit of audit events. The statement that writes a row also confirms what its decision rests on.

mod held;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_postgres::Error;
use tokio_postgres::types::Type;
use uuid::Uuid;

pub use held::HeldWrite;

use super::batch::Batcher;
use super::changes::{Changes, Position, Watch};
use super::metrics::StoreMetrics;
use super::pg::database::{Database, Lease, Unavailable};
use super::pg::statement::{OnPrimary, Statement, bounded, query};
use crate::domain::audit::AuditEvent;
use crate::domain::reason::{Outcome, Reason};

/// What must still be so for a row to be written.
#[derive(Debug, Clone, Copy, Default)]
pub struct Conditions {
    /// Set where the decision was made from cached facts, which must not have changed.
    pub cached: Option<Watch>,
    /// The database's clock must not have reached this.
    pub until: Option<Timestamp>,
    /// The subject's limits must have room, and the row takes some.
    pub is_limited: bool,
}

/// What became of one event.
#[derive(Debug)]
pub enum Recorded {
    Allowed(AllowReceipt),
    Refused {
        event_id: Uuid,
        reason: Reason,
    },
    /// The row says that the request waits for this approval.
    Held {
        event_id: Uuid,
        approval_id: Uuid,
        is_new: bool,
    },
    /// Only the first refusals of a window have a row.
    OverLimit {
        event_id: Option<Uuid>,
        retry_after: Duration,
    },
    /// The facts have changed or the decision has lapsed, so there is no row.
    Stale,
}

/// Proof that a row with the outcome `allowed` has committed. Only the commit can make one, so no
/// mistake further on can turn a refusal, or a row that was held back, into an admission.
#[derive(Debug)]
pub struct AllowReceipt {
    event_id: Uuid,
    reason: Reason,
}

impl AllowReceipt {
    pub fn event_id(&self) -> Uuid {
        self.event_id
    }

    pub fn reason(&self) -> Reason {
        self.reason
    }
}

/// It travels in a box, as it passes through several futures and a queue.
pub struct Write {
    pub event: AuditEvent,
    pub conditions: Conditions,
}

pub struct AuditLog {
    writes: Batcher<Box<Write>, Result<Recorded, Unavailable>>,
    last_write_committed: AtomicBool,
    /// Held requests take turns, so that they use one connection between them.
    for_held: Arc<Mutex<Database>>,
    /// Each subject queues here first, so that one which floods has a single place in that line.
    held_by_subject: [Mutex<()>; 64],
    hasher: RandomState,
}

impl AuditLog {
    /// Each commit brings `changes` up to date.
    pub fn start(database: Database, changes: Arc<Changes>, metrics: &StoreMetrics) -> Self {
        Self {
            for_held: Arc::new(Mutex::new(database.clone())),
            held_by_subject: [const { Mutex::const_new(()) }; 64],
            hasher: RandomState::new(),
            writes: Batcher::start(OnPrimary::new(database, Commit { changes }), metrics.batch_sizes("audit")),
            last_write_committed: AtomicBool::new(false),
        }
    }

    pub async fn commit(&self, write: Box<Write>, deadline: Instant) -> Result<Recorded, Unavailable> {
        let answer = timeout_at(deadline, self.writes.submit(write)).await;
        let recorded = answer.unwrap_or(Err(Unavailable)).flatten();
        self.last_write_committed.store(recorded.is_ok(), Ordering::Relaxed);
        recorded
    }

    /// Uses the request's approval up, or opens one, in the transaction that writes its row.
    pub async fn commit_held(&self, write: HeldWrite, deadline: Instant) -> Result<Recorded, Unavailable> {
        let place = self.hasher.hash_one(write.event.actor.as_ref().map(|actor| &actor.subject)) as usize;
        let own_line = self.held_by_subject.get(place % self.held_by_subject.len()).ok_or(Unavailable)?;
        let _turn = timeout_at(deadline, own_line.lock()).await.map_err(|_| Unavailable)?;
        let database = timeout_at(deadline, self.for_held.clone().lock_owned()).await.map_err(|_| Unavailable)?;
        // In a task of its own, the statement outlives the deadline and its connection is settled.
        let committing = tokio::spawn(async move {
            let lease = timeout_at(deadline, database.lease()).await.map_err(|_| Unavailable)??;
            let result = bounded(held::insert(&lease, &write)).await;
            database.settle(lease, result)?
        });
        timeout_at(deadline, committing).await.map_err(|_| Unavailable)?.map_err(|_| Unavailable)?
    }

    pub fn is_recording(&self) -> bool {
        self.last_write_committed.load(Ordering::Relaxed)
    }
}

struct Commit {
    changes: Arc<Changes>,
}

impl Statement for Commit {
    type Item = Box<Write>;
    type Answer = Result<Recorded, Unavailable>;

    async fn run(&self, lease: &Lease, writes: Vec<Self::Item>) -> Result<Vec<Self::Answer>, Error> {
        // The gate may have heard of a change while these were queued.
        let (position, are_unchanged) = self.changes.check(writes.iter().map(|write| write.conditions.cached));
        let sent: Vec<_> = writes.iter().zip(&are_unchanged).filter_map(|(write, is)| is.then_some(&**write)).collect();
        // With no answers, the batcher fails every request.
        let Some(row) = insert(lease, position, &sent).await?.pop() else { return Ok(Vec::new()) };
        if let Some(changed) = row.try_get::<_, Option<Vec<&str>>>("changed")? {
            self.changes.advance(position, Position(row.try_get("change_stamp")?), &changed);
        }

        let mut statuses = row.try_get::<_, Vec<&str>>("statuses")?.into_iter();
        let mut retry_afters = row.try_get::<_, Option<Vec<Option<f64>>>>("retry_afters")?.into_iter().flatten();
        let answers = writes.iter().zip(are_unchanged).map(|(write, was_sent)| match was_sent {
            true => read_status(write.event.id, write.event.reason, statuses.next(), retry_afters.next().flatten()),
            false => Ok(Recorded::Stale),
        });
        Ok(answers.collect())
    }
}

/// A status that is missing or unknown is an outage.
fn read_status(
    event_id: Uuid,
    reason: Reason,
    status: Option<&str>,
    retry_after: Option<f64>,
) -> Result<Recorded, Unavailable> {
    match (status, retry_after.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())) {
        (Some("recorded"), None) if reason.outcome() == Outcome::Allowed => {
            Ok(Recorded::Allowed(AllowReceipt { event_id, reason }))
        }
        (Some("recorded"), None) => Ok(Recorded::Refused { event_id, reason }),
        (Some("stale"), None) => Ok(Recorded::Stale),
        (Some("limit_recorded"), Some(retry_after)) => {
            Ok(Recorded::OverLimit { event_id: Some(event_id), retry_after })
        }
        (Some("limit_counted"), Some(retry_after)) => Ok(Recorded::OverLimit { event_id: None, retry_after }),
        _ => Err(Unavailable),
    }
}

async fn insert(lease: &Lease, position: Position, writes: &[&Write]) -> Result<Vec<tokio_postgres::Row>, Error> {
    fn column<'a, T>(writes: &[&'a Write], field: impl Fn(&'a AuditEvent, &'a Conditions) -> T) -> Vec<T> {
        writes.iter().map(|write| field(&write.event, &write.conditions)).collect()
    }
    let w = writes;
    query(
        &lease.connection,
        "SELECT * FROM ql3.record_events_v2(\
             $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)",
        &[
            (&position.0, Type::INT8),
            (&lease.connection.has_durable_storage(), Type::BOOL),
            (&column(w, |e, _| e.id), Type::UUID_ARRAY),
            (&column(w, |e, _| e.request_id.as_ref().map(|id| id.as_str())), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.operation.as_str()), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.project.as_ref().map(|id| id.as_str())), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.actor.as_ref().map(|a| a.subject.kind().as_str())), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.actor.as_ref().map(|a| a.subject.id())), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.actor.as_ref().map(|a| &*a.authentication_id)), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.reason.outcome().as_str()), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.reason.as_str()), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.versions.project), Type::INT4_ARRAY),
            (&column(w, |e, _| e.versions.binding), Type::INT4_ARRAY),
            (&column(w, |e, _| e.enforced), Type::BOOL_ARRAY),
            (&column(w, |e, _| e.details.to_json()), Type::TEXT_ARRAY),
            (&column(w, |_, c| c.cached.is_some()), Type::BOOL_ARRAY),
            (&column(w, |_, c| c.until), Type::TIMESTAMPTZ_ARRAY),
            (&column(w, |_, c| c.is_limited), Type::BOOL_ARRAY),
        ],
    )
    .await
}
