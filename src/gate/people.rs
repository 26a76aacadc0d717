//! Telling the database of the issuer entries, so that commands know a person's names before that person next calls.

use std::sync::Arc;
use std::time::Duration;

use super::Gate;
use super::fact_cache::CacheKey;
use crate::domain::facts::{FactQuery, Facts};
use crate::domain::person::People;
use crate::domain::subject::Subject;
use crate::store::batch::Share;
use crate::store::changes::Position;

const RETRY_AFTER: Duration = Duration::from_secs(2);

impl Gate {
    /// Never returns. No decision depends on it: a lookup that finds something missing notes that too.
    pub async fn keep_people_noted(self: Arc<Self>) {
        loop {
            let (people, nobody) = (self.rules().authenticator.people().clone(), Subject::static_token());
            if people.is_empty() || self.lookup.note(Share::STRANGERS, people, FactQuery::of(nobody)).await.is_ok() {
                self.people_changed.notified().await;
            } else {
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
    }

    /// `None` unless the facts were worked out from less than this gate knows.
    pub(super) fn people_to_note(&self, facts: &Facts, query: &FactQuery) -> Option<Arc<People>> {
        let (person, subject) = (facts.person.as_ref()?, facts.subject_of(query)?);
        Some(self.rules().authenticator.people().clone()).filter(|people| !people.are_known_to(person, subject))
    }

    /// A reload may have given the caller further names since the facts were read. It clears the cache after it has
    /// changed the rules, so looking at those after the insertion misses none.
    pub(super) fn remember(&self, key: CacheKey, subject: &Subject, query: &FactQuery, facts: &Facts, at: Position) {
        self.cache.insert(key, subject, query, facts, at);
        if self.people_to_note(facts, query).is_some() {
            self.cache.remove(key);
        }
    }

    /// What was remembered of a person may now be about fewer names than they have.
    pub(super) fn note_other_people(&self) {
        self.cache.clear();
        self.people_changed.notify_one();
    }
}
