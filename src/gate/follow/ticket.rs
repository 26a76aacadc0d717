//! What the gate that checked a request tells the gate that follows it.
//!
//! A ticket travels in the proxy's metadata, which may be logged. So it holds no secret and no query's value, and is
//! encrypted besides, which also keeps anyone who reaches the gate's port from making up a result.

use std::time::Duration;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use uuid::Uuid;

use super::kind::{Kind, is_rpc};
use super::right::Basis;
use crate::authn::{Principal, Recalled};
use crate::domain::audit::RequestId;
use crate::domain::facts::Facts;
use crate::domain::headers::Headers;
use crate::domain::identifier::{OperationId, ProjectId};
use crate::domain::policy::Decision;
use crate::domain::reason::Reason;
use crate::domain::result::Protocol;
use crate::gate::check::Check;
use crate::gate::{Gate, Rules};
use crate::mcp::reply::ReplyTo;
use crate::registry::{RequestLine, Route};
use crate::store::audit_log::AllowReceipt;
use crate::store::batch::Share;
use crate::store::following;

/// The proxy picks a filter by this header, which the following gate then removes.
pub const KIND_HEADER: &str = "x-tollbook-follow";
pub const TICKET_FIELD: &str = "follow_ticket";
/// Begins a ticket of shadow mode, whose request passes even where it cannot be read.
pub const SHADOW_MARK: char = '~';
/// How long shadow mode keeps a request waiting for the tickets' key.
const SHADOW_PATIENCE: Duration = Duration::from_millis(500);
/// A ticket is brought at once. This allows for two gates' clocks.
const VALID_SECONDS: i64 = 300;
/// Changes with the ticket's layout, so that no release misreads another's.
const LAYOUT: &[u8] = b"tollbook follow 1";

/// For the proxy.
pub struct Pass {
    /// The value of [`KIND_HEADER`].
    pub kind: &'static str,
    pub ticket: String,
}

#[derive(Serialize, Deserialize)]
pub struct Ticket {
    /// In seconds since 1970.
    pub(super) issued_at: i64,
    pub(super) kind: Kind,
    pub(super) protocol: Protocol,
    pub(super) enforced: bool,
    /// The method, the host, and the target without its query's values.
    line: [String; 3],
    service: Option<String>,
    destination: Option<String>,
    /// The digest of the registry, and when its gate loaded it.
    registry: (String, Timestamp),
    /// `None` where shadow mode passed it despite a refusal. It is then followed only to be closed, and has no rows.
    pub(super) admitted: Option<Admitted>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Admitted {
    pub event_id: Uuid,
    pub request_id: Option<RequestId>,
    pub operation: OperationId,
    pub project: Option<ProjectId>,
    pub caller: Recalled,
    pub basis: Basis,
    /// The id of an MCP request, as JSON.
    pub reply_id: Option<String>,
}

impl Ticket {
    fn new(kind: Kind, headers: &Headers, rules: &Rules, enforced: bool) -> Self {
        Self {
            issued_at: Timestamp::now().as_second(),
            kind,
            protocol: if headers.all("content-type").any(is_rpc) { Protocol::Grpc } else { Protocol::Http },
            enforced,
            line: Default::default(),
            service: None,
            destination: None,
            registry: (rules.registry.digest().to_owned(), rules.loaded_at),
            admitted: None,
        }
    }

    pub(in crate::gate) fn of(
        request: &Check,
        principal: &Principal,
        facts: &Facts,
        decision: &Decision,
        receipt: &AllowReceipt,
    ) -> Option<Box<Self>> {
        let is_approved = receipt.reason() == Reason::ApprovalGranted;
        let (kind, intent) = (Kind::of(request, is_approved)?, request.intent());
        let mut ticket = Box::new(Self::new(kind, &request.call.headers, &request.rules, request.enforced));
        if intent.is_some_and(|intent| intent.is_tool_call()) {
            ticket.protocol = Protocol::ToolCall;
        }
        ticket.admitted = Some(Admitted {
            event_id: receipt.event_id(),
            request_id: request.call.request_id.clone(),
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
        });
        Some(ticket)
    }

    fn note_line(&mut self, line: &RequestLine<'_>) {
        let target = line.target.split_once('?').map_or(line.target.to_owned(), |(path, query)| {
            let names: Vec<_> = query.split('&').filter_map(|pair| pair.split_inclusive('=').next()).collect();
            format!("{path}?{}", names.join("&"))
        });
        self.line = [line.method.to_owned(), line.host.to_owned(), target];
        (self.service, self.destination) = (line.service.map(str::to_owned), line.destination.map(str::to_owned));
    }

    pub(super) fn line(&self) -> RequestLine<'_> {
        let ([method, host, target], service, destination) =
            (&self.line, self.service.as_deref(), self.destination.as_deref());
        RequestLine { method, host, target, service, destination, ..RequestLine::default() }
    }

    /// During a rollout, another gate may have checked the request by a registry that this one has yet to get.
    pub(super) fn is_newer_than(&self, rules: &Rules) -> bool {
        self.registry.0 != rules.registry.digest() && self.registry.1 > rules.loaded_at
    }

    pub(super) fn share(&self) -> Share {
        self.admitted.as_ref().map_or(Share::STRANGERS, |it| Share::of(&it.caller.subject))
    }

    fn seal(&self, key: &RandomizedNonceKey) -> Option<String> {
        let mut bytes = postcard::to_stdvec(self).ok()?;
        let nonce = key.seal_in_place_append_tag(Aad::from(LAYOUT), &mut bytes).ok()?;
        bytes.extend(nonce.as_ref() as &[u8; NONCE_LEN]);
        let mut sealed = if self.enforced { String::new() } else { SHADOW_MARK.into() };
        BASE64_STANDARD.encode_string(bytes, &mut sealed);
        Some(sealed)
    }
}

impl Gate {
    /// `None` if the database cannot give the key.
    pub(in crate::gate) async fn issue_pass(&self, mut ticket: Box<Ticket>, line: &RequestLine<'_>) -> Option<Pass> {
        ticket.note_line(line);
        let sealed = ticket.seal(self.ticket_key(ticket.enforced).await?)?;
        self.following.arrivals.note_asked(&ticket);
        Some(Pass { kind: if ticket.kind == Kind::Call { "call" } else { "stream" }, ticket: sealed })
    }

    /// For a stream that shadow mode lets pass, which must not run on once enforcement begins.
    pub(in crate::gate) async fn pass_despite_refusal(
        &self,
        rules: &Rules,
        route: Option<&Route>,
        line: &RequestLine<'_>,
        headers: &Headers,
    ) -> Option<Pass> {
        let kind = Kind::of_refused(route, line.method, headers)?;
        self.issue_pass(Box::new(Ticket::new(kind, headers, rules, false)), line).await
    }

    pub(super) async fn read_ticket(&self, sealed: &str) -> Option<Ticket> {
        let in_shadow = sealed.strip_prefix(SHADOW_MARK);
        let mut bytes = BASE64_STANDARD.decode(in_shadow.unwrap_or(sealed)).ok()?;
        let (text, nonce) = bytes.split_last_chunk_mut::<NONCE_LEN>()?;
        let key = self.ticket_key(in_shadow.is_none()).await?;
        let ticket: Ticket =
            postcard::from_bytes(key.open_in_place(Nonce::from(&*nonce), Aad::from(LAYOUT), text).ok()?).ok()?;
        (Timestamp::now().as_second() - ticket.issued_at <= VALID_SECONDS).then_some(ticket)
    }

    /// All gates read the same one from the database, once.
    async fn ticket_key(&self, enforced: bool) -> Option<&RandomizedNonceKey> {
        let read = async || {
            let secret = following::ticket_key(&self.database).await.map_err(drop)?;
            RandomizedNonceKey::new(&AES_256_GCM_SIV, &secret).map_err(drop)
        };
        let key = self.following.ticket_key.get_or_try_init(read);
        if enforced { key.await.ok() } else { timeout(SHADOW_PATIENCE, key).await.ok()?.ok() }
    }
}
