//! Turns at one kind of work. Each caller has a share of them, and of the places in the queue.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::domain::subject::Subject;

const MAX_CALLERS: u64 = 10_000;
const LONGEST_WAIT: Duration = Duration::from_secs(12);

#[derive(Clone, Copy)]
pub struct Size {
    /// Requests that run at once.
    pub turns: usize,
    /// Requests that run or wait.
    pub places: usize,
}

pub struct Turns {
    all: Share,
    each: Size,
    callers: Cache<Subject, Share>,
}

#[derive(Clone)]
struct Share {
    places: Arc<Semaphore>,
    turns: Arc<Semaphore>,
}

/// A place in the queue.
pub struct Place {
    permits: [OwnedSemaphorePermit; 2],
    turns: [Arc<Semaphore>; 2],
}

/// It ends when it is dropped.
pub type Turn = [[OwnedSemaphorePermit; 2]; 2];

/// Nothing was done, and the caller may try again.
pub struct Busy;

impl Turns {
    pub fn new(all: Size, each: Size) -> Self {
        let callers = Cache::builder().max_capacity(MAX_CALLERS).time_to_idle(Duration::from_mins(30)).build();
        Self { all: Share::of(all), each, callers }
    }

    pub fn join(&self, caller: &Subject) -> Result<Place, Busy> {
        let own = self.callers.get_with_by_ref(caller, || Share::of(self.each));
        let place = |share: &Share| share.places.clone().try_acquire_owned().map_err(|_| Busy);
        Ok(Place { permits: [place(&own)?, place(&self.all)?], turns: [own.turns, self.all.turns.clone()] })
    }
}

impl Place {
    pub async fn turn(self) -> Result<Turn, Busy> {
        let Self { permits, turns: [own, all] } = self;
        let waiting = async { Some([permits, [own.acquire_owned().await.ok()?, all.acquire_owned().await.ok()?]]) };
        timeout(LONGEST_WAIT, waiting).await.ok().flatten().ok_or(Busy)
    }
}

impl Share {
    fn of(Size { turns, places }: Size) -> Self {
        Self { places: Arc::new(Semaphore::new(places)), turns: Arc::new(Semaphore::new(turns)) }
    }
}
