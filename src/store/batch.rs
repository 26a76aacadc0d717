//! Lets concurrent requests share one statement.
//!
//! A batch is taken from what is queued when the connection comes free, so nothing waits on a
//! timer. A request only ever joins a statement that has not been sent, which is what keeps the
//! revocation window at zero; and a statement that fails is never sent again.

use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_postgres::{Client, Error};

use super::database::{Database, STATEMENT_TIMEOUT, Unavailable};

const MAX_BATCH: usize = 256;

/// Below this, a second statement costs more than it gains.
const SMALLEST_SPLIT: usize = 12;

/// Requests that gave up stay queued until the statement ahead of them ends.
const MAX_QUEUED: usize = 65_536;

pub trait Statement: 'static {
    type Item: Send;
    type Answer: Send;

    /// One answer for each item, in order.
    fn run(client: &Client, items: Vec<Self::Item>) -> impl Future<Output = Result<Vec<Self::Answer>, Error>> + Send;
}

type Waiting<S> = (<S as Statement>::Item, oneshot::Sender<<S as Statement>::Answer>);

pub struct Batcher<S: Statement> {
    queue: mpsc::Sender<Waiting<S>>,
}

impl<S: Statement> Batcher<S> {
    pub fn start(database: Database, sizes: Histogram) -> Self {
        let (queue, waiting) = mpsc::channel(MAX_QUEUED);
        tokio::spawn(serve::<S>(database, waiting, sizes));
        Self { queue }
    }

    pub async fn submit(&self, item: S::Item) -> Result<S::Answer, Unavailable> {
        let (reply, answer) = oneshot::channel();
        self.queue.try_send((item, reply)).map_err(|_| Unavailable)?;
        answer.await.map_err(|_| Unavailable)
    }
}

/// Dropping a request's reply channel is how it learns of a failure.
async fn serve<S: Statement>(database: Database, mut waiting: mpsc::Receiver<Waiting<S>>, sizes: Histogram) {
    while let Some(first) = waiting.recv().await {
        let lease = database.lease().await;
        // Requests that are answered together come back together, and then the proxy, the gate and
        // the database take turns. With half in each statement, they work at the same time.
        let size = (waiting.len() / 2 + 1).clamp(SMALLEST_SPLIT, MAX_BATCH);
        let queued = std::iter::once(first).chain(std::iter::from_fn(|| waiting.try_recv().ok()));
        let Ok(lease) = lease else {
            queued.for_each(drop);
            continue;
        };
        // One that gave up has been refused already, and must not be recorded as anything else.
        let (items, replies): (Vec<_>, Vec<_>) = queued.filter(|(_, reply)| !reply.is_closed()).take(size).unzip();
        if items.is_empty() {
            continue;
        }
        sizes.observe(items.len() as f64);
        let result = timeout(STATEMENT_TIMEOUT, S::run(&lease.connection, items)).await.ok();
        if let Ok(answers) = database.settle(lease, result)
            && answers.len() == replies.len()
        {
            replies.into_iter().zip(answers).for_each(|(reply, answer)| drop(reply.send(answer)));
        }
    }
}
