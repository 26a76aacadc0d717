//! Lets concurrent requests share one statement.
//!
//! A batch is taken from what is queued when a statement ends or a request arrives, so nothing waits
//! on a timer. A request only ever joins a statement that has not been sent, which is what keeps the
//! revocation window at zero; and a statement that fails is never sent again.

mod pace;
mod share;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::pg::database::Unavailable;
use pace::Pace;
use share::take_fairly;
pub use share::{Claim, Share};

/// In plain rows. A batch ends with the request that reaches it.
const MAX_BATCH: usize = 256;

/// Below this, a second statement costs more than it gains.
const SMALLEST_SPLIT: usize = 20;

/// Requests that gave up stay queued until the statement ahead of them ends.
const MAX_QUEUED: usize = 65_536;

/// The batcher's I/O. Each call ends within a bounded time.
pub trait Runner: Send + Sync + 'static {
    type Item: Send + 'static;
    type Answer: Send + 'static;
    type Connection: Send;

    fn connect(&self) -> impl Future<Output = Result<Self::Connection, Unavailable>> + Send;

    /// A further connection, if one is open and idle.
    fn spare(&self) -> Option<Self::Connection>;

    /// One answer for each item, in order.
    fn run(
        &self,
        connection: Self::Connection,
        items: Vec<Self::Item>,
    ) -> impl Future<Output = Result<Vec<Self::Answer>, Unavailable>> + Send;
}

type Waiting<Item, Answer> = (Item, oneshot::Sender<Answer>);
type Queued<Item, Answer> = (Claim, Waiting<Item, Answer>);

pub struct Batcher<Item, Answer> {
    queue: mpsc::Sender<Queued<Item, Answer>>,
}

impl<Item: Send + 'static, Answer: Send + 'static> Batcher<Item, Answer> {
    pub fn start(runner: impl Runner<Item = Item, Answer = Answer>, sizes: Histogram) -> Self {
        let (queue, waiting) = mpsc::channel(MAX_QUEUED);
        tokio::spawn(serve(runner, waiting, sizes));
        Self { queue }
    }

    pub async fn submit(&self, claim: Claim, item: Item) -> Result<Answer, Unavailable> {
        let (reply, answer) = oneshot::channel();
        self.queue.try_send((claim, (item, reply))).map_err(|_| Unavailable)?;
        answer.await.map_err(|_| Unavailable)
    }
}

/// Dropping a request's reply channel is how it learns of a failure.
async fn serve<R: Runner>(runner: R, mut waiting: mpsc::Receiver<Queued<R::Item, R::Answer>>, sizes: Histogram) {
    let (mut backlog, mut in_flight, mut pace) = (Vec::new(), FuturesUnordered::new(), Pace::default());
    loop {
        let is_listening = backlog.is_empty() || (pace.has_room(in_flight.len()) && backlog.len() < MAX_BATCH);
        tokio::select! {
            biased;
            Some(answered) = in_flight.next() => if let Some(sent) = answered {
                let now = Instant::now();
                pace.note_answered(now - sent, now);
            },
            arrived = waiting.recv(), if is_listening => match arrived {
                Some(request) => backlog.push(request),
                None => return,
            },
        }
        let connection = match in_flight.len() {
            _ if backlog.is_empty() => None,
            0 => Some(runner.connect().await),
            count => pace.is_due(count, Instant::now()).then(|| runner.spare()).flatten().map(Ok),
        };
        let Some(connection) = connection else { continue };
        backlog.extend(std::iter::from_fn(|| waiting.try_recv().ok()));
        let Ok(connection) = connection else {
            backlog.clear();
            continue;
        };
        // One that gave up has been refused already, and must not be recorded as anything else.
        backlog.retain(|(_, (_, reply))| !reply.is_closed());
        // Requests that are answered together come back together, and then the proxy, the gate and
        // the database take turns. With half in each statement, they work at the same time. A slow
        // database leaves them time enough.
        let cost: usize = backlog.iter().map(|(claim, _)| claim.cost).sum();
        let room = if pace.is_slow() { cost } else { cost.div_ceil(2) };
        let requests = take_fairly(&mut backlog, room.clamp(SMALLEST_SPLIT, MAX_BATCH));
        if !requests.is_empty() {
            sizes.observe(requests.len() as f64);
            pace.note_sent(Instant::now());
            in_flight.push(answer(&runner, connection, requests));
        }
    }
}

/// Returns when the statement was sent, if it succeeded.
async fn answer<R: Runner>(
    runner: &R,
    connection: R::Connection,
    requests: Vec<Waiting<R::Item, R::Answer>>,
) -> Option<Instant> {
    let (sent, (items, replies)): (_, (Vec<_>, Vec<_>)) = (Instant::now(), requests.into_iter().unzip());
    let answers = runner.run(connection, items).await.ok().filter(|answers| answers.len() == replies.len())?;
    replies.into_iter().zip(answers).for_each(|(reply, answer)| drop(reply.send(answer)));
    Some(sent)
}

#[cfg(test)]
mod tests;
