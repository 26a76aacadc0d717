//! Keeps forged signatures to a quarter of the thread's time.
//!
//! Only a check that fails is charged, and only to its source's lane. A lane that has run up a debt waits it out,
//! while the others check at once.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::domain::reason::Reason;

const LANES: usize = 64;
/// For each unit of time that failed checks take, this many must pass.
const TIME_PER_FAILURE: u32 = 4;
/// A debt that delays nobody, so that a stray bad token costs its neighbours nothing.
const GRACE: Duration = Duration::from_millis(50);

pub struct Turns {
    hasher: RandomState,
    queues: [tokio::sync::Mutex<()>; LANES],
    /// When each lane's debt is paid.
    paid: Mutex<[Instant; LANES]>,
}

/// Who shows a token that is yet to be verified.
#[derive(Clone, Copy)]
pub struct Bearer {
    pub source: Option<IpAddr>,
    /// False when the tokens that wait already hold all the memory that this source may have.
    pub may_wait: bool,
    /// The same token was verified a short while ago, so it is no forgery.
    pub is_known: bool,
}

impl Turns {
    pub fn new() -> Self {
        let queues = std::array::from_fn(|_| tokio::sync::Mutex::default());
        Self { hasher: RandomState::new(), queues, paid: Mutex::new([Instant::now(); LANES]) }
    }

    pub async fn check<T>(&self, bearer: Bearer, check: impl FnOnce() -> Result<T, Reason>) -> Result<T, Reason> {
        let lane = self.hasher.hash_one(bearer.source) as usize % LANES;
        let queue = self.queues.get(lane).ok_or(Reason::Cancelled)?;
        let resumes = || self.paid().get(lane)?.checked_sub(GRACE).filter(|at| *at > Instant::now());
        let mut _turn = None;
        if !bearer.is_known && (queue.try_lock().is_err() || resumes().is_some()) {
            if !bearer.may_wait {
                return Err(Reason::Cancelled);
            }
            _turn = Some(queue.lock().await);
            if let Some(at) = resumes() {
                sleep_until(at).await;
            }
        }
        let started = Instant::now();
        let checked = check();
        if matches!(checked, Err(Reason::TokenSignatureInvalid)) {
            self.charge(lane, started);
        }
        checked
    }

    /// The lanes that are in debt share the quarter.
    fn charge(&self, lane: usize, started: Instant) {
        let mut all = self.paid();
        let others = all.iter().enumerate().filter(|(other, paid)| *other != lane && **paid > started).count();
        if let Some(paid) = all.get_mut(lane) {
            *paid = started.max(*paid) + started.elapsed() * TIME_PER_FAILURE * (others as u32 + 1);
        }
    }

    fn paid(&self) -> MutexGuard<'_, [Instant; LANES]> {
        self.paid.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_the_forgers_own_lane_waits() {
        let turns = Turns::new();
        let forger = Bearer { source: None, may_wait: true, is_known: false };
        let lane = turns.hasher.hash_one(forger.source) as usize % LANES;
        let at_once = |bearer| turns.check(bearer, || Ok(())).now_or_never();
        assert_eq!(turns.check(forger, || Err::<(), _>(Reason::TokenSignatureInvalid)).await.ok(), None);
        let paid = *turns.paid();
        assert!(paid[lane] > paid[(lane + 1) % LANES]);

        turns.charge(lane, Instant::now() - Duration::from_secs(30));

        assert_eq!(at_once(forger), None);
        assert_eq!(at_once(Bearer { may_wait: false, ..forger }), Some(Err(Reason::Cancelled)));
        assert_eq!(at_once(Bearer { is_known: true, ..forger }), Some(Ok(())));
        let others = (0..=255).filter(|&n| at_once(Bearer { source: Some([n; 4].into()), ..forger }).is_some());
        assert!(others.count() > 200);
    }
}
