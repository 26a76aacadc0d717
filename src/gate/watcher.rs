//! Keeps the permissions that rules ask about watched, so that `used` knows of a use on a gate that lacks the rule,
//! and of one from before it was loaded.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::Gate;
use super::check::Check;
use crate::domain::subject::Subject;
use crate::store::permission_uses::{self, Found};
use crate::store::pg::database::Unavailable;

/// Well within the ten minutes for which a watch lasts.
const RENEWAL: Duration = Duration::from_secs(60);
/// Between rounds, so that reading the audit leaves the database to requests.
const PAUSE: Duration = Duration::from_millis(25);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// How long a request waits for the audit to be read, before it is decided without an answer.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Watcher {
    wanted: Notify,
    rounds_begun: AtomicU64,
    /// The last round that left nothing to read.
    complete_round: watch::Sender<u64>,
}

impl Watcher {
    pub fn wake(&self) {
        self.wanted.notify_one();
    }
}

impl Gate {
    /// Runs until the process ends.
    pub async fn watch_permissions(self: Arc<Self>) {
        loop {
            let round = self.watcher.rounds_begun.fetch_add(1, Ordering::Relaxed) + 1;
            let is_complete = self.watch_once().await;
            self.metrics.note_uses_unread(!matches!(is_complete, Ok(true)));
            match is_complete {
                Ok(true) => {
                    self.watcher.complete_round.send_replace(round);
                    sleep(PAUSE).await;
                    let _ = timeout(RENEWAL, self.watcher.wanted.notified()).await;
                }
                Ok(false) => sleep(PAUSE).await,
                Err(Unavailable) => sleep(PAUSE_AFTER_FAILURE).await,
            }
        }
    }

    async fn watch_once(&self) -> Result<bool, Unavailable> {
        let (rules, mut is_complete) = (self.rules(), true);
        if !rules.registry.watched().is_empty() {
            let registered = rules.registry.all_operations();
            for watched in rules.registry.watched().values() {
                is_complete &= permission_uses::watch(&self.database, watched, registered).await?;
            }
        }
        Ok(is_complete)
    }

    /// Prepares the next decision of a request whose guess was wrong. Once, it waits for a watch that has just begun.
    pub(super) async fn correct_guess(
        &self,
        request: &Check,
        subject: &Subject,
        found: &[Found],
        has_waited: &mut bool,
    ) {
        if !found.contains(&Found::NotWatched) || std::mem::replace(has_waited, true) {
            return request.learn(subject, found);
        }
        let (begun, mut rounds) =
            (self.watcher.rounds_begun.load(Ordering::Relaxed), self.watcher.complete_round.subscribe());
        self.watcher.wake();
        let patience = PATIENCE.min(request.decide_by().saturating_duration_since(Instant::now()) / 2);
        let _ = timeout(patience, rounds.wait_for(|round| *round > begun)).await;
    }
}
