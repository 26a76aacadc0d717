//! Checking an API key against its stored credential.

use std::net::IpAddr;
use std::time::Duration;

use super::{Rejection, check_subject};
use crate::domain::access::CredentialKind;
use crate::domain::audit::Actor;
use crate::domain::details::RefusedIdentity;
use crate::domain::facts::{Facts, FormerSecret, StoredKey};
use crate::domain::grant::GrantState;
use crate::domain::identity::Identity;
use crate::domain::imported_key::{Digests, TokenHash};
use crate::domain::pepper::{Digest, Pepper, Peppers};
use crate::domain::reason::Reason;
use crate::support::throttle::Throttle;

pub struct KeyVerifier {
    peppers: Peppers,
    decoy: Pepper,
    unknown_pepper_log: Throttle,
}

impl KeyVerifier {
    pub fn new(peppers: Peppers) -> Self {
        Self { peppers, decoy: Pepper::decoy(), unknown_pepper_log: Throttle::every(Duration::from_secs(10)) }
    }

    pub fn peppers(&self) -> &Peppers {
        &self.peppers
    }

    pub fn digests(&self, hash: &TokenHash) -> Digests {
        Digests::of(hash, &self.peppers)
    }

    /// `digest_under` gives the presented token's digest.
    pub fn verify(
        &self,
        digest_under: impl Fn(&Pepper) -> Digest,
        facts: &Facts,
        source: Option<IpAddr>,
    ) -> Result<Identity, Rejection> {
        let stored = facts.key.as_ref().ok().and_then(Option::as_ref);
        let pepper = stored.and_then(|stored| self.peppers.find(&stored.pepper_fingerprint));
        // Hashed and compared before any early return, so that an unknown id costs the same.
        let digest = digest_under(pepper.unwrap_or(&self.decoy));
        let is_match = std::hint::black_box(digest.matches(stored.map_or(&Digest::zero(), |stored| &stored.digest)));

        let stored = stored.ok_or(if facts.key.is_ok() { Reason::KeyUnknown } else { Reason::CredentialCorrupt })?;
        let is_its = |former: &&FormerSecret| {
            let pepper = self.peppers.find(&former.pepper_fingerprint);
            facts.read_at < former.ends_at && pepper.is_some_and(|pepper| digest_under(pepper).matches(&former.digest))
        };
        let former = stored.former.as_deref().filter(is_its);
        let is_proven = (pepper.is_some() && is_match) || former.is_some();
        if pepper.is_some() && !is_proven {
            return Err(Reason::KeySecretMismatch.into());
        }
        // Checked before an unknown pepper is reported, so that a retired pepper's dead keys get 401 and not 503.
        check_alive(stored, facts, source).map_err(|reason| {
            let proven = || RefusedIdentity { subject: stored.subject.clone(), key: Some(stored.id.clone()) };
            Rejection { reason, proven: is_proven.then(proven) }
        })?;
        if !is_proven {
            self.report_unknown_pepper(stored);
            return Err(Reason::PepperUnknown.into());
        }
        Ok(identity_of(stored, former))
    }

    fn report_unknown_pepper(&self, stored: &StoredKey) {
        if self.unknown_pepper_log.is_due() {
            tracing::error!(
                key = stored.id.as_str(),
                made_with = stored.pepper_fingerprint,
                held = self.peppers.iter().map(Pepper::fingerprint).collect::<Vec<_>>().join(","),
                "a key was made with a pepper that this gate does not hold; add that pepper to TOLLBOOK_PEPPER"
            );
        }
    }
}

/// Of whoever holds the key's secret, or else its `former` one.
pub(super) fn identity_of(stored: &StoredKey, former: Option<&FormerSecret>) -> Identity {
    // The audit then shows who has yet to take up the new secret.
    let version = stored.version - i32::from(former.is_some());
    let authentication_id = format!("api_credential:{}:{version}", stored.id).into();
    let actor = Actor { subject: stored.subject.clone(), authentication_id };
    Identity {
        key_project: stored.project.clone(),
        key_expires_at: former.map(|former| former.ends_at).or(stored.expires_at),
        key_bounds: stored.bounds.clone(),
        ..Identity::new(actor, CredentialKind::ApiKey)
    }
}

pub(super) fn check_alive(stored: &StoredKey, facts: &Facts, source: Option<IpAddr>) -> Result<(), Reason> {
    if stored.state == GrantState::Revoked {
        Err(Reason::KeyRevoked)
    } else if stored.expires_at.is_some_and(|end| end <= facts.read_at) {
        Err(Reason::KeyExpired)
    } else if facts.read_at < stored.not_before {
        Err(Reason::KeyNotYetValid)
    } else if !stored.bounds.admits(source) {
        Err(Reason::KeyAddressRefused)
    } else if facts.subject == Ok(None) {
        // Unlike a token's subject, a key's always has a row.
        Err(Reason::CredentialCorrupt)
    } else {
        check_subject(facts)
    }
}
