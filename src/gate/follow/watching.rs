//! Keeps each open request's right confirmed, and ends those that nobody can watch.
//!
//! One statement reads the log of changes for all of them. Only a request that is new, that a change may touch, or
//! whose key or grant is due to end is evaluated again.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::oneshot;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};

use super::Order;
use super::kind::Kind;
use super::right::{Confirmed, Verdict};
use super::ticket::Ticket;
use crate::domain::result::{Cause, Closing};
use crate::gate::{Gate, Rules};

const CONFIRM_INTERVAL: Duration = Duration::from_millis(400);
const SWEEP_INTERVAL: Duration = Duration::from_millis(200);
/// How long a stream stays open while its right cannot be confirmed. It outlasts a usual failover, and with
/// the sweep comes to under the 10 seconds that are promised.
const OUTAGE_GRACE: Duration = Duration::from_millis(9_500);
/// The same, for any request whose key or grant was due to end.
const END_GRACE: Duration = Duration::from_millis(1_500);
/// A response that is younger may be a short one, which a stopping gate lets finish.
const YOUNG: Duration = Duration::from_secs(1);
const LAST_ROWS_WAIT: Duration = Duration::from_secs(3);
/// Two statements' worth.
const LOOKUPS_AT_ONCE: usize = 512;

pub(super) struct Watched {
    ticket: Arc<Ticket>,
    /// Taken once it has been told to end.
    orders: Option<oneshot::Sender<Order>>,
    pub is_answering: bool,
    opened_at: Instant,
    confirmed_at: Instant,
    confirmed: Option<Confirmed>,
    is_enforced: bool,
    /// In shadow mode it stays open without its right, and has nothing to confirm until these rules are replaced.
    lost_right_under: Option<Weak<Rules>>,
}

impl Watched {
    pub fn new(ticket: Arc<Ticket>, orders: oneshot::Sender<Order>) -> Self {
        let (orders, now) = (Some(orders), Instant::now());
        Self {
            is_enforced: ticket.enforced,
            ticket,
            orders,
            is_answering: false,
            opened_at: now,
            confirmed_at: now,
            confirmed: None,
            lost_right_under: None,
        }
    }

    /// Shadow mode refuses nothing. But no gate would watch what a stopping one let go, once enforcement began.
    pub fn end(&mut self, closing: Closing) {
        let closes = self.is_enforced || closing == Closing::Other(Cause::GateStopping);
        self.order(if closes { Order::Close(closing) } else { Order::Release });
    }

    /// When the drain ends. The answer to a GET may yet be a stream, and it is safe to repeat.
    fn let_go(&mut self) {
        if self.is_open_ended() || (self.ticket.kind == Kind::Either && self.ticket.line().method == "GET") {
            self.end(Closing::Other(Cause::GateStopping));
        } else {
            self.order(Order::Release);
        }
    }

    fn order(&mut self, order: Order) {
        self.orders.take().map(|orders| orders.send(order));
    }

    /// One with no answer yet, as a unary gRPC call has none, gets the whole drain to finish in.
    fn is_flowing(&self) -> bool {
        self.is_answering && self.is_open_ended()
    }

    fn is_open_ended(&self) -> bool {
        match self.ticket.kind {
            Kind::Call => false,
            Kind::Stream => true,
            Kind::Either => self.is_answering,
        }
    }
}

impl Gate {
    /// Runs for as long as the gate does.
    pub async fn watch_open_requests(self: Arc<Self>) {
        tokio::join!(
            every(CONFIRM_INTERVAL, || self.confirm_all()),
            every(SWEEP_INTERVAL, || async { self.sweep() }),
            self.report_arrivals(),
        );
    }

    /// Spreads the closing of the streams over this time, so that their clients do not all come back at once.
    pub fn drain_open_requests(&self, within: Duration) {
        self.following.table().drained_by = Some(Instant::now() + within);
    }

    /// Waits a little for the last requests to end, and for their rows.
    pub(in crate::gate) async fn finish_following(&self) {
        drop(timeout(LAST_ROWS_WAIT, self.following.is_up.closed()).await);
        self.report_last_arrivals().await;
    }

    async fn confirm_all(self: &Arc<Self>) {
        if self.following.is_up.is_closed() {
            // What was last known of the database will be out of date when a request comes.
            self.following.is_up.send_replace(true);
            return;
        }
        let (started, term) = (Instant::now(), self.database.term());
        let is_up = matches!(term.contain(self.audit.catch_up()).await, Some(Ok(())));
        self.following.is_up.send_if_modified(|was_up| std::mem::replace(was_up, is_up) != is_up);
        if !is_up {
            return;
        }
        let (rules, mut doubtful) = (self.rules(), Vec::new());
        for (number, watched) in &mut self.following.table().watched {
            if watched.lost_right_under.as_ref().is_some_and(|it| it.as_ptr() == Arc::as_ptr(&rules))
                || watched.confirmed.as_ref().is_some_and(|it| it.still_holds(self, &rules, started))
            {
                watched.confirmed_at = started;
            } else if watched.orders.is_some() {
                doubtful.push((*number, watched.ticket.clone()));
            }
        }
        let rules = &rules;
        let confirm = |(number, ticket): (u64, Arc<Ticket>)| async move {
            let (verdict, is_enforced) = (self.evaluate_again(&ticket, rules).await, self.enforces(&ticket, rules));
            let mut table = self.following.table();
            let Some(watched) = table.watched.get_mut(&number) else { return };
            watched.is_enforced = is_enforced;
            match verdict {
                Verdict::Holds(confirmed) => {
                    (watched.confirmed, watched.confirmed_at) = (Some(confirmed), started);
                    watched.lost_right_under = None;
                }
                Verdict::Lost(closing) => {
                    watched.confirmed = None;
                    let is_news = watched.lost_right_under.replace(Arc::downgrade(rules)).is_none();
                    if is_news || is_enforced {
                        self.record_closing(&ticket, closing, is_enforced);
                    }
                    if is_enforced {
                        watched.end(closing);
                    }
                }
                Verdict::Unknown => {}
            }
        };
        stream::iter(doubtful).for_each_concurrent(LOOKUPS_AT_ONCE, confirm).await;
    }

    fn sweep(&self) {
        let (now, mut table) = (Instant::now(), self.following.table());
        let time_left = table.drained_by.map(|end| end.saturating_duration_since(now));
        let mut to_close = time_left.map(|left| {
            let streams = table.watched.values().filter(|watched| watched.is_flowing()).count();
            streams.div_ceil(1 + (left.as_millis() / SWEEP_INTERVAL.as_millis()) as usize)
        });
        for watched in table.watched.values_mut() {
            let is_overdue = watched.confirmed.as_ref().and_then(|it| it.ends).is_some_and(|end| now > end + END_GRACE);
            let is_past_grace = watched.is_open_ended() && now > watched.confirmed_at + OUTAGE_GRACE;
            if watched.is_enforced && (is_overdue || is_past_grace) {
                watched.end(Closing::Other(Cause::RightUnconfirmed));
            } else if now < watched.opened_at + YOUNG {
                continue;
            } else if let (Some(count @ 1..), true) = (to_close, watched.is_flowing()) {
                to_close = Some(count - 1);
                watched.end(Closing::Other(Cause::GateStopping));
            } else if time_left == Some(Duration::ZERO) {
                watched.let_go();
            }
        }
    }
}

async fn every<F: Future<Output = ()>>(period: Duration, mut work: impl FnMut() -> F) {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        work().await;
    }
}
