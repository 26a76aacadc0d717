//! Which requests are followed, and what the gate that checked one tells the gate that follows it.
//!
//! A ticket travels in the proxy's metadata, which may be logged. So it holds no secret and no query's value, and is
//! encrypted besides, which also keeps anyone who reaches the gate's port from making up a result.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::right::Basis;
use crate::authn::{Principal, Recalled};
use crate::domain::audit::RequestId;
use crate::domain::facts::Facts;
use crate::domain::headers::{Headers, strip_like};
use crate::domain::identifier::{OperationId, ProjectId};
use crate::domain::policy::Decision;
use crate::domain::reason::Reason;
use crate::domain::result::Protocol;
use crate::gate::check::Check;
use crate::gate::{Gate, Request};
use crate::mcp::reply::ReplyTo;
use crate::registry::RequestLine;
use crate::store::audit_log::AllowReceipt;
use crate::store::batch::Share;
use crate::store::following;

/// The proxy picks a filter by this header, which the following gate then removes.
pub const KIND_HEADER: &str = "x-tollbook-follow";
pub const TICKET_FIELD: &str = "follow_ticket";
/// A ticket is brought at once. This allows for two gates' clocks.
const VALID_SECONDS: i64 = 300;
/// Changes with the ticket's layout, so that no release misreads another's.
const LAYOUT: &[u8] = b"tollbook follow 1";

/// What becomes of a request that nobody can watch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// It runs on.
    Call,
    /// It is closed.
    Stream,
    /// A call until its answer begins, and then a stream.
    Either,
}

/// For the proxy.
pub struct Pass {
    /// The value of [`KIND_HEADER`].
    pub kind: &'static str,
    pub ticket: String,
}

#[derive(Serialize, Deserialize)]
pub struct Ticket {
    pub(super) event_id: Uuid,
    pub(super) request_id: Option<RequestId>,
    /// In seconds since 1970.
    pub(super) admitted_at: i64,
    pub(super) kind: Kind,
    pub(super) protocol: Protocol,
    pub(super) enforced: bool,
    pub(super) operation: OperationId,
    pub(super) project: Option<ProjectId>,
    pub(super) caller: Recalled,
    pub(super) basis: Basis,
    /// The id of an MCP request, as JSON.
    pub(super) reply_id: Option<String>,
}

impl Kind {
    /// `None` for a request that is not followed.
    pub(in crate::gate) fn of(request: &Request, is_approved: bool) -> Option<Self> {
        let (headers, mcp) = (&request.call.headers, request.intent().and_then(|intent| intent.mcp.as_ref()));
        match mcp.map(|mcp| mcp.method.as_str()) {
            Some("GET" | "subscriptions/listen") => Some(Self::Stream),
            // The gate answers that itself.
            Some("tools/list") if request.resolved.route.mcp.as_ref().is_some_and(|it| it.catalog.is_some()) => None,
            Some(_) => Some(Self::Call),
            None if headers.all("upgrade").next().is_some() => Some(Self::Stream),
            None if is_approved && !subscribes(request) => Some(Self::Call),
            None if accepts_events(headers) => Some(Self::Stream),
            None if !request.resolved.route.follow.0 => None,
            // A body of unknown length may never end.
            None if is_grpc(&request.call.headers) || headers.all("transfer-encoding").next().is_some() => {
                Some(Self::Stream)
            }
            None => Some(Self::Either),
        }
    }
}

/// Whether a route for this request would want `follow: true`.
pub fn may_stream(headers: &Headers) -> bool {
    accepts_events(headers) || is_grpc(headers)
}

/// An approved GET of a stream has no end, as a call has.
fn subscribes(request: &Request) -> bool {
    request.line().is_some_and(|line| line.method == "GET")
        && (request.resolved.route.follow.0 || accepts_events(&request.call.headers))
}

fn accepts_events(headers: &Headers) -> bool {
    headers.all("accept").any(|accept| accept.windows(12).any(|it| it.eq_ignore_ascii_case(b"event-stream")))
}

fn is_grpc(headers: &Headers) -> bool {
    let kind = headers.text("content-type").and_then(|kind| strip_like(kind, "application/grpc"));
    kind.is_some_and(|rest| !rest.starts_with("-web"))
}

impl Ticket {
    pub(in crate::gate) fn of(
        request: &Check,
        principal: &Principal,
        facts: &Facts,
        decision: &Decision,
        receipt: &AllowReceipt,
    ) -> Option<Box<Self>> {
        let is_approved = receipt.reason() == Reason::ApprovalGranted;
        let (kind, intent) = (Kind::of(request, is_approved)?, request.intent());
        Some(Box::new(Self {
            event_id: receipt.event_id(),
            request_id: request.call.request_id.clone(),
            admitted_at: Timestamp::now().as_second(),
            kind,
            protocol: match intent {
                Some(intent) if intent.is_tool_call() => Protocol::ToolCall,
                _ if is_grpc(&request.call.headers) => Protocol::Grpc,
                _ => Protocol::Http,
            },
            enforced: request.enforced,
            operation: request.operation().clone(),
            project: request.resolved.project.clone(),
            caller: principal.to_recall(request.call.source),
            basis: Basis::of(request, principal.identity(), facts, decision, is_approved),
            reply_id: intent.and_then(|intent| intent.mcp_reply()).and_then(|reply| match reply.to {
                ReplyTo::ToolCall(id) | ReplyTo::Request(id) => {
                    serde_json::to_string(&id).ok().filter(|id| id.len() <= 256)
                }
                ReplyTo::OneWay | ReplyTo::Unknown => None,
            }),
        }))
    }

    pub(super) fn share(&self) -> Share {
        Share::of(&self.caller.subject)
    }

    fn seal(&self, key: &RandomizedNonceKey) -> Option<String> {
        let mut bytes = postcard::to_stdvec(self).ok()?;
        let nonce = key.seal_in_place_append_tag(Aad::from(LAYOUT), &mut bytes).ok()?;
        bytes.extend(nonce.as_ref() as &[u8; NONCE_LEN]);
        Some(BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn open(sealed: &str, key: &RandomizedNonceKey) -> Option<Self> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (text, nonce) = bytes.split_last_chunk_mut::<NONCE_LEN>()?;
        let ticket: Self =
            postcard::from_bytes(key.open_in_place(Nonce::from(&*nonce), Aad::from(LAYOUT), text).ok()?).ok()?;
        (Timestamp::now().as_second() - ticket.admitted_at <= VALID_SECONDS).then_some(ticket)
    }
}

impl Gate {
    /// `None` if the database cannot give the key.
    pub(in crate::gate) async fn issue_pass(&self, mut ticket: Box<Ticket>, line: &RequestLine<'_>) -> Option<Pass> {
        ticket.basis.note_line(line);
        let sealed = ticket.seal(self.ticket_key().await?)?;
        self.following.arrivals.note_asked(&ticket);
        // Shadow mode must not fail a request for want of a gate.
        let kind = if ticket.kind == Kind::Call || !ticket.enforced { "call" } else { "stream" };
        Some(Pass { kind, ticket: sealed })
    }

    /// All gates read the same one from the database, once.
    pub(super) async fn ticket_key(&self) -> Option<&RandomizedNonceKey> {
        let read = async || {
            let secret = following::ticket_key(&self.database).await.map_err(drop)?;
            RandomizedNonceKey::new(&AES_256_GCM_SIV, &secret).map_err(drop)
        };
        self.following.ticket_key.get_or_try_init(read).await.ok()
    }
}
