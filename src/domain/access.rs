//! Roles, permissions and kinds of credential: what a requirement is made of.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::approval::ApprovalRule;
use super::identifier::PermissionName;
use super::issuer::CONSOLE_ISSUER_NAME;
use super::limit::Cap;
pub use super::role::Role;
use super::subject::{Subject, SubjectType};
use super::watched::Watching;
use crate::rules::{Conditions, Expression, Kind};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Permission {
    pub name: PermissionName,
    /// A built-in role.
    pub lowest_role: Role,
    /// The custom roles that have it too.
    pub also: BTreeSet<Role>,
    /// Read-only permissions survive archiving.
    pub read_only: bool,
    /// Without an approval rule, an agent can use this permission only if it is read-only.
    pub approval: Option<ApprovalRule>,
    pub conditions: Conditions,
    /// How long a held request is kept open for its approval.
    pub approval_wait: Option<Duration>,
    pub limit: Option<Arc<Cap>>,
    pub watching: Watching,
}

impl Permission {
    /// One that says nothing but its role.
    pub fn plain(name: PermissionName, lowest_role: Role, read_only: bool) -> Self {
        Self {
            name,
            lowest_role,
            also: BTreeSet::new(),
            read_only,
            approval: None,
            approval_wait: None,
            conditions: Conditions::default(),
            limit: None,
            watching: Watching::default(),
        }
    }

    pub fn asks_for_approval(&self) -> bool {
        self.approval.is_some_and(|rule| rule != ApprovalRule::Never)
    }

    /// What its limit adds up.
    pub fn amount(&self) -> Option<&Expression> {
        self.conditions.of(Kind::Amount).next().map(|it| &it.expression)
    }

    /// Such as `5/h`, or ``2000/d of `args.amount` ``.
    pub fn describe_limit(&self) -> Option<String> {
        let of = self.amount().map(|amount| format!(" of `{amount}`")).unwrap_or_default();
        Some(format!("{}{of}", self.limit.as_ref()?.rates))
    }

    pub fn is_open_to_agents(&self) -> bool {
        self.read_only || self.approval.is_some()
    }

    pub fn is_given_to(&self, role: Role) -> bool {
        role >= self.lowest_role || self.also.contains(&role)
    }

    /// Whether everything that this lets through, `other` would let through as well.
    pub fn asks_as_much_as(&self, other: &Self) -> bool {
        let Self {
            name,
            lowest_role,
            also,
            read_only,
            approval: _,
            approval_wait: _,
            conditions,
            limit: _,
            watching: _,
        } = self;
        // From passing freely, through waiting for an approval, to being refused.
        let hurdle = |it: &Self, kind: SubjectType, may_be_waived: bool| match it.approval {
            Some(rule) => u8::from(rule.holds(kind) && !may_be_waived),
            None => 2 * u8::from(kind == SubjectType::Agent && !it.is_open_to_agents()),
        };
        let may_be_waived = conditions.of(Kind::ApprovalUnless).next().is_some();
        let kinds = [SubjectType::User, SubjectType::Agent, SubjectType::McpClient];
        *name == other.name
            || (*lowest_role >= other.lowest_role
                && also.is_subset(&other.also)
                && (other.read_only || !read_only)
                && other.conditions.of(Kind::Require).next().is_none()
                && other.limit.is_none()
                && other.watching.get().is_none()
                && kinds.into_iter().all(|kind| hurdle(self, kind, may_be_waived) >= hurdle(other, kind, false)))
    }

    /// Such as `, or billing, or support`, to follow the lowest role.
    pub fn or_custom_roles(&self) -> String {
        self.also.iter().map(|role| format!(", or {role}")).collect()
    }
}

/// The kind of credential that a caller showed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum CredentialKind {
    ApiKey,
    /// A token of the single sign-on issuer.
    SignOn,
    /// A token of an issuer that the registry lists. It was made for some API or MCP server.
    Token,
    /// A token of an issuer with `applies_access`. It is for its project's access file, and opens nothing else.
    Job,
    /// A workload that the proxy knows by mutual TLS.
    Peer,
    StaticToken,
    PolicyWriteToken,
}

impl CredentialKind {
    pub const ALL: &[Self] =
        &[Self::ApiKey, Self::SignOn, Self::Token, Self::Job, Self::Peer, Self::StaticToken, Self::PolicyWriteToken];

    /// Tokens name their subjects `ISSUER:ID`.
    pub fn of_token_for(subject: &Subject) -> Self {
        if subject.id().split(':').next() == Some(CONSOLE_ISSUER_NAME) { Self::SignOn } else { Self::Token }
    }

    pub fn is_token(self) -> bool {
        matches!(self, Self::SignOn | Self::Token | Self::Job)
    }
}
