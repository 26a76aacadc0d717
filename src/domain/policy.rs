//! May this caller do this? A pure function that says why, by which grant, and until when.

use jiff::Timestamp;

use super::access::{CredentialKind, Permission};
use super::audit::Versions;
use super::facts::{Facts, ProjectState};
use super::grant::{Grant, GrantState};
use super::identifier::ProjectId;
use super::identity::Identity;
use super::reason::{Outcome, Reason};
use super::requirement::{Needs, Requirement};
use super::subject::SubjectType;

/// What a request asks to do.
#[derive(Debug, Clone, Copy)]
pub struct Action<'a> {
    pub requirement: &'a Requirement,
    pub project: Option<&'a ProjectId>,
    /// Why not even a caller who meets the requirement may pass.
    pub barred: Option<Reason>,
}

/// The fields are private, so that only [`decide`] can make one that allows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decision {
    reason: Reason,
    grant: Option<Grant>,
    versions: Versions,
    until: Option<Timestamp>,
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
        Self { reason, until: self.until.into_iter().chain(other.until).min(), ..self }
    }

    fn without_grant(reason: Reason) -> Self {
        Self { reason, grant: None, versions: Versions::default(), until: None }
    }
}

/// Decides as of the moment at which the facts were read.
pub fn decide(caller: &Identity, action: Action<'_>, facts: &Facts) -> Decision {
    let Requirement { subjects, ways, .. } = action.requirement;
    let is_taken = subjects.include(caller.actor.subject.kind());
    let mut decision = Decision::without_grant(Reason::CredentialKindRefused);
    for way in ways.iter().filter(|way| is_taken && way.credentials.contains(&caller.credential)) {
        decision = match &way.needs {
            Needs::Permission(permission) => by_role(caller, permission, action.project, facts),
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
        (permission.is_given_to(grant.role), grant.role, end, grant.group.is_none())
    });

    let (writes, kind) = (!permission.read_only, caller.kind());
    let is_held = permission.approval.is_some_and(|rule| rule.holds(kind));
    let reason = match highest.map(|grant| permission.is_given_to(grant.role)) {
        None if callers().any(|grant| grant.state == GrantState::Active) => Reason::GrantExpired,
        None => Reason::SubjectUnbound,
        Some(_) if writes && project.state == ProjectState::Archived => Reason::ProjectArchived,
        Some(false) => Reason::PermissionMissing,
        Some(true) if kind == SubjectType::Agent && (writes || is_held) => Reason::AgentActionRequiresApproval,
        Some(true) if is_held => Reason::ActionRequiresApproval,
        Some(true) => Reason::RoleGrant,
    };
    let binding = highest.or_else(|| grants.iter().find(|grant| grant.group.is_none()));
    let versions = Versions { project: Some(project.version), binding: binding.map(|grant| grant.version) };
    Decision { reason, grant: highest.cloned(), versions, until: None }
}
