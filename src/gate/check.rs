//! One check by a proxy: its request, its deadlines, and the audit events that can be made of it.

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use super::follow::Kind;
use super::request::Request;
use super::slots::Slot;
use super::unrecorded::Unwritten;
use super::waiting::Waiter;
use super::{Answer, Handling, Rules};
use crate::authn::{Principal, Rejection};
use crate::domain::approval::Remark;
use crate::domain::audit::{AuditEvent, Versions};
use crate::domain::details::Details;
use crate::domain::facts::Facts;
use crate::domain::policy::Decision;
use crate::domain::quota::Quota;
use crate::domain::reason::Reason;
use crate::registry::Resolved;
use crate::rules::Judged;

pub(super) struct Check {
    pub request: Request,
    /// Those that found the route. A reload does not change them under a request.
    pub rules: Arc<Rules>,
    pub slot: Slot,
    pub enforced: bool,
    pub check_timeout: Duration,
    pub unwritten: Unwritten,
    /// The condition that refused or held it when it was last decided.
    pub unmet: Mutex<Option<Box<Judged>>>,
    /// What its latest commit found left of its limits.
    pub quotas: Mutex<Vec<Quota>>,
    pub remark: OnceLock<Remark>,
}

impl Deref for Check {
    type Target = Request;

    fn deref(&self) -> &Request {
        &self.request
    }
}

impl Check {
    /// A quarter of the time is left for the row.
    pub fn decide_by(&self) -> Instant {
        self.call.arrived + self.time_allowed() * 3 / 4
    }

    pub fn record_by(&self) -> Instant {
        self.call.arrived + self.time_allowed()
    }

    pub fn quotas(&self) -> MutexGuard<'_, Vec<Quota>> {
        self.quotas.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds what the check has learnt to `handling`, and gives its slot back.
    pub fn conclude(mut self: Box<Self>, answer: Answer, handling: Handling) -> (Answer, Handling) {
        let quotas = if self.enforced { std::mem::take(&mut *self.quotas()) } else { Vec::new() };
        let reply_to = self.intent().and_then(|intent| intent.mcp_reply());
        let (unmet, remark) = (self.unmet.get_mut().ok().and_then(Option::take), self.remark.take());
        let waiter = Waiter::of(*self, &answer);
        (answer, Handling { reply_to, unmet, quotas, remark, waiter, ..handling })
    }

    /// A tenth of the proxy's time is left for the way back.
    fn time_allowed(&self) -> Duration {
        self.call.proxy_timeout.map_or(self.check_timeout, |timeout| self.check_timeout.min(timeout * 9 / 10))
    }

    pub fn decided(&self, principal: &Principal, decision: &Decision, facts: &Facts) -> AuditEvent {
        let mut event = self.event(decision.reason());
        let claims = self.resolved.route.audit.claims.iter();
        event.details.claims = claims.filter_map(|name| Some((name, principal.token()?.claim(name)?))).collect();
        event.details.group = decision.grant().and_then(|grant| grant.group.clone());
        if self.line().is_some() {
            event.details.note_conditions(decision.conditions(), decision.unmet());
            *self.unmet.lock().unwrap_or_else(PoisonError::into_inner) = decision.unmet().cloned().map(Box::new);
        }
        event.details.role = decision.granted_role().filter(|role| role.is_custom());
        event.details.acts_for = facts.acts_for().map(|it| it.person.clone());
        event.details.followed = decision.allows() && Kind::of(self, false).is_some();
        (event.actor, event.versions) = (Some(principal.identity().actor.clone()), decision.versions());
        self.unwritten.note(&event);
        event
    }

    pub fn rejected(&self, rejection: Rejection) -> AuditEvent {
        let mut event = self.event(rejection.reason);
        event.details.refused = rejection.proven.filter(|_| self.resolved.route.audit.refused_identity);
        self.unwritten.note(&event);
        event
    }

    fn event(&self, reason: Reason) -> AuditEvent {
        let Resolved { route, project, .. } = &self.resolved;
        let details = Details {
            source_ip: self.call.source.filter(|_| route.audit.source_ip),
            params: route.audit.params.iter().filter_map(|name| Some((name, self.resolved.param(name)?))).collect(),
            args: self.intent().map(|intent| intent.recorded_args.clone()).unwrap_or_default(),
            mcp: self.intent().and_then(|intent| intent.mcp.clone()),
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
