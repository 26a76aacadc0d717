//! Counts every refusal that leaves no audit row, by whatever was known of the request when it was refused.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::check::Check;
use super::{Answer, Gate, Handling, Refusal, is_enforced};
use crate::config::serve::Mode;
use crate::domain::audit::{Actor, AuditEvent};
use crate::domain::details::RefusedIdentity;
use crate::domain::identifier::{KeyId, ProjectId, is_token};
use crate::domain::reason::{Outcome, Reason};
use crate::domain::unrecorded::Unrecorded;
use crate::registry::{Method, Registry, RequestLine, Route, Unrouted, shape};
use crate::support::terminal;

/// What a count takes from a check's latest row, which may never be written.
#[derive(Default)]
pub(super) struct Unwritten(Mutex<Noted>);

#[derive(Default)]
struct Noted {
    reason: Option<Reason>,
    actor: Option<Actor>,
    refused: Option<RefusedIdentity>,
}

impl Unwritten {
    pub fn note(&self, event: &AuditEvent) {
        let (actor, refused) = (event.actor.clone(), event.details.refused.clone());
        *self.noted() = Noted { reason: Some(event.reason), actor, refused };
    }

    fn noted(&self) -> MutexGuard<'_, Noted> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Gate {
    /// Runs until the gate has finished.
    pub async fn report_tallies(self: Arc<Self>) {
        self.tally.keep_reporting(|| self.has_shadow_routes()).await;
    }

    fn has_shadow_routes(&self) -> bool {
        let mode = self.settings.mode;
        mode == Mode::Shadow || self.rules().registry.routes().iter().any(|route| !is_enforced(mode, Some(route)))
    }

    /// Refuses a request that the registry does not take. `line` is `None` for a check with no HTTP attributes.
    pub(super) fn refuse_unrouted(
        &self,
        registry: &Registry,
        line: Option<&RequestLine<'_>>,
        may_stream: bool,
        unrouted: Unrouted,
    ) -> (Answer, Handling) {
        // A route that refused the request may be in shadow mode.
        let (route, project) = line.and_then(|line| registry.route_and_project_for(line)).unzip();
        let (handling, (refusal, why)) = (self.handling(route), Refusal::for_unrouted(unrouted));
        let mut kind = kind(refusal, None, handling.route.as_deref(), project.flatten().as_ref(), handling.enforced);
        why.clone_into(&mut kind.why);
        if let Some(line) = line {
            let unknown = registry.unknown_service(line).filter(|name| is_token(name, 128));
            kind.service = registry.service_for(line).or(unknown).unwrap_or_default().to_owned();
            kind.method = line.method.parse().map(Method::as_str).unwrap_or_default().to_owned();
            if let Some(name) = registry.unknown_service(line) {
                Unrecorded::NO_SERVICE.clone_into(&mut kind.why);
                if self.unrouted_log.is_due() {
                    let service = terminal::printable(name, 128);
                    tracing::warn!(service, "{}; add that file, or correct the proxy", Unrecorded::NO_SERVICE);
                }
            } else if line.preflight_for.is_some() && refusal == Refusal::RouteNotFound {
                kind.why = "a CORS preflight needs a route with `cors_preflight: true`".to_owned();
            }
        }
        if let Some(line) = line.filter(|_| !handling.enforced) {
            if handling.route.is_none() {
                (kind.host, kind.path) = (registry.host_of(line).unwrap_or_default(), shape::of(line.target));
                if may_stream && kind.why == Unrecorded::NO_ROUTE {
                    Unrecorded::NO_ROUTE_FOR_STREAM.clone_into(&mut kind.why);
                }
            }
            if self.unrouted_log.is_due() {
                let (method, path) = (&kind.method, shape::of(line.target));
                tracing::warn!(method, path, why, "shadow mode passed a request that enforcing would refuse");
            }
        }
        self.tally.count(kind);
        (refusal.into(), handling)
    }

    /// Refuses a check whose message was not read. No forged header could be removed, so even shadow mode refuses.
    pub fn refuse_unread(&self, refusal: Refusal) -> (Answer, Handling) {
        let answer = refusal.into();
        self.metrics.count_if_unaudited(&answer);
        self.tally.count(kind(refusal, None, None, None, true));
        (answer, Handling { enforced: true, ..self.handling(None) })
    }

    /// Refuses a request before anything is known of its caller.
    pub(super) fn shed(&self, route: &Route, project: Option<&ProjectId>, enforced: bool) -> Answer {
        self.tally.count(kind(Refusal::Overloaded, None, Some(route), project, enforced));
        Refusal::Overloaded.into()
    }

    pub(super) fn count_if_unrecorded(&self, check: &Check, answer: &Answer) {
        let Answer::Refused(refusal, None) = *answer else { return };
        let (resolved, Noted { reason, actor, refused }) = (&check.resolved, &*check.unwritten.noted());
        let (subject, key) = match (actor, refused) {
            (Some(actor), _) => (actor.subject.to_string(), actor.key_id()),
            (None, Some(refused)) => (refused.subject.to_string(), refused.key.as_ref().map(KeyId::as_str)),
            (None, None) => (String::new(), None),
        };
        self.tally.count(Unrecorded {
            operation_id: check.operation().to_string(),
            subject,
            key: key.unwrap_or_default().to_owned(),
            ..kind(refusal, *reason, Some(&resolved.route), resolved.project.as_ref(), check.enforced)
        });
    }
}

/// `decided` is the reason that the request's row was sent with, or would have been.
fn kind(
    refusal: Refusal,
    decided: Option<Reason>,
    route: Option<&Route>,
    project: Option<&ProjectId>,
    enforced: bool,
) -> Unrecorded {
    let cause = match refusal {
        Refusal::Overloaded => Err("too many checks were in flight"),
        Refusal::TooFast { .. } if route.is_some_and(|it| it.mcp.is_some()) => {
            Err("the caller sent too many handshakes")
        }
        Refusal::TooFast { .. } => Err("the caller asked the portal too often"),
        Refusal::AuditUnavailable => Err("the audit row could not be written"),
        Refusal::LimitReached { .. } => Ok(Reason::LimitReached),
        Refusal::ApprovalDenied => Ok(Reason::ApprovalDenied),
        _ => decided.filter(|reason| reason.outcome() != Outcome::Allowed).ok_or("the gate refused it"),
    };
    let (status, error) = refusal.on_the_wire();
    let otherwise = if status < 500 { Outcome::Denied } else { Outcome::AuthorizationUnavailable };
    // A check may be shed before its caller or its route is known. It could then fit any filter, and a report says so.
    let unknown = || if refusal == Refusal::Overloaded { Unrecorded::NOT_KEPT.to_owned() } else { String::new() };
    Unrecorded {
        enforced,
        error: error.to_owned(),
        outcome: cause.map_or(otherwise, Reason::outcome).to_string(),
        reason: cause.map(|reason| reason.to_string()).unwrap_or_default(),
        why: cause.map_or_else(|why| why, Reason::meaning).to_owned(),
        project_id: route.map_or_else(unknown, |_| project.map(ToString::to_string).unwrap_or_default()),
        operation_id: route.map_or_else(unknown, |route| route.operation.to_string()),
        subject: unknown(),
        key: unknown(),
        service: route.and_then(|route| route.service.clone()).unwrap_or_default(),
        ..Unrecorded::default()
    }
}
