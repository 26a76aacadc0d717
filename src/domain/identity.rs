//! Who a good credential shows its holder to be. It says nothing of what they may do.

use std::borrow::Cow;

use jiff::Timestamp;

use super::access::CredentialKind;
use super::audit::Actor;
use super::group::Groups;
use super::identifier::ProjectId;
use super::key_bounds::KeyBounds;
use super::subject::SubjectType;

#[derive(Debug, Clone)]
pub struct Identity {
    pub actor: Actor,
    pub credential: CredentialKind,
    pub groups: Groups,
    pub standing: Standing,
    /// The one project in which a key works, if it was issued for one.
    pub key_project: Option<ProjectId>,
    /// Compared with the database's clock. An OIDC token's expiry is checked on the gate's clock, when it is verified.
    pub key_expires_at: Option<Timestamp>,
    pub key_bounds: KeyBounds,
    pub typing: Typing,
}

/// How the subject came by its type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Typing {
    Stated,
    /// Its token's issuer has no `subject_type`, so it is called a user.
    Assumed,
    /// The same, at an MCP server, where it is a model that chooses the requests.
    TakenForAgent,
}

impl Identity {
    pub fn new(actor: Actor, credential: CredentialKind) -> Self {
        let (groups, standing) = (Groups::default(), Standing::NotInGroups);
        Self {
            actor,
            credential,
            groups,
            standing,
            key_project: None,
            key_expires_at: None,
            key_bounds: KeyBounds::default(),
            typing: Typing::Stated,
        }
    }

    pub fn of_token(
        actor: Actor,
        credential: CredentialKind,
        groups: Groups,
        standing: Standing,
        typing: Typing,
    ) -> Self {
        Self { groups, standing, typing, ..Self::new(actor, credential) }
    }

    /// The type that the policy goes by.
    pub fn kind(&self) -> SubjectType {
        if self.typing == Typing::TakenForAgent { SubjectType::Agent } else { self.actor.subject.kind() }
    }

    pub fn at_mcp_server(&self) -> Cow<'_, Self> {
        match self.typing {
            Typing::Assumed => Cow::Owned(Self { typing: Typing::TakenForAgent, ..self.clone() }),
            Typing::Stated | Typing::TakenForAgent => Cow::Borrowed(self),
        }
    }

    /// Whether a project's own administrators could have chosen the subject's name. Every key that they
    /// make is for a program, and works in their project alone.
    pub fn is_a_projects_program(&self) -> bool {
        self.key_project.is_some() && self.actor.subject.kind() != SubjectType::User
    }
}

/// What a token's groups amount to at the console.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Standing {
    /// In an allowed group, and in a write group where those are set.
    Writer,
    /// In an allowed group only.
    Reader,
    NotInGroups,
    GroupsClaimMissing,
    /// The issuer left the groups out for being too many, and pointed elsewhere for them.
    GroupsOverage,
}
