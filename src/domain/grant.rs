//! A role in a project, given to a subject or to a group.

use jiff::Timestamp;

use super::access::Role;
use super::group::GroupId;
use super::vocabulary;

vocabulary!(
    /// Of a key or a role binding.
    GrantState, "a state" { Active = "active", Revoked = "revoked", }
);

/// One current version of a binding. A grantee may hold several in a project.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant {
    /// `None` for the subject's own.
    pub group: Option<GroupId>,
    pub version: i32,
    pub state: GrantState,
    pub role: Role,
    pub expires_at: Option<Timestamp>,
}

impl Grant {
    pub fn holds_at(&self, moment: Timestamp) -> bool {
        self.state == GrantState::Active && self.expires_at.is_none_or(|end| moment < end)
    }
}
