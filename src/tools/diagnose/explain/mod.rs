//! One request, taken through the gate's own evaluation. It stops short of the audit row.

mod body;
mod findings;
mod remedy;
mod route;
mod supposed;

use std::sync::Arc;

use serde::Serialize;

pub use self::body::SupposedBody;
use self::findings::Findings;
pub use self::supposed::Supposed;
use super::{Fix, all_issuers};
use crate::config::serve::ServeSettings;
use crate::domain::access::Role;
use crate::domain::bearer;
use crate::domain::carrier::Offered;
use crate::domain::group::GroupId;
use crate::domain::identifier::{OperationId, ProjectId};
use crate::domain::issuer::Issuer;
use crate::domain::reason::{Outcome, Reason};
use crate::domain::requirement::Requirement;
use crate::domain::secret::Secret;
use crate::gate::{self, Refusal, Request, Supposition};
use crate::registry::{Registry, RequestLine};
use crate::rules::{Judged, Report};

pub enum Asker {
    /// Whoever sends this bearer, or none.
    Bearer(Option<Secret>),
    Supposed(Supposed),
}

#[derive(Default, Serialize)]
pub struct Explanation {
    /// The verdict, enforced or not.
    pub allowed: bool,
    /// False in shadow mode.
    pub enforced: bool,
    status: Option<u16>,
    error: Option<&'static str>,
    outcome: Option<Outcome>,
    reason: Option<Reason>,
    operation: Option<OperationId>,
    project: Option<ProjectId>,
    subject: Option<String>,
    role: Option<Role>,
    /// The group whose grant gives that role.
    group: Option<GroupId>,
    /// The condition that refuses or holds the request.
    rule: Option<String>,
    conditions: Vec<Report>,
    pub steps: Vec<Step>,
    /// What would turn the verdict round.
    pub change: Option<Fix>,
}

#[derive(Serialize)]
pub struct Step {
    pub name: &'static str,
    pub found: String,
}

/// `asker` is called only for a route that needs a credential. An error means that there is no telling.
pub async fn explain(
    settings: &ServeSettings,
    registry: &Registry,
    request: &RequestLine<'_>,
    body: SupposedBody,
    asker: impl FnOnce() -> anyhow::Result<Asker>,
) -> anyhow::Result<Explanation> {
    let found = registry.resolve(request);
    let enforced = gate::is_enforced(settings.gate.mode, registry.route_for(request).as_deref());
    let mut told = Explanation { enforced, ..Explanation::default() };
    if let Some(service) = route::service(registry, request) {
        told.step("Service", service);
    }
    let resolved = match found {
        Ok(resolved) => resolved,
        Err(unrouted) => {
            let (refusal, why) = Refusal::for_unrouted(unrouted);
            told.step("Route", format!("none: {why}"));
            return Ok(told.conclude(Some(refusal), Some(route::fix(registry, request, unrouted))));
        }
    };
    told.step("Route", route::describe(&resolved.route));
    told.step("Needs", route::needs(&resolved));
    told.operation = Some(resolved.route.operation.clone());
    if resolved.requirement().is_none() {
        return Ok(told.conclude(None, None));
    }
    told.project = resolved.project.clone();

    let claims = body.claims.clone();
    let (call, asker) = (body.call(&resolved.route, request), asker()?);
    let mut request = Request::new(resolved, request, call);
    request.assumptions = Some(gate::Assumptions::given(Default::default()).into());
    request.offered = match &asker {
        Asker::Bearer(Some(bearer)) if bearer::is_presentable(bearer.expose()) => Offered::Token(bearer.clone()),
        Asker::Bearer(Some(_)) => Offered::Unreadable,
        _ => Offered::Nothing,
    };
    request.supposed = matches!(asker, Asker::Supposed(_)).then(|| Arc::new(Supposition { claims, now: None }));
    let intent = request.read_intent();
    told.steps.extend(intent.and_then(|intent| body::message_step(&request.resolved.route, intent)));
    told.operation = Some(request.operation().clone());

    let issuers = all_issuers(settings.credentials.oidc.as_ref(), Some(registry));
    let (requirement, project) = (request.requirement(), request.resolved.project.as_ref());
    let case = Case { request: &request, requirement, project, issuers: &issuers };
    let findings = Findings::gather(settings, registry, &case, &asker).await?;
    let reason = findings.reason;
    told.steps.extend(findings.steps(&case));
    if let Some(decision) = &findings.decision {
        told.conditions = decision.conditions().iter().map(Judged::report).collect();
        told.steps.extend(told.conditions.iter().map(|it| Step { name: "Condition", found: it.to_string() }));
        told.steps.extend(decision.unmet().map(|it| Step { name: "Caller is told", found: it.in_words() }));
        told.rule = decision.unmet().map(|it| it.condition.name.clone());
    }
    told.step("Reason", format!("{reason}: {}", reason.meaning()));
    (told.reason, told.outcome) = (Some(reason), Some(reason.outcome()));
    told.subject = findings.subject.as_ref().map(ToString::to_string);
    told.role = findings.grant().map(|grant| grant.role);
    told.group = findings.grant().and_then(|grant| grant.group.clone());
    let (of_approval, fix) = intent.and_then(|intent| body::approval_step(intent, reason)).unzip();
    told.steps.extend(of_approval);
    Ok(told.conclude(Refusal::for_reason(reason), fix.flatten().or_else(|| remedy::for_verdict(&case, &findings))))
}

/// What a caller is checked against.
struct Case<'a> {
    requirement: &'a Requirement,
    project: Option<&'a ProjectId>,
    issuers: &'a [Issuer],
    request: &'a Request,
}

impl Case<'_> {
    fn is_for_console(&self) -> bool {
        self.requirement.is_for_console()
    }
}

impl Explanation {
    fn step(&mut self, name: &'static str, found: String) {
        self.steps.push(Step { name, found });
    }

    fn conclude(mut self, refusal: Option<Refusal>, change: Option<Fix>) -> Self {
        let answer = refusal.map(Refusal::on_the_wire);
        let verdict = answer.map_or_else(|| "allowed".to_owned(), |(status, error)| format!("{status} {error}"));
        self.step("Verdict", verdict);
        if !self.enforced {
            self.step("Mode", "SHADOW MODE IS ON: the request passes whatever the verdict".to_owned());
        }
        let (status, error) = answer.unzip();
        Self { allowed: refusal.is_none(), status, error, change, ..self }
    }
}
