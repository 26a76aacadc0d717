//! The facts that last let each caller in, so that its next request needs no lookup.
//!
//! Nothing here is trusted. What is recalled goes through the same verification and policy as what
//! is looked up, and its row is written only if the database finds its [`Premise`] still true.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroI64;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::authn::Claim;
use crate::domain::facts::{Binding, Facts, GrantState, Premise, Project, StoredKey, SubjectState};
use crate::domain::identifier::ProjectId;
use crate::domain::pepper::Digest;
use crate::domain::subject::Subject;

/// What a table of 2^17 slots holds, in 16 MB. When it is full it is emptied.
const CAPACITY: usize = 114_688;

/// Bounds the harm of a change made while the schema's owner had the triggers off.
const LONGEST_MEMORY: Duration = Duration::from_secs(3_600);

/// Where one caller's facts for one project are kept. Should two callers share a place, each finds
/// another's digest or stamp there, and is looked up.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place(u64);

pub struct Memory {
    hasher: RandomState,
    table: Mutex<Table>,
}

struct Table {
    entries: HashMap<Place, Entry>,
    emptied: Instant,
}

impl Memory {
    pub fn new() -> Self {
        let table = Table { entries: HashMap::with_capacity(CAPACITY), emptied: Instant::now() };
        Self { hasher: RandomState::new(), table: Mutex::new(table) }
    }

    pub fn place(&self, claim: &Claim, project: Option<&ProjectId>) -> Place {
        Place(self.hasher.hash_one((claim, project)))
    }

    pub fn recall(&self, place: Place) -> Option<(Facts, Premise)> {
        self.table().entries.get(&place)?.unpack()
    }

    /// Only for facts that allowed a request.
    pub fn remember(&self, place: Place, facts: Facts) {
        let Some(entry) = Entry::pack(facts) else { return };
        let mut table = self.table();
        if table.entries.len() >= table.entries.capacity() {
            table.empty();
        }
        table.entries.insert(place, entry);
    }

    pub fn forget(&self, place: Place) {
        self.table().entries.remove(&place);
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        let mut table = self.table.lock().unwrap_or_else(PoisonError::into_inner);
        if table.emptied.elapsed() > LONGEST_MEMORY {
            table.empty();
        }
        table
    }
}

impl Table {
    fn empty(&mut self) {
        self.entries.clear();
        self.emptied = Instant::now();
    }
}

/// [`Facts`] in half the room.
struct Entry {
    key: Option<LiveKey>,
    subject: Option<SubjectState>,
    project: Option<Project>,
    binding: Option<Binding>,
    stamp: i64,
}

struct LiveKey {
    version: i32,
    subject: Subject,
    digest: Digest,
    pepper_fingerprint: [u8; 8],
    /// In PostgreSQL's own precision.
    expires_at_microsecond: Option<NonZeroI64>,
}

impl Entry {
    fn pack(facts: Facts) -> Option<Self> {
        let key = match facts.key.ok()? {
            None => None,
            Some(key) => Some(LiveKey::pack(key)?),
        };
        let (subject, project, binding) = (facts.subject.ok()?, facts.project.ok()?, facts.binding.ok()?);
        Some(Self { key, subject, project, binding, stamp: facts.stamp })
    }

    fn unpack(&self) -> Option<(Facts, Premise)> {
        let key = match &self.key {
            None => None,
            Some(key) => Some(key.unpack()?),
        };
        let premise = Premise { stamp: self.stamp, key_expires_at: key.as_ref().and_then(|key| key.expires_at) };
        let facts = Facts {
            // The key had begun. Whether it has expired is for the database's clock to say.
            now: Timestamp::MIN,
            key: Ok(key),
            subject: Ok(self.subject),
            project: Ok(self.project),
            binding: Ok(self.binding),
            stamp: self.stamp,
        };
        Some((facts, premise))
    }
}

impl LiveKey {
    fn pack(key: StoredKey) -> Option<Self> {
        let expires_at_microsecond = match key.expires_at {
            None => None,
            Some(end) => Some(end.as_microsecond().try_into().ok()?),
        };
        let pepper_fingerprint = hex::FromHex::from_hex(key.pepper_fingerprint).ok()?;
        let StoredKey { version, subject, digest, .. } = key;
        Some(Self { version, subject, digest, pepper_fingerprint, expires_at_microsecond })
    }

    fn unpack(&self) -> Option<StoredKey> {
        let expires_at = self.expires_at_microsecond.map(|end| Timestamp::from_microsecond(end.get()));
        Some(StoredKey {
            version: self.version,
            state: GrantState::Active,
            subject: self.subject.clone(),
            digest: self.digest.clone(),
            pepper_fingerprint: hex::encode(self.pepper_fingerprint),
            not_before: Timestamp::MIN,
            expires_at: expires_at.transpose().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(stamp: i64) -> Facts {
        let (subject, project) = (Ok(None), Ok(None));
        Facts { now: Timestamp::UNIX_EPOCH, key: Ok(None), subject, project, binding: Ok(None), stamp }
    }

    #[test]
    fn the_table_never_grows() {
        let memory = Memory::new();
        for number in 0..3 * CAPACITY as u64 {
            memory.remember(Place(number), facts(1));
            if number % 3 == 0 {
                memory.forget(Place(number / 2));
            }
        }
        assert!(memory.table().entries.capacity() <= CAPACITY);
        assert!(memory.recall(Place(3 * CAPACITY as u64 - 1)).is_some());
        assert!(size_of::<(Place, Entry)>() <= 120);
    }
}
