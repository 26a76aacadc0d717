//! What the database knows that bears on one request, read in one snapshot.

use jiff::Timestamp;

use super::grant::{Grant, GrantState};
use super::group::Groups;
use super::identifier::{KeyId, ProjectId};
use super::imported_key::Digests;
use super::pepper::Digest;
use super::subject::Subject;
use super::vocabulary;

vocabulary!(SubjectState, "a subject's state" { Active = "active", Disabled = "disabled", });
vocabulary!(ProjectState, "a project's state" { Active = "active", Archived = "archived", });

#[derive(Debug, Clone)]
pub struct FactQuery {
    pub caller: Caller,
    pub groups: Groups,
    pub project: Option<ProjectId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Caller {
    /// Whoever holds this key.
    Key(KeyId),
    ImportedKey(Digests),
    Subject(Subject),
}

/// A row that is there but makes no sense. That is an outage, never a verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Corrupt;

/// `Ok(None)` when there is no such row.
pub type Fact<T> = Result<Option<T>, Corrupt>;

#[derive(Debug, Clone)]
pub struct Facts {
    /// By the database's clock, which also dated the keys: a new key works however the gate's is set.
    pub read_at: Timestamp,
    pub key: Fact<StoredKey>,
    pub subject: Fact<SubjectState>,
    /// Whether the subject or the project has a limit, against which an admission must be counted.
    pub is_limited: bool,
    pub project: Fact<Project>,
    /// The subject's own grants in the project and those of its groups, revoked and ended ones too.
    pub grants: Result<Box<[Grant]>, Corrupt>,
}

/// The highest version of a credential.
#[derive(Debug, Clone)]
pub struct StoredKey {
    pub id: KeyId,
    pub version: i32,
    pub state: GrantState,
    pub subject: Subject,
    pub digest: Digest,
    pub pepper_fingerprint: String,
    pub not_before: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub project: Option<ProjectId>,
}

#[derive(Debug, Clone, Copy)]
pub struct Project {
    pub version: i32,
    pub state: ProjectState,
}
