//! May this caller do this? A pure function that says why, by which grant, and until when.

use std::cell::LazyCell;

use jiff::Timestamp;

use super::access::{CredentialKind, Permission, Role};
use super::audit::Versions;
use super::ceiling;
use super::facts::{Facts, ProjectState};
use super::grant::{Grant, GrantState};
use super::identifier::ProjectId;
use super::identity::Identity;
use super::limit::Charge;
use super::reason::{Outcome, Reason};
use super::requirement::{Needs, Requirement};
use super::subject::SubjectType;
use crate::rules::{Judged, Kind, Shown, Variable, Variables, Verdict};

/// What a request asks to do.
#[derive(Debug, Clone, Copy)]
pub struct Action<'a> {
    pub requirement: &'a Requirement,
    pub project: Option<&'a ProjectId>,
    /// Why not even a caller who meets the requirement may pass.
    pub barred: Option<Reason>,
    pub seen: Seen<'a>,
}

/// What a permission's conditions are judged by.
#[derive(Debug, Clone, Copy)]
pub enum Seen<'a> {
    Request(&'a Shown<'a>),
    /// No request, to ask who could pass at all. Each `require` is taken to hold, and `approval_unless` as given.
    Supposed {
        is_waived: bool,
    },
}

impl Seen<'_> {
    pub const AT_BEST: Self = Self::Supposed { is_waived: true };
}

/// The fields are private, so that only [`decide`] can make one that allows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decision {
    reason: Reason,
    grant: Option<Grant>,
    granted_role: Option<Role>,
    /// See [`ceiling::Lowered`].
    unranked: Vec<Role>,
    versions: Versions,
    until: Option<Timestamp>,
    conditions: Vec<Judged>,
    charge: Option<Charge>,
}

impl Decision {
    pub fn reason(&self) -> Reason {
        self.reason
    }

    pub fn allows(&self) -> bool {
        self.reason.outcome() == Outcome::Allowed
    }

    /// Only an approval is missing.
    pub fn awaits_approval(&self) -> bool {
        self.reason.outcome() == Outcome::ApprovalRequired
    }

    /// The highest of the caller's grants that has the permission, or else of them all. Only where a role decided.
    pub fn grant(&self) -> Option<&Grant> {
        self.grant.as_ref()
    }

    /// The role of that grant as it was given, which a key's cap or an agent's person may have lowered.
    pub fn granted_role(&self) -> Option<Role> {
        self.granted_role
    }

    pub fn versions(&self) -> Versions {
        self.versions
    }

    /// When the key or the grant ends, by the database's clock. The commit confirms that neither has.
    pub fn until(&self) -> Option<Timestamp> {
        self.until
    }

    /// This decision, for a caller who must also pass `other`, and with no approval.
    pub fn provided(self, other: &Self) -> Self {
        let reason = match other.reason.outcome() {
            _ if !self.allows() && !self.awaits_approval() => self.reason,
            Outcome::Allowed => self.reason,
            Outcome::ApprovalRequired => Reason::PermissionMissing,
            _ => other.reason,
        };
        let conditions = if reason == self.reason { self.conditions } else { other.conditions.clone() };
        Self { reason, until: self.until.into_iter().chain(other.until).min(), conditions, ..self }
    }

    /// What each condition came to. None is judged for a caller whose role is not enough.
    pub fn conditions(&self) -> &[Judged] {
        &self.conditions
    }

    /// What an admission would take of its permission's limit. The commit settles that.
    pub fn charge(&self) -> Option<&Charge> {
        self.charge.as_ref()
    }

    /// The condition that refused or held the request.
    pub fn unmet(&self) -> Option<&Judged> {
        let mut unmet = self.conditions.iter().filter(|it| it.verdict != Verdict::True);
        match self.reason {
            Reason::ConditionNotMet | Reason::RequestAmbiguous => unmet.find(|it| it.refuses()),
            _ => unmet.next().filter(|_| self.awaits_approval()),
        }
    }

    /// This decision, unless the commit has found a `reason` to hold or refuse what it would let pass.
    pub fn unless(self, reason: Option<Reason>) -> Self {
        let could_pass = self.allows() || self.awaits_approval();
        let reason = reason.filter(|it| could_pass && it.outcome() != Outcome::Allowed).unwrap_or(self.reason);
        Self { reason, ..self }
    }

    fn without_grant(reason: Reason) -> Self {
        Self {
            reason,
            grant: None,
            granted_role: None,
            unranked: Vec::new(),
            versions: Versions::default(),
            until: None,
            conditions: Vec::new(),
            charge: None,
        }
    }
}

/// Decides as of the moment at which the facts were read.
pub fn decide(caller: &Identity, action: Action<'_>, facts: &Facts) -> Decision {
    let Requirement { subjects, ways, .. } = action.requirement;
    let is_taken = subjects.include(caller.actor.subject.kind());
    let mut decision = Decision::without_grant(Reason::CredentialKindRefused);
    for way in ways.iter().filter(|way| is_taken && way.credentials.contains(&caller.credential)) {
        decision = match &way.needs {
            Needs::Permission(permission) => {
                by_conditions(by_role(caller, permission, action.project, facts), caller, permission, action)
            }
            Needs::Group(circle) => Decision::without_grant(circle.judge(caller)),
            Needs::Nothing => Decision::without_grant(match caller.credential {
                CredentialKind::StaticToken => Reason::StaticToken,
                CredentialKind::PolicyWriteToken => Reason::PolicyWriteToken,
                _ => Reason::SignedIn,
            }),
        };
        if decision.allows() {
            break;
        }
    }
    let could_pass = decision.allows() || decision.awaits_approval();
    let barred = action.barred.filter(|reason| could_pass && reason.outcome() == Outcome::Denied);
    let grant_expires_at = decision.grant.as_ref().and_then(|grant| grant.expires_at);
    let until = caller.key_expires_at.into_iter().chain(grant_expires_at).min();
    Decision { reason: barred.unwrap_or(decision.reason), until, ..decision }
}

fn by_role(caller: &Identity, permission: &Permission, project_id: Option<&ProjectId>, facts: &Facts) -> Decision {
    if caller.key_project.is_some() && caller.key_project.as_ref() != project_id {
        return Decision::without_grant(Reason::KeyOutsideProject);
    }
    let (Ok(project), Ok(grants)) = (facts.project, &facts.grants) else {
        return Decision::without_grant(Reason::PolicyCorrupt);
    };
    let Some(project) = project else {
        return Decision::without_grant(Reason::ProjectNotFound);
    };
    // The groups are matched again, so that facts read for one token lend nothing to another.
    let callers = || grants.iter().filter(|grant| grant.group.as_ref().is_none_or(|id| caller.groups.contains(id)));
    let highest = callers().filter(|grant| grant.holds_at(facts.read_at)).max_by_key(|grant| {
        let end = grant.expires_at.unwrap_or(Timestamp::MAX);
        let is_cap = grant.role.is_custom() && caller.key_bounds.role == Some(grant.role);
        (permission.is_given_to(grant.role), is_cap, grant.role, end, grant.group.is_none())
    });

    let (writes, kind) = (!permission.read_only, caller.kind());
    let is_held = permission.approval.is_some_and(|rule| rule.holds(kind));
    let left = highest.map(|grant| match permission.is_given_to(grant.role) {
        true => ceiling::lower(grant, permission, caller, facts),
        false => Err(Reason::PermissionMissing),
    });
    let reason = match &left {
        None if callers().any(|grant| grant.state == GrantState::Active) => Reason::GrantExpired,
        None => Reason::SubjectUnbound,
        Some(_) if writes && project.state == ProjectState::Archived => Reason::ProjectArchived,
        Some(Err(reason)) => *reason,
        Some(Ok(_)) if kind == SubjectType::Agent && (is_held || !permission.is_open_to_agents()) => {
            Reason::AgentActionRequiresApproval
        }
        Some(Ok(_)) if is_held => Reason::ActionRequiresApproval,
        Some(Ok(_)) => Reason::RoleGrant,
    };
    let binding = highest.or_else(|| grants.iter().find(|grant| grant.group.is_none()));
    let versions = Versions { project: Some(project.version), binding: binding.map(|grant| grant.version) };
    let (grant, unranked) = left.and_then(Result::ok).map(|it| (it.grant, it.unranked)).unzip();
    Decision {
        reason,
        grant: grant.or_else(|| highest.cloned()),
        granted_role: highest.map(|grant| grant.role),
        unranked: unranked.unwrap_or_default(),
        versions,
        until: None,
        conditions: Vec::new(),
        charge: None,
    }
}

/// Narrows what the role allows. `approval_unless` can lift only the hold that the permission itself asks for.
fn by_conditions(mut decision: Decision, caller: &Identity, permission: &Permission, action: Action<'_>) -> Decision {
    let conditions = &permission.conditions;
    let is_held = decision.awaits_approval() && permission.asks_for_approval();
    if (conditions.is_empty() && permission.limit.is_none())
        || action.barred.is_some()
        || !(decision.allows() || is_held)
    {
        return decision;
    }
    let mut amount = 1.0;
    let is_waived = match action.seen {
        Seen::Supposed { is_waived } => is_waived,
        Seen::Request(shown) => {
            let subject = caller.actor.subject.to_string();
            let project = action.project.map_or("", ProjectId::as_str);
            let Some(told) = decision.grant.as_ref().map(|grant| [grant.role]) else {
                return Decision::without_grant(Reason::PolicyCorrupt);
            };
            let is_unranked = !decision.unranked.is_empty() && conditions.reads(Variable::Role);
            let roles = if is_unranked { decision.unranked.as_slice() } else { told.as_slice() };
            let apply = conditions.all().iter().filter(|it| is_held || it.kind != Kind::ApprovalUnless);
            let mut judged: Vec<_> = apply.map(|it| Judged { condition: it.clone(), verdict: Verdict::True }).collect();
            let mut largest: Option<f64> = None;
            for role in roles {
                let variables = Variables { shown, subject: &subject, role: role.as_str(), project };
                let evaluation = LazyCell::new(|| conditions.evaluation(variables));
                for Judged { condition, verdict } in judged.iter_mut().filter(|it| it.verdict == Verdict::True) {
                    *verdict = match condition.kind {
                        Kind::Amount => {
                            let found = evaluation.amount(&condition.expression);
                            largest = largest.into_iter().chain(found.clone()).reduce(f64::max);
                            found.err().unwrap_or(Verdict::True)
                        }
                        Kind::Require | Kind::ApprovalUnless => evaluation.verdict(&condition.expression),
                    };
                }
            }
            (amount, decision.conditions) = (largest.unwrap_or(amount), judged);
            decision.conditions.iter().all(|it| it.verdict == Verdict::True)
        }
    };
    decision.reason = match decision.conditions.iter().find(|it| it.refuses()) {
        Some(Judged { verdict: Verdict::Ambiguous(_), .. }) => Reason::RequestAmbiguous,
        Some(_) => Reason::ConditionNotMet,
        None if is_held && is_waived && conditions.of(Kind::ApprovalUnless).next().is_some() => Reason::RoleGrant,
        None => decision.reason,
    };
    let could_pass = decision.allows() || decision.awaits_approval();
    decision.charge = permission.limit.clone().filter(|_| could_pass).map(|cap| Charge { cap, amount });
    decision
}
