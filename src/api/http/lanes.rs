//! Turns at the database. Searches, lists and changes queue apart, so no search delays a revocation,
//! and one caller never has more than half of a lane.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::problem::Problem;
use crate::domain::subject::Subject;
use crate::registry::portal::Endpoint;

/// Each turn is one connection.
const TURNS: usize = 4;
const TURNS_PER_CALLER: usize = 2;
const MAX_OPEN_PER_CALLER: usize = 32;
const MAX_CALLERS: u64 = 10_000;
const LONGEST_WAIT: Duration = Duration::from_secs(12);

pub struct Lanes {
    searches: Lane,
    reads: Lane,
    writes: Lane,
}

struct Lane {
    turns: Arc<Semaphore>,
    callers: Cache<Subject, Share>,
}

#[derive(Clone)]
struct Share {
    open: Arc<Semaphore>,
    turns: Arc<Semaphore>,
}

/// A caller's turn at the database, which ends when it is dropped.
pub type Turn = [OwnedSemaphorePermit; 3];

impl Lanes {
    pub fn new() -> Self {
        let lane = || Lane {
            turns: semaphore(TURNS),
            callers: Cache::builder().max_capacity(MAX_CALLERS).time_to_idle(Duration::from_mins(5)).build(),
        };
        Self { searches: lane(), reads: lane(), writes: lane() }
    }

    pub async fn enter(&self, endpoint: Endpoint, caller: &Subject) -> Result<Turn, Problem> {
        let lane = match endpoint {
            Endpoint::Search(_) => &self.searches,
            Endpoint::Write(_) => &self.writes,
            Endpoint::Read(_) | Endpoint::Page | Endpoint::Description => &self.reads,
        };
        let new_share = || Share { open: semaphore(MAX_OPEN_PER_CALLER), turns: semaphore(TURNS_PER_CALLER) };
        let Share { open, turns } = lane.callers.get_with_by_ref(caller, new_share);
        let entering = async {
            let open = open.try_acquire_owned().ok()?;
            Some([open, turns.acquire_owned().await.ok()?, lane.turns.clone().acquire_owned().await.ok()?])
        };
        timeout(LONGEST_WAIT, entering).await.ok().flatten().ok_or_else(Problem::busy)
    }
}

fn semaphore(permits: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(permits))
}
