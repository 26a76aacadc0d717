//! What the gate knows of an outage of its database. Time is passed in.

use std::time::{Duration, Instant};

/// After a failed attempt to connect, checks fail at once for this long, which spares a struggling server.
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// The statement failed, or its result is unknown. The cause is in the log.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("the database is unavailable")]
pub struct Unavailable;

#[derive(Default)]
pub struct Outage {
    /// The last attempt at a statement or a connection failed.
    pub is_failing: bool,
    /// Connections that were opened in an earlier generation are not used again.
    generation: u64,
    last_failed_attempt: Option<Instant>,
    last_logged: Option<Instant>,
    /// An outage has been logged, and no reconnection since.
    is_logged: bool,
}

impl Outage {
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// Whatever befell one connection, a failover say, has most likely befallen those opened with
    /// it, but not those opened since.
    pub fn retire(&mut self, generation: u64) {
        self.generation = self.generation.max(generation + 1);
    }

    pub fn may_connect(&self, now: Instant) -> bool {
        self.last_failed_attempt.is_none_or(|at| now - at >= RECONNECT_PAUSE)
    }

    pub fn note_attempt(&mut self, has_failed: bool, now: Instant) {
        self.last_failed_attempt = has_failed.then_some(now);
    }

    /// Returns whether to log this failure.
    pub fn note_failure(&mut self, now: Instant) -> bool {
        self.is_failing = true;
        let is_due = self.last_logged.is_none_or(|at| now - at >= LOG_INTERVAL);
        if is_due {
            (self.last_logged, self.is_logged) = (Some(now), true);
        }
        is_due
    }

    /// Returns whether the log is owed a line that ends the outage.
    pub fn note_connection(&mut self) -> bool {
        std::mem::take(&mut self.is_logged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_failure_of_an_old_connection_spares_the_new_ones() {
        let mut outage = Outage::default();
        let old = outage.generation();
        outage.retire(old);
        let new = outage.generation();
        outage.retire(old);
        assert!(new != old && outage.generation() == new);
    }

    #[test]
    fn only_a_failed_attempt_is_followed_by_a_pause() {
        let (mut outage, now) = (Outage::default(), Instant::now());
        outage.note_attempt(true, now);
        assert!(!outage.may_connect(now + RECONNECT_PAUSE / 2) && outage.may_connect(now + RECONNECT_PAUSE));
        outage.note_attempt(false, now);
        assert!(outage.may_connect(now));
    }

    #[test]
    fn an_outage_is_logged_now_and_then_and_its_end_once() {
        let (mut outage, now) = (Outage::default(), Instant::now());
        let logged = [0, 1, 4, 5, 6].map(|second| outage.note_failure(now + Duration::from_secs(second)));
        assert_eq!(logged, [true, false, false, true, false]);
        assert_eq!([outage.note_connection(), outage.note_connection()], [true, false]);
    }
}
