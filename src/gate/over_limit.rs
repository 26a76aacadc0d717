//! Subjects that the database has just found past a limit. Refusing them here for a moment keeps a
//! runaway caller from costing a statement for each request.

use std::time::Duration;

use moka::sync::Cache;
use tokio::time::Instant;

use crate::domain::subject::Subject;

/// After this the database is asked again, which is how a raised limit comes to hold.
const PAUSE: Duration = Duration::from_millis(500);
const CAPACITY: u64 = 10_000;

/// When each subject's window ends.
pub struct OverLimit(Cache<Subject, Instant>);

impl OverLimit {
    pub fn new() -> Self {
        Self(Cache::builder().max_capacity(CAPACITY).time_to_live(PAUSE).build())
    }

    pub fn note(&self, subject: &Subject, retry_after: Duration) {
        if let Some(window_ends) = Instant::now().checked_add(retry_after) {
            self.0.insert(subject.clone(), window_ends);
        }
    }

    pub fn retry_after(&self, subject: &Subject) -> Option<Duration> {
        self.0.get(subject)?.checked_duration_since(Instant::now())
    }
}
