//! Who is calling.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::text::written_as_text;
use super::{Invalid, vocabulary};

const MAX_ID_BYTES: usize = 320;

vocabulary!(SubjectType, "a subject type" {
    User = "user",
    ApiApp = "api_app",
    McpClient = "mcp_client",
    Agent = "agent",
    System = "system",
    Worker = "worker",
});

impl SubjectType {
    /// Whether a model may be choosing its requests.
    pub fn is_agent(self) -> bool {
        matches!(self, Self::Agent | Self::McpClient)
    }

    /// Whether an API key or an OIDC token can be of this type.
    pub fn can_hold_credentials(self) -> bool {
        !matches!(self, Self::System | Self::Worker)
    }
}

/// Written `TYPE:ID`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    kind: SubjectType,
    id: Arc<str>,
}

impl Subject {
    pub fn new(kind: SubjectType, id: &str) -> Result<Self, Invalid> {
        if (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control) {
            Ok(Self { kind, id: id.into() })
        } else {
            Err(Invalid(format!("a subject id is 1 to {MAX_ID_BYTES} bytes with no control character")))
        }
    }

    pub fn static_token() -> Self {
        Self { kind: SubjectType::System, id: "static-token".into() }
    }

    pub fn policy_write_token() -> Self {
        Self { kind: SubjectType::System, id: "policy-write-token".into() }
    }

    /// Whether this can be the identity of a peer in a mesh.
    pub fn is_peer(&self) -> bool {
        self.kind == SubjectType::Worker && self.id.starts_with("spiffe://")
    }

    /// Whether the tokens of the issuer entry `name`, whose subjects are of this `kind`, can name this one.
    pub fn is_named_by(&self, name: &str, kind: SubjectType) -> bool {
        self.kind == kind && self.id.split_once(':').is_some_and(|(entry, _)| entry == name)
    }

    /// By the spelling alone: one person may be `user:sso:ada`, `user:mcp:ada` and, to a command, `system:db:ada`.
    pub fn is_same_person(&self, other: &Self) -> bool {
        self == other || (self.is_person() && other.is_person() && self.name() == other.name())
    }

    /// Also true of the agents that sign in as this person, such as `agent:mcp:ada`.
    pub fn is_or_may_use(&self, other: &Self) -> bool {
        let is_signed_in_agent = other.kind.is_agent() && other.id.contains(':');
        self.is_same_person(other) || (self.is_person() && is_signed_in_agent && self.name() == other.name())
    }

    fn is_person(&self) -> bool {
        self.kind == SubjectType::User || (self.kind == SubjectType::System && self.id.starts_with("db:"))
    }

    fn name(&self) -> &str {
        self.id.split_once(':').map_or(&self.id, |(_, name)| name)
    }

    pub fn kind(&self) -> SubjectType {
        self.kind
    }

    pub fn id(&self) -> &str {
        &self.id
    }
}

written_as_text!(Subject, "`TYPE:ID`, such as `api_app:billing`.");

impl FromStr for Subject {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (kind, id) = text
            .split_once(':')
            .ok_or_else(|| Invalid::new("a subject is written TYPE:ID, such as api_app:billing"))?;
        Self::new(kind.parse()?, id)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.id)
    }
}

impl serde::Serialize for Subject {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_at_the_first_colon() {
        let subject: Subject = "user:sso:a:b".parse().unwrap();
        assert_eq!((subject.kind(), subject.id()), (SubjectType::User, "sso:a:b"));
    }

    #[test]
    fn an_id_is_bounded_in_bytes_and_has_no_control_character() {
        assert!(Subject::new(SubjectType::User, &"é".repeat(160)).is_ok());
        for id in ["", "a\n", "a\0", "a\u{7f}", "a\u{85}", &"é".repeat(161)] {
            assert!(Subject::new(SubjectType::User, id).is_err(), "{id:?}");
        }
    }
}
