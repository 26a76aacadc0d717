//! What the database knows that bears on one request, read in one snapshot.

use std::sync::Arc;

use jiff::Timestamp;

use super::grant::{Grant, GrantState};
use super::group::Groups;
use super::identifier::{KeyId, ProjectId};
use super::imported_key::Digests;
use super::key_bounds::KeyBounds;
use super::pepper::Digest;
use super::person::{ActsFor, ClaimedPerson, PersonFacts};
use super::subject::Subject;
use super::vocabulary;

vocabulary!(SubjectState, "a subject's state" { Active = "active", Disabled = "disabled", });
vocabulary!(ProjectState, "a project's state" { Active = "active", Archived = "archived", });

#[derive(Debug, Clone)]
pub struct FactQuery {
    pub caller: Caller,
    pub groups: Groups,
    pub person: Option<Arc<ClaimedPerson>>,
    pub project: Option<ProjectId>,
}

impl FactQuery {
    /// With no token, and in no project.
    pub fn of(subject: Subject) -> Self {
        Self { caller: Caller::Subject(subject), groups: Groups::default(), person: None, project: None }
    }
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
    /// Disabled, too, if its person is.
    pub subject: Fact<SubjectState>,
    pub person: Option<Box<PersonFacts>>,
    /// Whether the subject or the project has a limit, against which an admission must be counted.
    pub is_limited: bool,
    pub project: Fact<Project>,
    /// The subject's own grants in the project and those of its groups, revoked and ended ones too.
    pub grants: Result<Box<[Grant]>, Corrupt>,
}

impl Facts {
    pub fn acts_for(&self) -> Option<&ActsFor> {
        self.person.as_ref()?.acts_for.as_ref()
    }

    /// Whom the facts are about, though a key's secret may yet prove wrong.
    pub fn subject_of<'a>(&'a self, query: &'a FactQuery) -> Option<&'a Subject> {
        match &query.caller {
            Caller::Subject(subject) => Some(subject),
            Caller::Key(_) | Caller::ImportedKey(_) => Some(&self.key.as_ref().ok()?.as_ref()?.subject),
        }
    }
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
    pub bounds: KeyBounds,
    pub former: Option<Box<FormerSecret>>,
}

/// The secret that the last rotation replaced, during its grace.
#[derive(Debug, Clone)]
pub struct FormerSecret {
    pub digest: Digest,
    pub pepper_fingerprint: String,
    pub ends_at: Timestamp,
}

#[derive(Debug, Clone, Copy)]
pub struct Project {
    pub version: i32,
    pub state: ProjectState,
}
