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
mod verified;

use std::sync::Arc;
use std::time::Duration;

pub use self::claims::LEEWAY_SECONDS;
use self::clock::Clock;
use self::discovery::IssuerClient;
use self::jwt::Jwt;
pub use self::key_ring::FetchCounts;
use self::key_ring::KeyRing;
use self::token_cache::{TokenCache, TokenDigest};
pub use self::verified::VerifiedToken;
use crate::config::SettingError;
use crate::domain::identity::Standing;
use crate::domain::issuer::Issuer;
use crate::domain::reason::Reason;
use crate::support::throttle::Throttle;

const HINT_INTERVAL: Duration = Duration::from_secs(10);

pub struct OidcVerifier {
    issuers: Vec<Issuer>,
    /// One for each issuer, in the same order.
    states: Vec<IssuerState>,
    cache: TokenCache,
    clock: Clock,
    unknown_issuer_hint: Throttle,
}

struct IssuerState {
    keys: Arc<KeyRing>,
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
            let keys = KeyRing::new(&issuer.name, IssuerClient::new(issuer)?, fetches, clock.clone());
            states.push(IssuerState { keys, missing_groups_hint: Throttle::every(HINT_INTERVAL) });
        }
        Ok(Self {
            issuers,
            states,
            cache: TokenCache::new(clock.clone()),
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

    /// Waits for nothing but the issuer's keys. Dropping the future leaves their fetch running.
    pub async fn verify(&self, token: &str) -> Result<Arc<VerifiedToken>, Reason> {
        let digest = TokenDigest::of(token);
        match self.cache.get(&digest) {
            Some(verified) => Ok(verified),
            // Boxed, so that every check does not carry the state of this rare path.
            None => Box::pin(self.verify_afresh(token, digest)).await,
        }
    }

    async fn verify_afresh(&self, token: &str, digest: TokenDigest) -> Result<Arc<VerifiedToken>, Reason> {
        let jwt = Jwt::parse(token)?;
        let selection = self.select(&jwt)?;
        let found = self.issuers.iter().zip(&self.states).nth(selection.index);
        let (issuer, state) = found.ok_or(Reason::TokenIssuerUnknown)?;
        // The signature comes first, so that no reason in the audit rests on a forger's claims.
        let signer = state.keys.find_signer(&jwt).await?;
        selection.verdict?;
        let verified = Arc::new(VerifiedToken::new(&jwt.claims, issuer, &digest, self.clock.wall())?);
        if verified.standing() == Standing::GroupsClaimMissing && state.missing_groups_hint.is_due() {
            tracing::warn!(
                issuer = issuer.name,
                groups_claim = issuer.groups_claim,
                candidates = ?groups::candidates(&jwt.claims),
                "a token has no groups under the configured claim; the candidates are its claims that look like groups"
            );
        }
        self.cache.insert(digest, verified.clone(), state.keys.clone(), signer);
        Ok(verified)
    }

    fn select(&self, jwt: &Jwt) -> Result<audience::Selection, Reason> {
        let named = jwt.issuer().ok_or(Reason::TokenMalformed)?;
        let selection = audience::select(&jwt.claims, &self.issuers);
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
