//! Asks what has become of the calls that wait for an approval, many in one statement.

use tokio::time::Instant;
use tokio_postgres::Error;
use tokio_postgres::types::Type;
use uuid::Uuid;

use super::batch::{Batcher, Claim, Share};
use super::metrics::StoreMetrics;
use super::pg::database::{Database, Lease, Unavailable};
use super::pg::statement::{OnPrimary, Statement, query};
use crate::domain::mcp_session::InSession;

#[derive(Clone, Copy)]
pub struct WaitingCall {
    pub approval_id: Uuid,
    pub session: InSession,
    pub arrived: Instant,
    /// After the commit that held it.
    pub held: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Pending,
    /// Its approval is decided or gone. This admits nobody: the request is decided afresh.
    Settled,
    /// Its client has cancelled it, closed its session, or sent it again.
    Cancelled,
}

pub struct WaitingCalls(Batcher<WaitingCall, Progress>);

impl WaitingCalls {
    pub fn start(database: Database, metrics: &StoreMetrics) -> Self {
        Self(Batcher::start(OnPrimary::new(database, Look), metrics.batch_sizes("waits")))
    }

    pub async fn progress(&self, share: Share, call: WaitingCall) -> Result<Progress, Unavailable> {
        self.0.submit(Claim { share, cost: 1 }, call).await
    }
}

struct Look;

impl Statement for Look {
    type Item = WaitingCall;
    type Answer = Progress;

    fn may_overlap(&self) -> bool {
        false
    }

    async fn run(&self, lease: &Lease, calls: Vec<WaitingCall>) -> Result<Vec<Progress>, Error> {
        let approval_ids: Vec<_> = calls.iter().map(|it| it.approval_id).collect();
        let sessions: Vec<_> = calls.iter().map(|it| it.session.id.map(hex::encode)).collect();
        let keys: Vec<_> = calls.iter().map(|it| it.session.call.map(hex::encode)).collect();
        let seconds: Vec<_> = calls.iter().map(|it| it.arrived.elapsed().as_secs_f64()).collect();
        let held_seconds: Vec<_> = calls.iter().map(|it| it.held.elapsed().as_secs_f64()).collect();
        let rows = query(
            &lease.connection,
            "SELECT * FROM ql3.look_at_waiting_calls($1, $2, $3, $4, $5)",
            &[
                (&approval_ids, Type::UUID_ARRAY),
                (&sessions, Type::TEXT_ARRAY),
                (&keys, Type::TEXT_ARRAY),
                (&seconds, Type::FLOAT8_ARRAY),
                (&held_seconds, Type::FLOAT8_ARRAY),
            ],
        )
        .await?;
        let read = |state| match state {
            "pending" => Progress::Pending,
            "settled" => Progress::Settled,
            _ => Progress::Cancelled,
        };
        rows.iter().map(|row| row.try_get("state").map(read)).collect()
    }
}
