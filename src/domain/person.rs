//! One person, under several names.
//!
//! Issuer entries with one `url` share their people: tokens that agree in their entries' person claims are one
//! person's, whether they name a user or that user's agent. The names share a lock-out, a sign-out and the rule against
//! approving one's own request, and never a grant. The database works out who is who, from what the gates note there.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::grant::Grant;
use super::group::Groups;
use super::issuer::Issuer;
use super::subject::{Subject, SubjectType};

/// What a good token says of the person behind it.
#[derive(Debug, Clone, Hash, Serialize, Deserialize)]
pub struct ClaimedPerson {
    pub id: Box<str>,
    /// The user whose roles cap this agent, and that user's groups.
    pub acts_for: Option<(Subject, Groups)>,
}

/// What the database knows of the person behind a subject.
#[derive(Debug, Clone, Default)]
pub struct PersonFacts {
    /// The name under which the caller was disabled.
    pub disabled_as: Option<Subject>,
    pub signed_out_at: Option<Timestamp>,
    pub acts_for: Option<ActsFor>,
    /// The entries that it takes to share this subject's people.
    pub entries: Vec<PeopleEntry>,
    /// False until it has noted that this subject is the claimed person's.
    pub is_linked: bool,
}

/// The user whose roles cap an agent.
#[derive(Debug, Clone)]
pub struct ActsFor {
    pub person: Subject,
    /// In the request's project: the person's own, and those of the groups in the agent's token.
    pub grants: Box<[Grant]>,
}

/// An issuer entry, as a row of `ql3.issuer_entries`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeopleEntry {
    name: String,
    url: String,
    subject_type: SubjectType,
    has_person_claim: bool,
    acts_for: Option<String>,
}

/// The configured entries that name people or their agents.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct People(Vec<PeopleEntry>);

impl People {
    pub fn of(issuers: &[Issuer]) -> Self {
        let entry = |issuer: &Issuer| PeopleEntry {
            name: issuer.name.clone(),
            url: issuer.url.clone(),
            subject_type: issuer.subject_type,
            has_person_claim: !issuer.names_people_by_subject(),
            acts_for: issuer.acts_for.clone(),
        };
        Self(issuers.iter().filter(|issuer| issuer.has_people()).map(entry).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the database, when it gave these facts, knew all that these entries say of `subject`.
    pub fn are_known_to(&self, facts: &PersonFacts, subject: &Subject) -> bool {
        let is_its = |entry: &&PeopleEntry| subject.is_named_by(&entry.name, entry.subject_type);
        let Some(own) = self.0.iter().find(is_its) else { return true };
        facts.is_linked && self.0.iter().filter(|it| it.url == own.url).all(|it| facts.entries.contains(it))
    }
}
