//! One followed request: what is seen of its response, and the rows that its end leaves.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use super::Order;
use super::ticket::{Admitted, Ticket};
use super::watching::Watched;
use crate::domain::audit::{AuditEvent, Versions};
use crate::domain::details::Details;
use crate::domain::reason::Reason;
use crate::domain::result::{Cause, Closed, Closing, Protocol, RequestResult};
use crate::gate::Gate;
use crate::mcp::json::Json;
use crate::mcp::reply::ReplyTo;
use crate::mcp::tool_answer::{MAX_ANSWER_BYTES, Progress, ToolAnswer};
use crate::store::audit_log::{Conditions, Write};
use crate::store::batch::Share;
use crate::support::room::Taken;
use crate::support::throttle::Throttle;

/// What a side stream holds beside its ticket.
const STREAM_BYTES: usize = 3_600;
/// How long a row waits for the database to come back.
const OUTAGE_WAIT: Duration = Duration::from_mins(10);
/// Nobody waits for these rows, so those of this many milliseconds share a commit.
const GATHERING_MS: u64 = 20;
const RECORD_TIMEOUT: Duration = Duration::from_secs(5);

static UNWATCHED: Throttle = Throttle::every(Duration::from_mins(1));

/// Dropping it records the result, for which nothing waits.
pub struct OpenRequest {
    gate: Arc<Gate>,
    ticket: Arc<Ticket>,
    number: u64,
    orders: oneshot::Receiver<Order>,
    order: Option<Order>,
    started: Instant,
    result: RequestResult,
    answer: Option<Box<(ToolAnswer, Option<Taken<Share>>)>>,
    room: Option<Taken<Share>>,
    is_up: watch::Receiver<bool>,
}

pub struct ResponseHead<'a> {
    pub status: Option<u16>,
    pub grpc_status: Option<u16>,
    pub content_type: &'a str,
    pub is_encoded: bool,
    pub length: Option<usize>,
}

impl Gate {
    /// `None` unless a gate made this ticket just now.
    pub async fn follow(self: &Arc<Self>, sealed: &str) -> Option<OpenRequest> {
        let ticket = Arc::new(self.read_ticket(sealed).await?);
        let (following, (sender, orders)) = (&self.following, oneshot::channel());
        following.arrivals.note_arrived(&ticket);
        let room = if ticket.admitted.is_some() { &following.requests } else { &following.refused };
        let room = room.take(ticket.share(), STREAM_BYTES + 2 * sealed.len());
        let mut table = following.table();
        table.last_number += 1;
        let (number, mut watched) = (table.last_number, Watched::new(ticket.clone(), sender));
        if room.is_some() {
            table.watched.insert(number, watched);
        } else {
            watched.end(Closing::Other(Cause::TooManyOpen));
            if ticket.admitted.is_none() && UNWATCHED.is_due() {
                tracing::warn!("too many refused streams are open to watch; restart Envoy when you begin to enforce");
            }
        }
        self.metrics.open_requests.set(table.watched.len() as i64);
        Some(OpenRequest {
            gate: self.clone(),
            result: RequestResult::unknown(ticket.admitted.as_ref().map(|it| it.event_id).unwrap_or_default()),
            ticket,
            number,
            orders,
            order: None,
            started: Instant::now(),
            answer: None,
            room,
            is_up: following.is_up.subscribe(),
        })
    }

    /// The row that says why a request lost its right.
    pub(super) fn record_closing(self: &Arc<Self>, ticket: &Ticket, closing: Closing, enforced: bool) {
        let Some(admitted) = &ticket.admitted else { return };
        let closed = Some(Box::new(Closed { event_id: admitted.event_id, because: closing.as_str().to_owned() }));
        let event =
            row(admitted, enforced, Uuid::now_v7(), Reason::StreamClosed, Details { closed, ..Details::default() });
        self.record_later(ticket.share(), event, None, self.following.is_up.subscribe());
    }

    fn record_later(
        self: &Arc<Self>,
        share: Share,
        event: AuditEvent,
        room: Option<Taken<Share>>,
        mut is_up: watch::Receiver<bool>,
    ) {
        let (gate, write) = (self.clone(), Box::new(Write { event, conditions: Conditions::default() }));
        tokio::spawn(async move {
            let millisecond = Timestamp::now().as_millisecond().unsigned_abs();
            sleep(Duration::from_millis(GATHERING_MS - millisecond % GATHERING_MS)).await;
            // One that has no room must not pile up.
            let patience =
                if room.is_some() || write.event.reason == Reason::StreamClosed { OUTAGE_WAIT } else { Duration::ZERO };
            drop(timeout(patience, is_up.wait_for(|is_up| *is_up)).await);
            if gate.audit.commit(write, share, Instant::now() + RECORD_TIMEOUT).await.is_err() {
                gate.metrics.results_lost.inc();
            }
            drop((room, is_up));
        });
    }
}

impl OpenRequest {
    pub fn event_id(&self) -> Option<Uuid> {
        self.ticket.admitted.as_ref().map(|it| it.event_id)
    }

    pub fn is_grpc(&self) -> bool {
        self.ticket.protocol == Protocol::Grpc
    }

    pub fn reply_to(&self) -> Option<ReplyTo> {
        let id = Json::parse(self.ticket.admitted.as_ref()?.reply_id.as_ref()?.as_bytes()).ok()?;
        Some(if self.ticket.protocol == Protocol::ToolCall { ReplyTo::ToolCall(id) } else { ReplyTo::Request(id) })
    }

    pub fn ordered_already(&mut self) -> Option<Order> {
        self.order = self.orders.try_recv().ok();
        self.order
    }

    pub async fn next_order(&mut self) -> Order {
        *self.order.insert((&mut self.orders).await.unwrap_or(Order::Release))
    }

    /// Returns whether the body is wanted.
    pub fn saw_head(&mut self, head: ResponseHead<'_>) -> bool {
        (self.result.status, self.result.grpc_status) = (head.status, head.grpc_status);
        if let Some(watched) = self.gate.following.table().watched.get_mut(&self.number) {
            watched.is_answering = true;
        }
        let is_readable = head.status == Some(200) && !head.is_encoded && head.length <= Some(MAX_ANSWER_BYTES);
        if self.ticket.protocol == Protocol::ToolCall && is_readable {
            self.answer = ToolAnswer::of(head.content_type).map(|answer| Box::new((answer, None)));
        }
        self.answer.is_some()
    }

    pub fn saw_body(&mut self, chunk: &[u8], is_last: bool) {
        let Some((answer, room)) = self.answer.as_deref_mut() else { return };
        *room = None;
        match answer.read(chunk, is_last) {
            Progress::Reading(bytes) => *room = self.gate.following.answers.take(self.ticket.share(), bytes),
            Progress::Done(is_error) => self.result.tool_error = is_error,
        }
        if room.is_none() {
            self.answer = None;
        }
    }

    pub fn missed_body(&mut self) {
        self.answer = None;
    }

    pub fn saw_trailers(&mut self, grpc_status: Option<u16>) {
        self.result.grpc_status = grpc_status.or(self.result.grpc_status);
        self.saw_body(&[], true);
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        let mut table = self.gate.following.table();
        table.watched.remove(&self.number);
        self.gate.metrics.open_requests.set(table.watched.len() as i64);
        drop(table);

        let mut result = self.result.clone();
        if let Some(Order::Close(closing)) = self.order {
            result.closed_because = Some(closing.as_str().to_owned());
            self.gate.metrics.count_closing(closing);
        }
        let Some(admitted) = &self.ticket.admitted else { return };
        // The end of one that runs on is not seen.
        if !matches!(self.order, Some(Order::Release)) {
            result.duration_ms = self.started.elapsed().as_millis().try_into().ok();
            result.outcome = result.judge(self.ticket.protocol);
        }
        let (id, details) =
            (RequestResult::row_id(result.event_id), Details { result: Some(result.into()), ..Details::default() });
        let event = row(admitted, self.ticket.enforced, id, Reason::RequestEnded, details);
        self.gate.record_later(self.ticket.share(), event, self.room.take(), self.is_up.clone());
    }
}

fn row(admitted: &Admitted, enforced: bool, id: Uuid, reason: Reason, details: Details) -> AuditEvent {
    AuditEvent {
        id,
        request_id: admitted.request_id.clone(),
        operation: admitted.operation.clone(),
        project: admitted.project.clone(),
        actor: Some(admitted.caller.actor()),
        reason,
        versions: Versions::default(),
        enforced,
        details,
    }
}
