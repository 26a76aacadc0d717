//! Runs a registry's `tests:` through the gate's own routing and policy, with no database.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::diff::facts;
use super::explain::SupposedBody;
use crate::domain::access::CredentialKind;
use crate::domain::audit::Actor;
use crate::domain::facts::ProjectState;
use crate::domain::grant::{Grant, GrantState};
use crate::domain::identifier::OperationId;
use crate::domain::identity::Identity;
use crate::domain::reason::Reason;
use crate::gate::{Assumptions, Refusal, Request, Supposition};
use crate::registry::examples::{Example, Expected};
use crate::registry::{Registry, RequestLine};
use crate::rules::{Judged, Lately};
use crate::support::terminal::{quoted, safe};

/// What became of a test's request, as if shadow mode were off.
pub struct Tried {
    pub verdict: Expected,
    /// `None` if it found no route.
    pub operation: Option<OperationId>,
    why: String,
    rule: Option<String>,
    conditions: Vec<Judged>,
}

pub fn run(registry: &Registry, example: &Example) -> Tried {
    let Example { method, host, target, service, .. } = example;
    let line = RequestLine { method, host, target, service: service.as_deref(), ..RequestLine::default() };
    let plain = |verdict, operation, why: &str| Tried {
        verdict,
        operation,
        why: why.into(),
        rule: None,
        conditions: Vec::new(),
    };
    let resolved = match registry.resolve(&line) {
        Ok(resolved) if resolved.requirement().is_some() => resolved,
        Ok(public) => return plain(Expected::Allowed, Some(public.route.operation.clone()), "the route is public"),
        Err(unrouted) => return plain(Expected::Refused, None, Refusal::for_unrouted(unrouted).1),
    };
    let body = SupposedBody {
        bytes: SupposedBody::of(example.tool.as_deref(), example.args.as_deref()),
        source: example.source_ip,
        ..SupposedBody::default()
    };
    let call = body.call(&resolved.route, &line);
    let mut request = Request::new(resolved, &line, call);
    request.supposed = Some(Arc::new(Supposition { claims: example.claims.clone(), now: example.now }));

    let asked = request.resolved.route.permissions().flat_map(|it| it.conditions.questions());
    let used = asked.filter(|it| example.used.contains(&it.permission)).cloned().collect();
    request.assumptions = Some(Arc::new(Assumptions::given(Lately { used, unknown: Vec::new() })));

    let grant = |role| Grant { group: None, version: 1, state: GrantState::Active, role, expires_at: None };
    let facts = facts(Timestamp::UNIX_EPOCH, Some(ProjectState::Active), example.role.map(grant).into_iter().collect());
    let actor = Actor { subject: example.subject.clone(), authentication_id: "".into() };
    let decision = request.decide(&Identity::new(actor, CredentialKind::ApiKey), &facts);
    let can_be_held = request.intent().is_some_and(|intent| matches!(intent.held, Some(Ok(_))));
    // A test has the limit to itself.
    let past_limit = request.charge(&decision).filter(|charge| charge.too_large_for().is_some());
    let verdict = match decision.allows() {
        _ if past_limit.is_some() => Expected::Refused,
        true => Expected::Allowed,
        false if decision.awaits_approval() && can_be_held => Expected::Held,
        false => Expected::Refused,
    };
    Tried {
        verdict,
        operation: Some(request.operation().clone()),
        why: past_limit.as_ref().map_or(decision.reason(), |_| Reason::LimitReached).to_string(),
        rule: past_limit.map(|it| it.cap.rule.clone()).or_else(|| decision.unmet().map(|it| it.condition.name.clone())),
        conditions: decision.conditions().to_vec(),
    }
}

/// A line for each test that fails, placed as a mistake is.
pub fn failures(registry: &Registry) -> Vec<String> {
    let failure = |example: &Example| {
        let (tried, Example { file, line, column, expected, rule, .. }) = (run(registry, example), example);
        // A misspelt path is refused too, and would pass the test for the wrong reason.
        let is_met = tried.verdict == *expected && tried.operation.is_some() && (rule.is_none() || *rule == tried.rule);
        let by = rule.as_ref().map(|rule| format!(" by {rule}")).unwrap_or_default();
        let (file, name) = (file.display(), quoted(&example.name));
        (!is_met)
            .then(|| safe(&format!("{file}:{line}:{column}: the test {name} expects {expected}{by}, but got {tried}")))
    };
    registry.examples().iter().filter_map(failure).collect()
}

impl Tried {
    pub fn differs_from(&self, other: &Self) -> bool {
        let verdicts = |tried: &Self| Vec::from_iter(tried.conditions.iter().map(|it| it.verdict.word()));
        self.verdict != other.verdict || verdicts(self) != verdicts(other)
    }
}

impl fmt::Display for Tried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.operation.is_none() {
            return write!(f, "no route ({})", self.why);
        }
        write!(f, "{} ({}", self.verdict, self.why)?;
        self.conditions.iter().try_for_each(|it| write!(f, "; {}", it.report()))?;
        f.write_str(")")
    }
}
