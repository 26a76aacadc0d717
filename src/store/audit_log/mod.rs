//! Group commit of audit events. The statement that writes a row also confirms what its decision rests on.

mod counters;
mod held;
mod statement;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use moka::sync::Cache;
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

use super::batch::{Batcher, Claim, Runner, Share};
use super::changes::{Changes, Watch};
use super::metrics::StoreMetrics;
use super::permission_uses::{Found, Uses};
use super::pg::database::{Database, Unavailable};
use super::pg::statement::OnPrimary;
use crate::domain::approval::Remark;
use crate::domain::audit::AuditEvent;
use crate::domain::limit::Charge;
use crate::domain::mcp_session::Obstacle;
use crate::domain::quota::Quota;
use crate::domain::reason::{Outcome, Reason};
pub use held::{NeededApproval, SessionCondition};
use statement::{Commit, Lane};

/// What must still be so for a row to be written.
#[derive(Debug, Default)]
pub struct Conditions {
    /// Set where the decision was made from cached facts, which must not have changed.
    pub cached: Option<Watch>,
    /// The database's clock must not have reached this.
    pub until: Option<Timestamp>,
    /// The subject's limit and the project's must have room for an admission, which takes some.
    pub is_limited: bool,
    /// The same for the permission's limit.
    pub charge: Option<Charge>,
    /// What `used` must still answer, and the use that an admission is.
    pub uses: Option<Box<Uses>>,
    /// The row says `allowed` only if it can use this approval up. If there is none, one is opened.
    pub approval: Option<Box<NeededApproval>>,
    /// The MCP session must be the subject's.
    pub session: Option<Box<SessionCondition>>,
    /// A held request then gets a row only if it is admitted or opens an approval.
    pub is_past_budget: bool,
}

impl Conditions {
    /// Whether the commit must have the subject to itself, on every gate.
    fn takes_a_turn(&self) -> bool {
        self.is_limited
            || self.charge.is_some()
            || self.uses.is_some()
            || self.approval.is_some()
            || self.changes_a_session()
    }

    fn changes_a_session(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.in_turn)
    }

    /// Roughly, in plain rows. It also bounds the bodies in one statement.
    fn cost(&self) -> usize {
        self.approval.as_ref().map_or(1, |needed| 8 + needed.request.body.len() / 2048)
    }
}

pub struct Committed {
    pub recorded: Recorded,
    /// Of every limit on the event.
    pub quotas: Vec<Quota>,
    pub remark: Option<Remark>,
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
    /// It is past its budget, so there is no row. It waits for this approval, or else is refused for this reason.
    PastBudget {
        pending: Option<Uuid>,
        reason: Reason,
    },
    /// `used` has these answers, and not those that were assumed, so there is no row.
    Misjudged(Vec<Found>),
    /// The facts have changed or the decision has lapsed, so there is no row.
    Stale,
    /// Another commit had the subject's turn for too long, so there is no row.
    Busy,
    /// Its MCP session stood in the way, so there is no row.
    Obstructed(Obstacle),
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

impl Write {
    /// Whether it has a limit, and could be admitted.
    pub fn may_spend(&self) -> bool {
        let Conditions { is_limited, charge, approval, .. } = &self.conditions;
        (*is_limited || charge.is_some()) && (approval.is_some() || self.event.reason.outcome() == Outcome::Allowed)
    }
}

/// How long a subject stays in the congested lane after a turn that did not come.
const CONGESTION: Duration = Duration::from_secs(1);
const MAX_CONGESTED: u64 = 10_000;

type Queue = Batcher<Box<Write>, Result<Committed, Unavailable>>;

/// Every lane calls the same function, on a connection of its own. They are apart so that a row which needs no turn
/// waits for none, and so that a subject whose turn is stuck holds up no other.
pub struct AuditLog {
    plain: Queue,
    taking_turns: Queue,
    congested: Queue,
    congested_shares: Cache<Share, ()>,
    empty: OnPrimary<Commit>,
    last_write_committed: AtomicBool,
}

impl AuditLog {
    /// Each commit brings `changes` up to date.
    pub fn start(database: Database, changes: Arc<Changes>, metrics: &StoreMetrics) -> Self {
        let commit = |lane| OnPrimary::new(database.clone(), Commit { changes: changes.clone(), lane });
        let queue = |lane| Batcher::start(commit(lane), metrics.batch_sizes("audit"));
        Self {
            plain: queue(Lane::Plain),
            taking_turns: queue(Lane::TakingTurns),
            congested: queue(Lane::Congested),
            empty: commit(Lane::Plain),
            congested_shares: Cache::builder().max_capacity(MAX_CONGESTED).time_to_live(CONGESTION).build(),
            last_write_committed: AtomicBool::new(false),
        }
    }

    pub async fn commit(&self, write: Box<Write>, share: Share, deadline: Instant) -> Result<Committed, Unavailable> {
        let queue = match write.conditions.takes_a_turn() {
            false => &self.plain,
            true if self.congested_shares.contains_key(&share) => &self.congested,
            true => &self.taking_turns,
        };
        let claim = Claim { share, cost: write.conditions.cost() };
        let recorded = timeout_at(deadline, queue.submit(claim, write)).await.unwrap_or(Err(Unavailable)).flatten();
        if matches!(recorded, Ok(Committed { recorded: Recorded::Busy, .. })) {
            self.congested_shares.insert(share, ());
        }
        self.last_write_committed.store(recorded.is_ok(), Ordering::Relaxed);
        recorded
    }

    /// Brings the changes up to date, as a commit does, and writes nothing.
    pub async fn catch_up(&self) -> Result<(), Unavailable> {
        self.empty.run(self.empty.connect().await?, Vec::new()).await.map(drop)
    }

    pub fn is_recording(&self) -> bool {
        self.last_write_committed.load(Ordering::Relaxed)
    }
}
