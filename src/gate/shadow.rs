//! Counts what shadow mode passes, that enforcement would refuse, and that leaves no audit row.

use std::sync::Arc;

use super::{Answer, Gate, Handling, Refusal, is_enforced};
use crate::config::serve::Mode;
use crate::domain::identifier::is_token;
use crate::domain::unrecorded::Unrecorded;
use crate::registry::{Method, Registry, RequestLine, shape};
use crate::support::throttle::Throttle;

const LOGGED_PATH_CHARS: usize = 200;

impl Gate {
    /// Runs until the gate has finished.
    pub async fn report_shadow(self: Arc<Self>) {
        self.shadow_tally.keep_reporting(|| self.has_shadow_routes()).await;
    }

    fn has_shadow_routes(&self) -> bool {
        let mode = self.settings.mode;
        mode == Mode::Shadow || self.rules().registry.routes().iter().any(|route| !is_enforced(mode, Some(route)))
    }

    pub(super) fn count_if_unrecorded(
        &self,
        registry: &Registry,
        line: Option<&RequestLine<'_>>,
        answer: &Answer,
        handling: &Handling,
    ) {
        let (Answer::Refused(refusal, None), false) = (answer, handling.enforced) else { return };
        let mut kind = Unrecorded { error: refusal.on_the_wire().1.to_owned(), ..Unrecorded::default() };
        let Some(line) = line else {
            return self.shadow_tally.count(Unrecorded { why: "the check has no HTTP attributes".to_owned(), ..kind });
        };
        let unknown = registry.unknown_service(line).filter(|name| is_token(name, 128));
        kind.service = registry.service_for(line).or(unknown).unwrap_or_default().to_owned();
        kind.method = line.method.parse().map(Method::as_str).unwrap_or_default().to_owned();
        match &handling.route {
            Some(route) => kind.operation_id = route.operation.to_string(),
            None => (kind.host, kind.path) = (registry.host_of(line).unwrap_or_default(), shape::of(line.target)),
        }
        kind.why = why(registry, line, *refusal, &self.unrouted_log).to_owned();
        self.shadow_tally.count(kind);
    }
}

fn why(registry: &Registry, line: &RequestLine<'_>, refusal: Refusal, log: &Throttle) -> &'static str {
    match refusal {
        Refusal::TooManyFailures { .. } => "the credential was not good, and the failure budget was spent",
        Refusal::LimitReached { .. } => "the subject was past its limit",
        Refusal::Overloaded => "too many checks were in flight",
        Refusal::AuthenticationUnavailable => "the credential could not be checked",
        Refusal::AuditUnavailable => "the audit row could not be written",
        _ if registry.unknown_service(line).is_some() => Unrecorded::NO_SERVICE,
        _ => {
            let Err(unrouted) = registry.resolve(line) else { return "its route refused it" };
            let (_, why) = Refusal::for_unrouted(unrouted);
            if log.is_due() {
                let (method, path) = (shown(line.method), shown(line.target));
                tracing::warn!(method, path, why, "shadow mode passed a request that enforcing would refuse");
            }
            let is_preflight = line.preflight_for.is_some() && refusal == Refusal::RouteNotFound;
            if is_preflight { "a CORS preflight needs a route with `cors_preflight: true`" } else { why }
        }
    }
}

/// The query stays out of the log: clients put tokens there.
fn shown(text: &str) -> String {
    text.chars().take_while(|c| !"?#;".contains(*c)).take(LOGGED_PATH_CHARS).collect()
}
