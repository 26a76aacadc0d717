//! Bounds how many calls of one kind run at once, and how many wait to.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::Status;

const MAX_WAITING: usize = 256;
const MAX_WAIT: Duration = Duration::from_secs(15);

pub struct Turns {
    running: Semaphore,
    waiting: Semaphore,
}

impl Turns {
    pub fn new(at_once: usize) -> Self {
        Self { running: Semaphore::new(at_once), waiting: Semaphore::new(MAX_WAITING) }
    }

    pub async fn take(&self) -> Result<SemaphorePermit<'_>, Status> {
        let busy = || Status::resource_exhausted("too many calls at once; nothing was changed, so try again");
        let _place = self.waiting.try_acquire().map_err(|_| busy())?;
        tokio::time::timeout(MAX_WAIT, self.running.acquire()).await.ok().and_then(Result::ok).ok_or_else(busy)
    }
}
