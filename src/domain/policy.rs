//! May this caller use this route? A pure function that always says why.

use super::access::{ConsoleLevel, ConsoleStanding, CredentialKind, Permission, Requirement, Role};
use super::audit::Fence;
use super::facts::{Facts, GrantState, ProjectState};
use super::reason::Reason;
use super::subject::SubjectType;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Decision {
    pub reason: Reason,
    /// The caller's role, where the project's policy decided and found one.
    pub role: Option<Role>,
    pub fence: Fence,
}

impl From<Reason> for Decision {
    fn from(reason: Reason) -> Self {
        Self { reason, role: None, fence: Fence::default() }
    }
}

pub fn decide(requirement: &Requirement, credential: CredentialKind, subject: SubjectType, facts: &Facts) -> Decision {
    match (requirement, credential) {
        (Requirement::Project(permission), CredentialKind::ApiKey | CredentialKind::Oidc(_))
        | (Requirement::Console { keys_pass_by: Some(permission), .. }, CredentialKind::ApiKey) => {
            by_role(permission, subject, facts)
        }
        (Requirement::Project(_), _) => Reason::CredentialKindRefused.into(),
        (Requirement::Console { level, .. }, _) => for_console(*level, credential).into(),
    }
}

fn for_console(level: ConsoleLevel, credential: CredentialKind) -> Reason {
    match (credential, level) {
        (CredentialKind::StaticToken, ConsoleLevel::Read) => Reason::StaticToken,
        (CredentialKind::PolicyWriteToken, ConsoleLevel::Write) => Reason::PolicyWriteToken,
        (CredentialKind::Oidc(standing), _) => match (standing, level) {
            (ConsoleStanding::Writer, _) | (ConsoleStanding::Reader, ConsoleLevel::Read) => Reason::ConsoleGroup,
            (ConsoleStanding::Reader, ConsoleLevel::Write) => Reason::WriteGroupRequired,
            (ConsoleStanding::NotInGroups, _) => Reason::GroupNotAllowed,
            (ConsoleStanding::GroupsClaimMissing, _) => Reason::GroupsClaimMissing,
            (ConsoleStanding::GroupsOverage, _) => Reason::GroupsOverage,
        },
        _ => Reason::CredentialKindRefused,
    }
}

fn by_role(permission: &Permission, subject: SubjectType, facts: &Facts) -> Decision {
    let (Ok(project), Ok(binding)) = (facts.project, facts.binding) else {
        return Reason::PolicyCorrupt.into();
    };
    let Some(project) = project else {
        return Reason::ProjectNotFound.into();
    };
    let role = binding.filter(|binding| binding.state == GrantState::Active).map(|binding| binding.role);
    let writes = !permission.read_only;
    let reason = match role {
        None => Reason::SubjectUnbound,
        Some(_) if writes && project.state == ProjectState::Archived => Reason::ProjectArchived,
        Some(role) if role < permission.lowest_role => Reason::PermissionMissing,
        Some(_) if writes && subject == SubjectType::Agent => Reason::AgentActionRequiresApproval,
        Some(_) => Reason::RoleGrant,
    };
    let fence =
        Fence { project_version: Some(project.version), binding_version: binding.map(|binding| binding.version) };
    Decision { reason, role, fence }
}
