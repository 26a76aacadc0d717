//! The facts that last let each caller in, so that its next request needs no lookup.
//!
//! Nothing here is trusted. Cached facts go through the same verification and policy as fresh ones,
//! and the row is written only if the database finds that they have not changed.

mod packed;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

use crate::authn::PresentedCredential;
use crate::domain::facts::{FactQuery, Facts};
use crate::domain::subject::Subject;
use crate::store::changes::{Changes, Position, Watch};
use packed::PackedFacts;

const MAX_BYTES: u64 = 18_200_000;

/// That many bytes hold over 100,000 keys with names of ordinary length. The cache also lists some that it evicted.
const ENTRIES_RESERVED: usize = 125_000;

/// What the cache and the allocator add to each entry's own bytes.
const ENTRY_OVERHEAD_BYTES: u64 = 60;

/// Bounds the harm of a change made while the schema's owner had the triggers off.
const LIFETIME: Duration = Duration::from_secs(3_600);

/// Two hashes of the credential and the project, under keys that only this process knows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CacheKey([u64; 2]);

/// The last field is the second, counted from the cache's start, at which the entry lapses.
type Entry<'a> = (PackedFacts<'a>, Watch, u64);

#[derive(Clone)]
struct BySize;

impl Weighter<CacheKey, Box<[u8]>> for BySize {
    fn weight(&self, _: &CacheKey, entry: &Box<[u8]>) -> u64 {
        ENTRY_OVERHEAD_BYTES + entry.len() as u64
    }
}

pub struct FactCache {
    /// As bytes, because an entry takes three times the room as a structure.
    entries: Cache<CacheKey, Box<[u8]>, BySize>,
    changes: Arc<Changes>,
    hashers: [RandomState; 2],
    started: Instant,
}

impl FactCache {
    pub fn new(changes: Arc<Changes>) -> Self {
        // Of several shards, the fullest would evict while the others had room.
        // The count sizes only the list of evicted keys, so a low one saves memory.
        let options =
            OptionsBuilder::new().shards(1).estimated_items_capacity(16_384).weight_capacity(MAX_BYTES).build();
        #[expect(clippy::expect_used, reason = "the options are constants, and every start builds them")]
        let entries =
            Cache::with_options(options.expect("valid options"), BySize, Default::default(), Default::default());
        // Untouched room costs no memory, while each growth would leave the smaller table behind.
        entries.reserve(ENTRIES_RESERVED);
        Self { entries, changes, hashers: Default::default(), started: Instant::now() }
    }

    pub fn key(&self, credential: &PresentedCredential, query: &FactQuery) -> CacheKey {
        CacheKey(self.hashers.each_ref().map(|hasher| hasher.hash_one((credential, &query.caller, &query.project))))
    }

    pub fn get(&self, key: CacheKey, query: &FactQuery) -> Option<(Facts, Watch)> {
        let bytes = self.entries.get(&key)?;
        let (facts, watch, lapses): Entry = postcard::from_bytes(&bytes).ok()?;
        let is_current = self.started.elapsed().as_secs() < lapses && self.changes.is_unchanged(watch);
        Some((is_current.then_some(facts)?.unpack(&query.caller)?, watch))
    }

    /// Only for facts that allowed a request of `subject`, so that strangers cannot fill the cache.
    pub fn insert(&self, key: CacheKey, subject: &Subject, query: &FactQuery, facts: &Facts, read_at: Position) {
        let Some(watch) = self.changes.watch(read_at, subject, facts.acts_for().map(|it| &it.person), query) else {
            return;
        };
        let Some(facts) = PackedFacts::pack(facts, &query.caller) else { return };
        let entry: Entry = (facts, watch, (self.started.elapsed() + LIFETIME).as_secs());
        if let Ok(bytes) = postcard::to_stdvec(&entry) {
            self.entries.insert(key, bytes.as_slice().into());
        }
    }

    pub fn clear(&self) {
        self.entries.clear();
    }

    pub fn remove(&self, key: CacheKey) {
        self.entries.remove(&key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::facts::{Caller, StoredKey};
    use crate::domain::grant::Grant;

    /// A field that is added to an entry must not push out the callers that the manual says a gate remembers.
    #[test]
    fn it_holds_over_a_hundred_thousand_ordinary_keys() {
        let (subject, id): (Subject, _) = ("api_app:service-0000001".parse().unwrap(), "ci".parse().unwrap());
        let full = packed::tests::facts();
        let (project, bounds, former) = Default::default();
        let key = StoredKey { subject: subject.clone(), project, bounds, former, ..full.key.clone().unwrap().unwrap() };
        let grant = Grant { group: None, expires_at: None, ..full.grants.as_ref().unwrap()[0].clone() };
        let facts = Facts { key: Ok(Some(key)), person: None, grants: Ok([grant].into()), ..full };
        let query = FactQuery { caller: Caller::Key(id), ..FactQuery::of(subject.clone()) };
        let (changes, position) = (Arc::new(Changes::new()), Position(Some(1)));
        changes.advance(Position(None), position, &[]);
        let cache = FactCache::new(changes);

        let keys = || (0..105_000).map(|number| CacheKey([number, 0]));
        keys().for_each(|key| cache.insert(key, &subject, &query, &facts, position));

        assert!(keys().all(|key| cache.get(key, &query).is_some()));
    }
}
