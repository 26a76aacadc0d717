//! Tokens that were verified within the last minute, known by their digests alone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use sha2::{Digest, Sha512_256};

use super::VerifiedToken;
use super::clock::Clock;
use super::jwk::KeyFingerprint;
use super::key_ring::KeyRing;
use crate::support::throttle::Throttle;

const LIFETIME: Duration = Duration::from_secs(60);
/// Room for about 8,500 ordinary tokens, or 950 with 200 groups each.
const MAX_BYTES: u64 = 16 * 1024 * 1024;
/// The estimated size of an entry and the cache's bookkeeping, without the token's strings.
const ENTRY_BYTES: usize = 600;

/// SHA-512/256, which is quicker than SHA-256 on a CPU without SHA instructions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TokenDigest([u8; 32]);

impl TokenDigest {
    pub fn of(token: &str) -> Self {
        Self(Sha512_256::digest(token).into())
    }

    pub fn authentication_id(&self) -> Arc<str> {
        format!("oidc:{}", hex::encode(&self.0[..12])).into()
    }
}

pub struct TokenCache {
    entries: Cache<TokenDigest, Entry, BySize>,
    sweeps: Throttle,
    clock: Clock,
}

#[derive(Clone)]
struct Entry {
    token: Arc<VerifiedToken>,
    verified: Instant,
    keys: Arc<KeyRing>,
    signer: KeyFingerprint,
}

#[derive(Clone)]
struct BySize;

impl Weighter<TokenDigest, Entry> for BySize {
    fn weight(&self, _: &TokenDigest, entry: &Entry) -> u64 {
        (ENTRY_BYTES + entry.token.heap_bytes()) as u64
    }
}

impl TokenCache {
    pub fn new(clock: Clock) -> Self {
        Self { entries: Cache::with_weighter(4_096, MAX_BYTES, BySize), sweeps: Throttle::every(LIFETIME / 4), clock }
    }

    /// Never past the token's expiry or its key's withdrawal. A hit counts as a use of the keys.
    pub fn get(&self, digest: &TokenDigest) -> Option<Arc<VerifiedToken>> {
        let entry = self.entries.get(digest)?;
        let now = self.clock.now();
        let is_good = now - entry.verified < LIFETIME
            && self.clock.wall() < entry.token.valid_until()
            && entry.keys.held(now).is_some_and(|keys| keys.holds(entry.signer));
        is_good.then_some(entry.token)
    }

    /// Whether the token was good not long ago. That admits nobody.
    pub fn knows(&self, digest: &TokenDigest) -> bool {
        self.entries.contains_key(digest)
    }

    pub fn insert(&self, digest: TokenDigest, token: Arc<VerifiedToken>, keys: Arc<KeyRing>, signer: KeyFingerprint) {
        let now = self.clock.now();
        // Otherwise tokens that nobody shows any more would stay until the cache was full.
        if self.sweeps.is_due() {
            self.entries.retain(|_, entry| now - entry.verified < 2 * LIFETIME);
        }
        self.entries.insert(digest, Entry { token, verified: now, keys, signer });
    }
}
