//! A permission that some rule asks about with `used`, and whose uses are therefore noted.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

#[derive(Debug)]
pub struct WatchedPermission {
    /// `NAME`, or `SERVICE/NAME` where its file has a service.
    pub name: String,
    /// Those that need it, and the empty one, which stands for any that an earlier registry had.
    pub operations: Vec<String>,
    /// The longest time about which a rule asks.
    pub reach: Duration,
}

/// Shared by every copy of a permission. It is set once all files are read, since any of them may ask.
#[derive(Debug, Clone, Default)]
pub struct Watching(Arc<OnceLock<Arc<WatchedPermission>>>);

impl Watching {
    pub fn get(&self) -> Option<&Arc<WatchedPermission>> {
        self.0.get()
    }

    pub fn set(&self, watched: &Arc<WatchedPermission>) {
        self.0.get_or_init(|| watched.clone());
    }
}

/// What other rules ask is no part of a permission.
impl PartialEq for Watching {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Watching {}
