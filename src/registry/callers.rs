//! Who may call a route, as `routes list` and `routes diff` say it.

use super::{ProjectSource, Route};
use crate::domain::access::{Permission, Role};
use crate::domain::approval::ApprovalRule;
use crate::domain::requirement::Access;
use crate::rules::Kind;

impl Route {
    /// Who passes `access` on this route, in words. It is the route's own, or that of one of its MCP calls.
    pub fn callers(&self, access: &Access) -> String {
        let by_role = |permission: &Permission| {
            let project = match &self.project {
                Some(ProjectSource::Fixed(project)) => project.to_string(),
                Some(ProjectSource::Parameter(name)) => format!("{{{name}}}"),
                None => String::new(),
            };
            let or_higher = if permission.lowest_role == Role::Owner { "" } else { " or higher" };
            let agents = match permission.approval {
                Some(ApprovalRule::Everyone) => ", with an approval",
                Some(ApprovalRule::Agents) => ", agents with an approval",
                Some(ApprovalRule::Never) => ", agents too",
                None if permission.read_only => "",
                None => ", but no agent",
            };
            let (lowest, custom) = (permission.lowest_role, permission.or_custom_roles());
            let wait = permission.approval_wait.map(|wait| format!(", waiting {wait:?} for it")).unwrap_or_default();
            let has = |kind| permission.conditions.of(kind).next().is_some();
            let waived = if has(Kind::ApprovalUnless) { " unless a rule waives it" } else { "" };
            let required = if has(Kind::Require) { ", if the request meets its rules" } else { "" };
            let limit = permission.describe_limit().map(|limit| format!(", each up to {limit}")).unwrap_or_default();
            format!(
                "{lowest}{or_higher}{custom} in {project}{agents}{waived}{wait}{required}{limit} ({})",
                permission.name
            )
        };
        match access {
            Access::Public => "anyone".to_owned(),
            Access::Protected(requirement) => requirement.describe(by_role),
        }
    }
}
