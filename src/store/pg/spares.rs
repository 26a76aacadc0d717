//! Further connections, for statements that overlap. No request waits for one, so one that does not
//! open is no outage.

use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{BuildError, Object, Pool, Status};
use futures_util::FutureExt;
use tokio::sync::Mutex;

use super::pool::{Connections, Opener};

const MAX_SPARES: usize = 3;

/// A login's connection limit is the likely cause of a failure, and that does not pass soon.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Spares {
    pool: Pool<Opener>,
    /// Held while one is being opened.
    opening: Arc<Mutex<()>>,
}

impl Spares {
    pub fn new(connections: Arc<Connections>) -> Result<Self, BuildError> {
        Ok(Self { pool: Opener::pool(connections, true, MAX_SPARES)?, opening: Arc::default() })
    }

    /// If none is idle, one is opened for next time.
    pub fn take(&self) -> Option<Object<Opener>> {
        let Status { available, size, .. } = self.pool.status();
        if available > 0 {
            return self.pool.get().now_or_never()?.ok();
        }
        let opening = self.opening.clone().try_lock_owned().ok().filter(|_| size < MAX_SPARES)?;
        let pool = self.pool.clone();
        tokio::spawn(async move {
            if pool.get().await.is_err() {
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
            drop(opening);
        });
        None
    }

    pub fn close_retired(&self, connections: &Connections) {
        connections.close_retired(&self.pool);
    }

    pub fn status(&self) -> Status {
        self.pool.status()
    }
}
