//! One request to a protected route, and the audit events that can be made of it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use super::Rules;
use super::intent::Intent;
use crate::authn::{PresentedCredential, Principal, Rejection};
use crate::domain::audit::{AuditEvent, RequestId, Versions};
use crate::domain::carrier::Offered;
use crate::domain::content::Body;
use crate::domain::details::Details;
use crate::domain::facts::Facts;
use crate::domain::headers::Headers;
use crate::domain::identifier::OperationId;
use crate::domain::policy::{self, Action, Decision};
use crate::domain::reason::Reason;
use crate::registry::Resolved;

/// What the gate needs of a request beyond its request line.
pub struct Call {
    pub headers: Arc<Headers>,
    pub body: Body,
    /// The name in the client's certificate, where the proxy verified one.
    pub peer: Option<String>,
    pub request_id: Option<RequestId>,
    /// The address that Envoy reports, or that a trusted proxy in front of it does.
    pub source: Option<IpAddr>,
    pub arrived: Instant,
    pub proxy_timeout: Option<Duration>,
}

pub(super) struct Request {
    pub call: Call,
    /// Those that found the route. A reload does not change them under a request.
    pub rules: Arc<Rules>,
    pub resolved: Resolved,
    /// Only on a route whose bodies are read.
    pub intent: Option<Box<Intent>>,
    pub enforced: bool,
    pub check_timeout: Duration,
}

impl Request {
    /// `None` where anyone passes, with no row.
    pub fn action(&self) -> Option<Action<'_>> {
        let action = super::action(&self.resolved)?;
        Some(self.intent.as_ref().map_or(action, |intent| Action { requirement: &intent.requirement, ..action }))
    }

    pub fn operation(&self) -> &OperationId {
        self.intent.as_ref().map_or(&self.resolved.route.operation, |intent| &intent.operation)
    }

    /// Checks the credential against `facts`, and then applies the policy.
    pub fn decide(
        &self,
        credential: &PresentedCredential,
        action: Action<'_>,
        facts: &Facts,
    ) -> Result<(Principal, Decision), Rejection> {
        let principal = self.rules.authenticator.confirm(credential, facts)?;
        let principal = principal.for_resource(self.resolved.route.mcp_resource())?;
        let barred = self.intent.as_ref().and_then(|intent| intent.barred);
        let decision = policy::decide(principal.identity(), action, facts).barred_by(barred);
        Ok((principal, decision))
    }

    pub fn offered(&self) -> Offered {
        self.resolved.route.credentials.read(&self.call.headers, self.call.peer.as_deref())
    }

    /// A quarter of the time is left for the row.
    pub fn decide_by(&self) -> Instant {
        self.call.arrived + self.time_allowed() * 3 / 4
    }

    pub fn record_by(&self) -> Instant {
        self.call.arrived + self.time_allowed()
    }

    /// A tenth of the proxy's time is left for the way back.
    fn time_allowed(&self) -> Duration {
        self.call.proxy_timeout.map_or(self.check_timeout, |timeout| self.check_timeout.min(timeout * 9 / 10))
    }

    pub fn decided(&self, principal: &Principal, decision: &Decision) -> AuditEvent {
        let mut event = self.event(decision.reason());
        let claims = self.resolved.route.audit.claims.iter();
        event.details.claims = claims.filter_map(|name| Some((name, principal.token()?.claim(name)?))).collect();
        event.details.group = decision.grant().and_then(|grant| grant.group.clone());
        AuditEvent { actor: Some(principal.identity().actor.clone()), versions: decision.versions(), ..event }
    }

    pub fn rejected(&self, rejection: Rejection) -> AuditEvent {
        let mut event = self.event(rejection.reason);
        event.details.refused = rejection.proven.filter(|_| self.resolved.route.audit.refused_identity);
        event
    }

    fn event(&self, reason: Reason) -> AuditEvent {
        let Resolved { route, project, .. } = &self.resolved;
        let details = Details {
            source_ip: self.call.source.filter(|_| route.audit.source_ip),
            params: route.audit.params.iter().filter_map(|name| Some((name, self.resolved.param(name)?))).collect(),
            ..Details::default()
        };
        AuditEvent {
            id: Uuid::now_v7(),
            request_id: self.call.request_id.clone(),
            operation: self.operation().clone(),
            project: project.clone(),
            actor: None,
            reason,
            versions: Versions::default(),
            enforced: self.enforced,
            details,
        }
    }
}
