//! One request, taken through the gate's own registry, authenticator and policy. It stops short of the audit row.

mod body;
mod findings;
mod remedy;
mod route;
mod supposed;

use serde::Serialize;

pub use self::body::SupposedBody;
use self::findings::Findings;
pub use self::supposed::Supposed;
use super::{Fix, all_issuers};
use crate::config::serve::ServeSettings;
use crate::domain::access::{Requirement, Role};
use crate::domain::carrier::Carriers;
use crate::domain::facts::Facts;
use crate::domain::group::GroupId;
use crate::domain::identifier::{OperationId, ProjectId};
use crate::domain::identity::Identity;
use crate::domain::issuer::Issuer;
use crate::domain::policy::{self, Action, Decision};
use crate::domain::reason::{Outcome, Reason};
use crate::domain::secret::Secret;
use crate::gate::{self, Refusal};
use crate::mcp::resource::Resource;
use crate::registry::{Registry, RequestLine};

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
    let Some(Action { requirement, project }) = gate::action(&resolved) else {
        return Ok(told.conclude(None, None));
    };
    told.project = resolved.project.clone();

    let (route, intent) = (&resolved.route, body.intent(&resolved.route, request));
    let (requirement, barred) = intent.as_ref().map_or((requirement, None), |it| (&it.requirement, it.barred));
    if let Some(intent) = &intent {
        told.steps.extend(body::message_step(route, intent));
        told.operation = Some(intent.operation.clone());
    }

    let issuers = all_issuers(settings.credentials.oidc.as_ref(), Some(registry));
    let case = Case {
        requirement,
        project,
        issuers: &issuers,
        carriers: &route.credentials,
        barred,
        resource: route.mcp_resource(),
    };
    let asker = asker()?;
    let findings = Findings::gather(settings, registry, &case, &asker).await?;
    let reason = findings.reason;
    told.steps.extend(findings.steps(&case));
    told.step("Reason", format!("{reason}: {}", reason.meaning()));
    (told.reason, told.outcome) = (Some(reason), Some(reason.outcome()));
    told.subject = findings.subject.as_ref().map(ToString::to_string);
    told.role = findings.grant().map(|grant| grant.role);
    told.group = findings.grant().and_then(|grant| grant.group.clone());
    let (of_approval, fix) = intent.as_ref().and_then(|intent| body::approval_step(intent, reason)).unzip();
    told.steps.extend(of_approval);
    Ok(told.conclude(Refusal::for_reason(reason), fix.flatten().or_else(|| remedy::for_verdict(&case, &findings))))
}

/// What a caller is checked against.
struct Case<'a> {
    requirement: &'a Requirement,
    project: Option<&'a ProjectId>,
    issuers: &'a [Issuer],
    carriers: &'a Carriers,
    /// Why the request's message is refused to everyone.
    barred: Option<Reason>,
    resource: Option<&'a Resource>,
}

impl Case<'_> {
    fn decide(&self, caller: &Identity, facts: &Facts) -> Decision {
        let action = Action { requirement: self.requirement, project: self.project };
        policy::decide(caller, action, facts).barred_by(self.barred)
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
