//! Verifies OIDC tokens, as a resource server only. A token's `iss` and audience pick exactly one
//! issuer, and only that issuer's published keys can vouch for it.

pub mod audience;
pub mod claims;
mod clock;
pub mod discovery;
pub mod groups;
mod jwk;
pub mod jwt;
mod key_ring;
pub mod key_set;
mod token_cache;
mod turns;
mod verified;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

pub use self::claims::LEEWAY_SECONDS;
use self::clock::Clock;
use self::discovery::IssuerClient;
use self::jwt::Jwt;
pub use self::key_ring::FetchCounts;
use self::key_ring::KeyRing;
use self::token_cache::{TokenCache, TokenDigest};
use self::turns::{Bearer, Turns};
pub use self::verified::VerifiedToken;
use crate::config::SettingError;
use crate::domain::identity::Standing;
use crate::domain::issuer::Issuer;
use crate::domain::reason::Reason;
use crate::support::room::Room;
use crate::support::throttle::Throttle;

const HINT_INTERVAL: Duration = Duration::from_secs(10);

/// For the tokens that wait for an issuer's keys, or for a turn to have their signature checked.
const WAITING_ROOM_BYTES: usize = 4_000_000;
/// Counted for each beside its length, which keeps the waiting ones to a part of the checks in flight.
const WAITER_BYTES: usize = 6_000;

pub struct OidcVerifier {
    issuers: Vec<Issuer>,
    /// One for each issuer, in the same order.
    states: Vec<IssuerState>,
    cache: TokenCache,
    waiting_room: Room<Option<IpAddr>>,
    turns: Turns,
    clock: Clock,
    unknown_issuer_hint: Throttle,
}

struct IssuerState {
    keys: Arc<KeyRing>,
    acted_for: Option<Issuer>,
    missing_groups_hint: Throttle,
}

impl OidcVerifier {
    /// Opens no connection.
    pub fn new(issuers: Vec<Issuer>) -> Result<Self, SettingError> {
        Self::counting_in(&FetchCounts::default(), issuers)
    }

    pub fn counting_in(fetches: &FetchCounts, issuers: Vec<Issuer>) -> Result<Self, SettingError> {
        let clock = Clock::default();
        let mut states = Vec::new();
        for (position, issuer) in issuers.iter().enumerate() {
            if let Some(clash) = issuers.iter().take(position).find_map(|earlier| issuer.clash_with(earlier)) {
                return Err(SettingError::new("TOLLBOOK_ROUTES", clash));
            }
            let acted_for =
                issuer.acted_for(&issuers).map_err(|why| SettingError::new("TOLLBOOK_ROUTES", why))?.cloned();
            let keys = KeyRing::new(&issuer.name, IssuerClient::new(issuer)?, fetches, clock.clone());
            states.push(IssuerState { keys, acted_for, missing_groups_hint: Throttle::every(HINT_INTERVAL) });
        }
        Ok(Self {
            issuers,
            states,
            cache: TokenCache::new(clock.clone()),
            waiting_room: Room::new(WAITING_ROOM_BYTES),
            turns: Turns::new(),
            clock,
            unknown_issuer_hint: Throttle::every(HINT_INTERVAL),
        })
    }

    /// Takes the keys that `old` got from the same places, so that a reload needs no issuer to be up.
    /// Cached tokens are not taken over, since they were verified under the old settings.
    pub fn inherit_keys(&self, old: &Self) {
        for (issuer, state) in self.issuers.iter().zip(&self.states) {
            let is_same = |it: &Issuer| it.url == issuer.url && it.keys == issuer.keys && it.ca_file == issuer.ca_file;
            for (_, earlier) in old.issuers.iter().zip(&old.states).filter(|(it, _)| is_same(it)) {
                state.keys.inherit(&earlier.keys);
            }
        }
    }

    /// Starts to fetch every issuer's keys in the background. Without this, the first token fetches them.
    pub fn keep_keys_fresh(&self) {
        self.states.iter().for_each(|state| state.keys.keep_fresh());
    }

    /// The console's issuer, if there is one, and then the registry's.
    pub fn issuers(&self) -> &[Issuer] {
        &self.issuers
    }

    pub async fn verify(&self, token: &str) -> Result<Arc<VerifiedToken>, Reason> {
        self.verify_from(token, None).await
    }

    /// Waits only for the issuer's keys, or behind forgeries from `source`. Dropping the future leaves a fetch running.
    pub async fn verify_from(&self, token: &str, source: Option<IpAddr>) -> Result<Arc<VerifiedToken>, Reason> {
        let digest = TokenDigest::of(token);
        match self.cache.get(&digest) {
            Some(verified) => Ok(verified),
            // Boxed, so that every check does not carry the state of this rare path.
            None => Box::pin(self.verify_afresh(token, digest, source)).await,
        }
    }

    async fn verify_afresh(
        &self,
        token: &str,
        digest: TokenDigest,
        source: Option<IpAddr>,
    ) -> Result<Arc<VerifiedToken>, Reason> {
        let jwt = Jwt::parse(token)?;
        let index = self.select(&jwt.outline()?)?.index;
        let found = self.issuers.iter().zip(&self.states).nth(index);
        let (issuer, state) = found.ok_or(Reason::TokenIssuerUnknown)?;
        let room = self.waiting_room.take(source, WAITER_BYTES + token.len());
        let bearer = Bearer { source, may_wait: room.is_some(), is_known: self.cache.knows(&digest) };
        // The signature comes first, so that a forger's claims are never built, and no reason in the audit rests on them.
        let signer = state.keys.find_signer(&jwt, bearer, &self.turns).await?;
        let claims = jwt.claims()?;
        Some(self.select(&claims)?).filter(|it| it.index == index).ok_or(Reason::TokenMalformed)?.verdict?;
        let verified =
            Arc::new(VerifiedToken::new(&claims, issuer, state.acted_for.as_ref(), &digest, self.clock.wall())?);
        if verified.standing() == Standing::GroupsClaimMissing && state.missing_groups_hint.is_due() {
            tracing::warn!(
                issuer = issuer.name,
                groups_claim = issuer.groups_claim,
                candidates = ?groups::candidates(&claims),
                "a token has no groups under the configured claim; the candidates are its claims that look like groups"
            );
        }
        self.cache.insert(digest, verified.clone(), state.keys.clone(), signer);
        Ok(verified)
    }

    fn select(&self, claims: &Value) -> Result<audience::Selection, Reason> {
        let named = jwt::issuer(claims).ok_or(Reason::TokenMalformed)?;
        let selection = audience::select(claims, &self.issuers);
        if selection.is_none() && self.unknown_issuer_hint.is_due() {
            tracing::warn!(
                token_issuer = ?excerpt(named),
                configured = ?self.issuers().iter().map(|issuer| &issuer.url).collect::<Vec<_>>(),
                "a token names an issuer that is not configured; the two must match to the letter"
            );
        }
        selection.ok_or(Reason::TokenIssuerUnknown)
    }
}

/// As much of a stranger's text as a message needs. Show it with `{:?}`, which escapes it.
pub fn excerpt(text: &str) -> String {
    text.chars().take(200).collect()
}

#[cfg(test)]
mod tests;
