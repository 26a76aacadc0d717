use std::sync::Arc;

use futures_util::FutureExt;
use tokio::task::JoinHandle;

use super::*;

const CLAIM: Claim = Claim { share: Share::STRANGERS, cost: 1 };

type Sent = (Vec<u32>, oneshot::Sender<Vec<u32>>);

/// Hands each statement to the test, which answers it or drops it.
struct Scripted(mpsc::UnboundedSender<Sent>);

impl Runner for Scripted {
    type Item = u32;
    type Answer = u32;
    type Connection = ();

    async fn connect(&self) -> Result<(), Unavailable> {
        Ok(())
    }

    fn spare(&self) -> Option<()> {
        Some(())
    }

    async fn run(&self, (): (), items: Vec<u32>) -> Result<Vec<u32>, Unavailable> {
        let (reply, answers) = oneshot::channel();
        self.0.send((items, reply)).unwrap();
        answers.await.map_err(|_| Unavailable)
    }
}

fn start() -> (Arc<Batcher<u32, u32>>, mpsc::UnboundedReceiver<Sent>) {
    let (sender, statements) = mpsc::unbounded_channel();
    (Arc::new(Batcher::start(Scripted(sender), Histogram::new([]))), statements)
}

fn submit(batcher: &Arc<Batcher<u32, u32>>, item: u32) -> JoinHandle<Option<u32>> {
    let batcher = batcher.clone();
    tokio::spawn(async move { batcher.submit(CLAIM, item).await.ok() })
}

#[tokio::test]
async fn requests_that_arrive_during_a_statement_share_the_next_and_get_their_own_answers() {
    let (batcher, mut statements) = start();
    let first = submit(&batcher, 1);
    let (items, reply) = statements.recv().await.unwrap();
    let [second, third] = [2, 3].map(|item| submit(&batcher, item));
    assert_eq!(items, [1]);
    reply.send(vec![10]).unwrap();

    let (items, reply) = statements.recv().await.unwrap();
    assert_eq!(items, [2, 3]);
    reply.send(vec![20, 30]).unwrap();

    assert_eq!([first.await.unwrap(), second.await.unwrap(), third.await.unwrap()], [10, 20, 30].map(Some));
}

#[tokio::test]
async fn a_failed_or_miscounted_statement_fails_its_requests_and_is_not_sent_again() {
    let (batcher, mut statements) = start();
    let failed = submit(&batcher, 1);
    drop(statements.recv().await);
    assert_eq!(failed.await.unwrap(), None);

    let miscounted = submit(&batcher, 2);
    let (items, reply) = statements.recv().await.unwrap();
    assert_eq!(items, [2]);
    reply.send(vec![20, 30]).unwrap();
    assert_eq!(miscounted.await.unwrap(), None);
}

#[tokio::test]
async fn once_the_database_proves_slow_statements_overlap_and_may_end_in_any_order() {
    let (batcher, mut statements) = start();
    let slowly = || tokio::time::sleep(std::time::Duration::from_millis(5));
    let started = Instant::now();
    let first = submit(&batcher, 1);
    let (_, reply) = statements.recv().await.unwrap();
    slowly().await;
    reply.send(vec![10]).unwrap();
    first.await.unwrap();
    let first_took = started.elapsed();

    let second = submit(&batcher, 2);
    let (_, second_reply) = statements.recv().await.unwrap();
    tokio::time::sleep(first_took).await;
    let third = submit(&batcher, 3);
    statements.recv().await.unwrap().1.send(vec![30]).unwrap();
    assert_eq!(third.await.unwrap(), Some(30));
    second_reply.send(vec![20]).unwrap();
    assert_eq!(second.await.unwrap(), Some(20));
}

#[tokio::test]
async fn a_request_that_gave_up_is_never_sent() {
    let (batcher, mut statements) = start();
    assert!(batcher.submit(CLAIM, 1).now_or_never().is_none());
    submit(&batcher, 2);
    assert_eq!(statements.recv().await.unwrap().0, [2]);
}
