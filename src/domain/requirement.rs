//! What a route demands of its caller.
//!
//! A requirement is a list of ways in. Each takes some kinds of credential, and needs one thing more:
//! a permission, a group, or nothing. A project's routes, the console and the portal differ only in their lists.

use super::access::{CredentialKind, Permission};
use super::approval::ApprovalRule;
use super::circle::Circle;
use super::subject::SubjectType;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Access {
    Public,
    Protected(Requirement),
}

impl Access {
    pub fn is_for_console(&self) -> bool {
        matches!(self, Self::Protected(requirement) if requirement.is_for_console())
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Requirement {
    /// The route's `access`, as a registry and `routes list` spell it. A plain permission has none.
    pub word: Option<&'static str>,
    pub subjects: Subjects,
    /// A caller passes by the first that lets it. Otherwise the last that takes its credential says why not.
    pub ways: Vec<Way>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Way {
    pub credentials: &'static [CredentialKind],
    pub needs: Needs,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Needs {
    /// A role that has it, in the route's project.
    Permission(Permission),
    Group(Circle),
    Nothing,
}

/// The types of subject that may pass at all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subjects {
    Any,
    NoAgent,
    OnlyUsers,
}

impl Subjects {
    pub fn include(self, kind: SubjectType) -> bool {
        match self {
            Self::Any => true,
            Self::NoAgent => !kind.is_agent(),
            Self::OnlyUsers => kind == SubjectType::User,
        }
    }
}

impl Requirement {
    pub const NOBODY: &Self = &Self { word: None, subjects: Subjects::Any, ways: Vec::new() };

    pub fn of_permission(permission: Permission) -> Self {
        use CredentialKind::{ApiKey, Peer, SignOn, Token};
        let way = Way { credentials: &[ApiKey, SignOn, Token, Peer], needs: Needs::Permission(permission) };
        Self { word: None, subjects: Subjects::Any, ways: vec![way] }
    }

    pub fn of_console(writes: bool, keys_pass_by: Option<Permission>) -> Self {
        use CredentialKind::{ApiKey, Peer, PolicyWriteToken, SignOn, StaticToken, Token};
        let (word, shared, circle): (_, &[_], _) = match writes {
            false => ("console", &[StaticToken], Circle::ConsoleUsers),
            true => ("console_write", &[PolicyWriteToken], Circle::ConsoleWriters),
        };
        let mut ways = vec![
            Way { credentials: shared, needs: Needs::Nothing },
            Way { credentials: &[SignOn, Token], needs: Needs::Group(circle) },
        ];
        ways.extend(keys_pass_by.map(|it| Way { credentials: &[ApiKey, Peer], needs: Needs::Permission(it) }));
        Self { word: Some(word), subjects: Subjects::Any, ways }
    }

    pub fn permission(&self) -> Option<&Permission> {
        self.ways.iter().find_map(|way| if let Needs::Permission(it) = &way.needs { Some(it) } else { None })
    }

    /// The permission, where that is the only way in.
    pub fn only_permission(&self) -> Option<&Permission> {
        self.permission().filter(|_| self.ways.len() == 1)
    }

    pub fn circle(&self) -> Option<&Circle> {
        self.ways.iter().find_map(|way| if let Needs::Group(it) = &way.needs { Some(it) } else { None })
    }

    /// `None` where nobody's request is ever held.
    pub fn is_for_console(&self) -> bool {
        matches!(self.circle(), Some(Circle::ConsoleUsers | Circle::ConsoleWriters))
    }

    pub fn approval(&self) -> Option<ApprovalRule> {
        self.permission().filter(|it| it.asks_for_approval())?.approval
    }

    /// Who passes, in words. `by_role` describes who holds a permission.
    pub fn describe(&self, by_role: impl Fn(&Permission) -> String) -> String {
        let who = self.ways.iter().map(|way| match (&way.needs, way.credentials) {
            (Needs::Permission(it), kinds) if kinds.contains(&CredentialKind::SignOn) => by_role(it),
            (Needs::Permission(it), [CredentialKind::Job]) => format!("CI jobs of {}", by_role(it)),
            (Needs::Permission(it), _) => format!("API keys of {}", by_role(it)),
            (Needs::Group(circle), _) => circle.members().to_owned(),
            (Needs::Nothing, [CredentialKind::StaticToken]) => "static token".to_owned(),
            (Needs::Nothing, [CredentialKind::PolicyWriteToken]) => "policy-write token".to_owned(),
            (Needs::Nothing, _) => "anyone signed in".to_owned(),
        });
        let but = match self.subjects {
            Subjects::Any => "",
            Subjects::NoAgent => "; never an agent or an mcp_client",
            Subjects::OnlyUsers => "; only a user",
        };
        who.collect::<Vec<_>>().join(", ") + but
    }
}
