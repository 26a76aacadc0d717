//! The time, which unit tests can move forward.

use std::time::{Duration, Instant};

use jiff::Timestamp;

#[derive(Clone, Default)]
pub struct Clock {
    #[cfg(test)]
    ahead: std::sync::Arc<std::sync::Mutex<Duration>>,
}

impl Clock {
    /// For ages, which setting the system's clock must not change.
    pub fn now(&self) -> Instant {
        Instant::now() + self.ahead()
    }

    /// For the dates in a token.
    pub fn wall(&self) -> Timestamp {
        Timestamp::now() + self.ahead()
    }

    #[cfg(not(test))]
    fn ahead(&self) -> Duration {
        Duration::ZERO
    }

    #[cfg(test)]
    fn ahead(&self) -> Duration {
        *self.ahead.lock().unwrap()
    }

    #[cfg(test)]
    pub fn advance(&self, by: Duration) {
        *self.ahead.lock().unwrap() += by;
    }
}
