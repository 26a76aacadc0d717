//! What the caller is told. It carries no reason code: those stay in the audit.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use uuid::Uuid;

use super::check::Check;
use super::follow::Ticket;
use crate::authn::Principal;
use crate::domain::access::Role;
use crate::domain::circle;
use crate::domain::facts::Facts;
use crate::domain::identifier::{OperationId, ProjectId};
use crate::domain::policy::Decision;
use crate::domain::reason::{Outcome, Reason};
use crate::domain::result::{Cause, Closing};
use crate::domain::unrecorded::Unrecorded;
use crate::registry::{Unrouted, portal};
use crate::store::audit_log::{AllowReceipt, Recorded};
use crate::store::pg::database::Unavailable;

/// How long a backend may go on trusting an admission.
const LONGEST_TRUST: SignedDuration = SignedDuration::from_secs(60);

pub enum Answer {
    Public,
    /// The gate's own answer to a request for an MCP server's OAuth metadata, or for the assertions' keys.
    ResourceMetadata(String),
    Admitted(Box<Admission>),
    /// With the id of its audit row, if it has one.
    Refused(Refusal, Option<Uuid>),
}

impl Answer {
    /// Never admits: whatever is not a recorded refusal is an outage.
    pub(super) fn refusing(recorded: Result<Recorded, Unavailable>) -> Self {
        match recorded {
            Ok(Recorded::Refused { event_id, reason }) => {
                Self::Refused(Refusal::for_reason(reason).unwrap_or(Refusal::AuditUnavailable), Some(event_id))
            }
            Ok(Recorded::Held { event_id, approval_id, .. }) => {
                Self::Refused(Refusal::Held { approval_id }, Some(event_id))
            }
            Ok(Recorded::OverLimit { event_id, retry_after }) => {
                Self::Refused(Refusal::LimitReached { retry_after }, event_id)
            }
            Ok(Recorded::PastBudget { pending: Some(approval_id), .. }) => Refusal::Held { approval_id }.into(),
            Ok(Recorded::PastBudget { pending: None, reason }) => Self::without_row(reason),
            Ok(
                Recorded::Allowed(_)
                | Recorded::Stale
                | Recorded::Misjudged(_)
                | Recorded::Busy
                | Recorded::Obstructed(_),
            )
            | Err(Unavailable) => Refusal::AuditUnavailable.into(),
        }
    }

    /// The refusal that a row with this reason would have brought.
    pub(super) fn without_row(reason: Reason) -> Self {
        Refusal::for_reason(reason).unwrap_or(Refusal::AuditUnavailable).into()
    }

    pub fn event_id(&self) -> Option<Uuid> {
        match self {
            Self::Public | Self::ResourceMetadata(_) => None,
            Self::Admitted(admission) => Some(admission.receipt.event_id()),
            Self::Refused(_, event_id) => *event_id,
        }
    }
}

/// An answer that has no audit row.
impl From<Refusal> for Answer {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal, None)
    }
}

/// There is no admission without a verified principal and a committed row that says `allowed`.
pub struct Admission {
    principal: Principal,
    decision: Decision,
    receipt: AllowReceipt,
    operation: OperationId,
    project: Option<ProjectId>,
    /// The gate's own answer to `tools/list`. The request then goes no further.
    pub listing: Option<String>,
    /// Tells the portal the address of a key that is bound to some.
    pub address_voucher: Option<String>,
    pub(super) ticket: Option<Box<Ticket>>,
}

impl Admission {
    pub(super) fn new(
        principal: Principal,
        decision: Decision,
        receipt: AllowReceipt,
        request: &Check,
        facts: &Facts,
    ) -> Self {
        let listing = request.listing(principal.identity(), facts);
        let (operation, project) = (request.operation().clone(), request.resolved.project.clone());
        let is_asked =
            !principal.identity().key_bounds.from.is_empty() && portal::endpoint(&request.resolved.route).is_some();
        let source = request.call.source.filter(|_| is_asked);
        let address_voucher = source.and_then(|source| request.rules.authenticator.vouch_for(&request.offered, source));
        let ticket = Ticket::of(request, &principal, facts, &decision, &receipt);
        Self { principal, decision, receipt, operation, project, listing, address_voucher, ticket }
    }

    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    pub fn event_id(&self) -> Uuid {
        self.receipt.event_id()
    }

    pub fn operation(&self) -> &OperationId {
        &self.operation
    }

    /// A header that tells the caller how far its right goes.
    pub fn notice(&self) -> Option<(&'static str, &'static str)> {
        circle::notice(self.decision.reason(), self.principal.identity())
    }

    /// Where a role let the caller in.
    pub fn role(&self) -> Option<(&ProjectId, &Role)> {
        self.project.as_ref().zip(self.decision.grant().map(|grant| &grant.role))
    }

    /// Never later than the end of the key, the token or the grant.
    pub fn expires_at(&self) -> Timestamp {
        let longest = Timestamp::now().checked_add(LONGEST_TRUST).unwrap_or(Timestamp::MAX);
        let token_ends = self.principal.token().map(|token| token.valid_until());
        self.decision.until().into_iter().chain(token_ends).fold(longest, Timestamp::min)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    InvalidRequest,
    RouteNotFound,
    /// As a server answers for an MCP session that it does not know.
    SessionNotFound,
    TooManySessions,
    AuthenticationRequired,
    TooManyFailures {
        retry_after: Duration,
    },
    AuthenticationUnavailable,
    AuthorizationUnavailable,
    Forbidden,
    /// No approval can follow this one.
    ApprovalRequired,
    Held {
        approval_id: Uuid,
    },
    ApprovalDenied,
    LimitReached {
        retry_after: Duration,
    },
    /// Past the own rate of the portal, or of MCP handshakes.
    TooFast {
        retry_after: Duration,
    },
    AuditUnavailable,
    Overloaded,
}

impl Refusal {
    /// Also returns the cause, for the log.
    pub fn for_unrouted(unrouted: Unrouted) -> (Self, &'static str) {
        match unrouted {
            Unrouted::Invalid(why) => (Self::InvalidRequest, why),
            Unrouted::NotFound => (Self::RouteNotFound, Unrecorded::NO_ROUTE),
        }
    }

    /// What a new request would get.
    pub fn for_closing(closing: Closing) -> Self {
        match closing {
            Closing::Refused(reason) => Self::for_reason(reason).unwrap_or(Self::Forbidden),
            Closing::Other(Cause::RouteRemoved | Cause::RuleChanged) => Self::Forbidden,
            Closing::Other(Cause::GateStopping | Cause::RightUnconfirmed) => Self::AuthorizationUnavailable,
            Closing::Other(Cause::TooManyOpen) => Self::Overloaded,
        }
    }

    /// `None` for a reason that allows.
    pub fn for_reason(reason: Reason) -> Option<Self> {
        match reason.outcome() {
            Outcome::Allowed | Outcome::Result => None,
            Outcome::Denied if matches!(reason, Reason::McpMessageInvalid | Reason::McpArgumentUnlisted) => {
                Some(Self::InvalidRequest)
            }
            Outcome::Denied if reason == Reason::McpSessionForeign => Some(Self::SessionNotFound),
            Outcome::Denied if reason == Reason::McpSessionsExhausted => Some(Self::TooManySessions),
            Outcome::Denied if reason == Reason::ApprovalDenied => Some(Self::ApprovalDenied),
            Outcome::Denied if reason == Reason::LimitReached => {
                Some(Self::LimitReached { retry_after: Duration::ZERO })
            }
            Outcome::Denied => Some(Self::Forbidden),
            Outcome::ApprovalRequired => Some(Self::ApprovalRequired),
            Outcome::AuthenticationRejected => Some(Self::AuthenticationRequired),
            Outcome::AuthenticationUnavailable => Some(Self::AuthenticationUnavailable),
            Outcome::AuthorizationUnavailable => Some(Self::AuthorizationUnavailable),
        }
    }

    /// Whether a condition that was not met explains it.
    pub fn can_be_a_rules(self) -> bool {
        matches!(self, Self::Forbidden | Self::ApprovalRequired | Self::Held { .. })
    }

    /// The HTTP status, and the `error` in the body.
    pub fn on_the_wire(self) -> (u16, &'static str) {
        match self {
            Self::InvalidRequest => (400, "invalid_request"),
            Self::RouteNotFound => (404, "route_not_found"),
            Self::SessionNotFound => (404, "session_not_found"),
            Self::AuthenticationRequired => (401, "authentication_required"),
            Self::TooManyFailures { .. } => (429, "authentication_rate_limited"),
            Self::AuthenticationUnavailable => (503, "authentication_unavailable"),
            Self::AuthorizationUnavailable => (503, "authorization_unavailable"),
            Self::Forbidden | Self::ApprovalDenied => (403, "forbidden"),
            Self::ApprovalRequired | Self::Held { .. } => (403, "approval_required"),
            Self::LimitReached { .. } | Self::TooFast { .. } | Self::TooManySessions => (429, "rate_limited"),
            Self::AuditUnavailable => (503, "audit_unavailable"),
            Self::Overloaded => (503, "overloaded"),
        }
    }
}
