//! Keeps a held request open until its approval is decided.
//!
//! A waiter has given back its slot, and waits in the proxy's own call. So when its client leaves, the proxy cancels
//! that call, the waiter is dropped, and nothing is left that could use the approval. Once the approval is decided,
//! the request is checked again from the start, by the rules and the facts of that moment.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::check::Check;
use super::{Answer, Call, Gate, Handling, Refusal};
use crate::domain::approval::LONGEST_WAIT;
use crate::domain::mcp_session::Step;
use crate::registry::RequestLine;
use crate::store::batch::Share;
use crate::store::metrics::StoreMetrics;
use crate::store::pg::database::Database;
use crate::store::waiting_calls::{Progress, WaitingCall, WaitingCalls};
use crate::support::room::Room;
use crate::support::throttle::Throttle;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Beyond the check that follows a wait, for its answer to reach the proxy.
const WAY_BACK: Duration = Duration::from_secs(1);

const ROOM_BYTES: usize = 16_000_000;
/// The least that a waiter counts for. So there are at most 250, well within a mesh's 1,024 requests to one service.
const WAITER_BYTES: usize = 64_000;

pub(super) struct WaitingRoom {
    calls: WaitingCalls,
    room: Room<Share>,
    opened: Instant,
    closing: CancellationToken,
    log: Throttle,
}

impl WaitingRoom {
    pub fn new(database: Database, metrics: &StoreMetrics) -> Self {
        Self {
            calls: WaitingCalls::start(database, metrics),
            room: Room::new(ROOM_BYTES),
            opened: Instant::now(),
            closing: CancellationToken::new(),
            log: Throttle::every(Duration::from_secs(10)),
        }
    }

    /// All waiters look at the same moments, and so share a statement. One that fails is only a look missed.
    async fn until_news(&self, share: Share, call: WaitingCall) -> Progress {
        loop {
            let into_period = self.opened.elapsed().as_micros() % LOOK_EVERY.as_micros();
            sleep_until(Instant::now() + LOOK_EVERY - Duration::from_micros(into_period as u64)).await;
            match self.calls.progress(share, call).await {
                Ok(Progress::Pending) | Err(_) => {}
                Ok(news) => return news,
            }
        }
    }
}

/// A request that was held, and may wait.
pub struct Waiter {
    call: Call,
    waiting: WaitingCall,
    share: Share,
    wait: Duration,
}

impl Waiter {
    pub(super) fn of(check: Check, answer: &Answer) -> Option<Box<Self>> {
        let Answer::Refused(Refusal::Held { approval_id }, _) = *answer else { return None };
        let session = check.intent()?.session;
        let wait = match session.step {
            // No client sends an answer a second time.
            Some(Step::Answer) => LONGEST_WAIT,
            _ => check.requirement().permission()?.approval_wait?,
        };
        let (share, call) = (check.slot.share(), check.request.call);
        let waiting = WaitingCall { approval_id, session, arrived: call.arrived, held: Instant::now() };
        Some(Box::new(Self { waiting, call, share, wait }))
    }
}

impl Gate {
    /// `held` is the answer that stands unless the approval is decided in time.
    pub(super) async fn wait_for_approval(
        self: &Arc<Self>,
        line: Option<RequestLine<'_>>,
        mut held: (Answer, Handling),
    ) -> (Answer, Handling) {
        let mut arrived = None;
        while let Some(waiter) = held.1.waiter.take() {
            let Waiter { mut call, waiting, share, wait } = *waiter;
            let arrived = *arrived.get_or_insert(waiting.arrived);
            let bytes = call.headers.bytes() + call.body.bytes.len() + line.map_or(0, |line| line.target.len());
            let Some(_place) = self.waiting.room.take(share, bytes.max(WAITER_BYTES)) else {
                self.metrics.count_wait("no_room");
                break;
            };
            let mut counted = self.metrics.begin_wait();
            let news = self.waiting.until_news(share, WaitingCall { arrived, ..waiting });
            let news = timeout_at(self.end_of_wait(&call, arrived + wait), news);
            counted.end = match self.waiting.closing.run_until_cancelled(news).await {
                Some(Ok(Progress::Cancelled)) => "cancelled",
                Some(Ok(_)) => "decided",
                Some(Err(_)) | None => "undecided",
            };
            if counted.end != "decided" {
                break;
            }
            drop(counted);
            let waited = call.arrived.elapsed();
            (call.arrived, call.proxy_timeout) =
                (call.arrived + waited, call.proxy_timeout.map(|timeout| timeout.saturating_sub(waited)));
            held = self.check_once(line, call).await;
        }
        held
    }

    /// The proxy must still be listening when the check that follows has ended.
    fn end_of_wait(&self, call: &Call, wanted: Instant) -> Instant {
        let reserve = self.settings.check_timeout + WAY_BACK;
        let allowed = call.proxy_timeout.map_or(wanted, |timeout| call.arrived + timeout.saturating_sub(reserve));
        if allowed < wanted && self.waiting.log.is_due() {
            tracing::warn!(
                proxy_timeout = ?call.proxy_timeout.unwrap_or_default(),
                "the proxy's timeout cuts a wait for an approval short; write its settings again from this registry"
            );
        }
        allowed.min(wanted)
    }

    /// Every waiter, now and later, gets the answer that it would have had without waiting.
    pub fn end_waits(&self) {
        self.waiting.closing.cancel();
    }
}
