//! What a commit found left of the limits on one request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::limit::{Cap, Rate};

/// One rate of a limit, in the window that was open.
#[derive(Debug, Clone)]
pub struct Quota {
    pub of: Counted,
    pub rate: Rate,
    /// After the commit, and below zero where the limit has been lowered. The exact figure stays in the database.
    pub left: f64,
    /// What the request took of it, or would have.
    pub asked: f64,
    pub window: Duration,
    pub resets_at: Instant,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Counted {
    Subject,
    Project,
    Permission(Arc<Cap>),
}

impl Quota {
    /// Of those that have no room for what is asked, the one that resets last.
    pub fn exceeded(quotas: &[Self]) -> Option<&Self> {
        quotas.iter().filter(|quota| quota.left < quota.asked).max_by_key(|quota| quota.resets_at)
    }

    pub fn resets_in(&self) -> Duration {
        self.resets_at.saturating_duration_since(Instant::now())
    }
}
