//! What the database knows that bears on one request, read in one snapshot.

use jiff::Timestamp;

use super::access::Role;
use super::identifier::{KeyId, ProjectId};
use super::pepper::Digest;
use super::subject::Subject;
use super::vocabulary;

vocabulary!(SubjectState, "a subject's state" { Active = "active", Disabled = "disabled", });
vocabulary!(ProjectState, "a project's state" { Active = "active", Archived = "archived", });
vocabulary!(
    /// Of a key or a role binding.
    GrantState, "a state" { Active = "active", Revoked = "revoked", }
);

#[derive(Debug, Clone)]
pub struct FactQuery {
    pub caller: Caller,
    pub project: Option<ProjectId>,
}

#[derive(Debug, Clone)]
pub enum Caller {
    /// Whoever holds this key.
    Key(KeyId),
    Subject(Subject),
}

/// A row that is there but makes no sense. That is an outage, never a verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Corrupt;

/// `Ok(None)` when there is no such row.
pub type Fact<T> = Result<Option<T>, Corrupt>;

#[derive(Debug, Clone)]
pub struct Facts {
    /// The database's clock, which also dated the keys: a new key works however the gate's is set.
    pub now: Timestamp,
    pub key: Fact<StoredKey>,
    pub subject: Fact<SubjectState>,
    pub project: Fact<Project>,
    pub binding: Fact<Binding>,
    /// Changes whenever any of the four does.
    pub stamp: i64,
}

/// What must still be so, when its row is written, for a decision from remembered facts to stand.
#[derive(Debug, Clone, Copy)]
pub struct Premise {
    pub stamp: i64,
    pub key_expires_at: Option<Timestamp>,
}

/// The highest version of a credential.
#[derive(Debug, Clone)]
pub struct StoredKey {
    pub version: i32,
    pub state: GrantState,
    pub subject: Subject,
    pub digest: Digest,
    pub pepper_fingerprint: String,
    pub not_before: Timestamp,
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy)]
pub struct Project {
    pub version: i32,
    pub state: ProjectState,
}

/// The highest version of a subject's binding in a project.
#[derive(Debug, Clone, Copy)]
pub struct Binding {
    pub version: i32,
    pub state: GrantState,
    pub role: Role,
}
