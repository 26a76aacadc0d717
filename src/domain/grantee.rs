//! Whom a role can be given to.

use std::fmt;
use std::str::FromStr;

use super::Invalid;
use super::group::GroupId;
use super::subject::Subject;
use super::text::written_as_text;

/// Written `TYPE:ID` or `group:ISSUER:NAME`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Grantee {
    Group(GroupId),
    Subject(Subject),
}

impl Grantee {
    /// `group`, or the subject's type.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Group(_) => "group",
            Self::Subject(subject) => subject.kind().as_str(),
        }
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Group(group) => group.id(),
            Self::Subject(subject) => subject.id(),
        }
    }

    pub fn group(&self) -> Option<&GroupId> {
        match self {
            Self::Group(group) => Some(group),
            Self::Subject(_) => None,
        }
    }

    pub fn subject(&self) -> Option<&Subject> {
        match self {
            Self::Group(_) => None,
            Self::Subject(subject) => Some(subject),
        }
    }
}

impl From<Subject> for Grantee {
    fn from(subject: Subject) -> Self {
        Self::Subject(subject)
    }
}

written_as_text!(Grantee, "`TYPE:ID`, or `group:ISSUER:NAME`.");

impl FromStr for Grantee {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.starts_with("group:") {
            return text.parse().map(Self::Group);
        }
        text.parse().map(Self::Subject).map_err(|rule| Invalid(format!("{rule}; a group is group:ISSUER:NAME")))
    }
}

impl fmt::Display for Grantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind(), self.id())
    }
}

impl serde::Serialize for Grantee {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
