//! What is kept of a good token. It is worked out once, and shared by every request that shows the token.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::token_cache::TokenDigest;
use super::{audience, claims, groups};
use crate::domain::access::CredentialKind;
use crate::domain::audit::Actor;
use crate::domain::group::Groups;
use crate::domain::identity::{Standing, Typing};
use crate::domain::issuer::{Issuer, is_same_audience};
use crate::domain::person::ClaimedPerson;
use crate::domain::reason::Reason;

const MAX_CLAIMS: usize = 256;
const MAX_CLAIM_BYTES: usize = 1024;
/// An estimate of what a pointer and the allocator add to each string.
const STRING_OVERHEAD_BYTES: usize = 40;

/// Only [`super::OidcVerifier::verify`] makes one.
pub struct VerifiedToken {
    actor: Actor,
    kind: CredentialKind,
    standing: Standing,
    typing: Typing,
    person: Option<Arc<ClaimedPerson>>,
    issued_at: Timestamp,
    valid_until: Timestamp,
    groups: Groups,
    audiences: Vec<Box<str>>,
    claims: HashMap<Box<str>, Box<str>>,
}

impl VerifiedToken {
    /// The caller has checked the signature and the audience.
    pub(super) fn new(
        all: &Value,
        issuer: &Issuer,
        acted_for: Option<&Issuer>,
        digest: &TokenDigest,
        now: Timestamp,
    ) -> Result<Self, Reason> {
        let valid_until = claims::check_dates(all, now)?;
        Ok(Self {
            actor: Actor { subject: claims::subject(all, issuer)?, authentication_id: digest.authentication_id() },
            kind: issuer.credential_kind(),
            standing: groups::standing(all, issuer),
            typing: issuer.typing,
            person: claims::person(all, issuer, acted_for)?.map(Arc::new),
            issued_at: claims::issued_at(all)?,
            valid_until,
            groups: Groups::new(&issuer.name, groups::under(all, &issuer.groups_claim).unwrap_or_default()),
            audiences: audience::of(all).into_iter().map(Into::into).collect(),
            claims: all.as_object().into_iter().flatten().filter_map(scalar).take(MAX_CLAIMS).collect(),
        })
    }

    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    pub fn kind(&self) -> CredentialKind {
        self.kind
    }

    pub fn standing(&self) -> Standing {
        self.standing
    }

    pub fn typing(&self) -> Typing {
        self.typing
    }

    pub fn person(&self) -> Option<&Arc<ClaimedPerson>> {
        self.person.as_ref()
    }

    pub fn issued_at(&self) -> Timestamp {
        self.issued_at
    }

    /// `exp` plus the leeway.
    pub fn valid_until(&self) -> Timestamp {
        self.valid_until
    }

    /// The groups in the claim that the issuer's settings name.
    pub fn groups(&self) -> &Groups {
        &self.groups
    }

    /// A top-level string, number or boolean. One that is too long counts as absent, and is never cut.
    pub fn claim(&self, name: &str) -> Option<&str> {
        self.claims.get(name).map(AsRef::as_ref)
    }

    pub fn audiences(&self) -> &[Box<str>] {
        &self.audiences
    }

    pub fn has_audience(&self, audience: &str) -> bool {
        self.audiences.iter().any(|listed| is_same_audience(listed, audience))
    }

    /// An estimate of the memory that its strings take.
    pub(super) fn heap_bytes(&self) -> usize {
        let of_person = self.person.iter().flat_map(|it| &it.acts_for).flat_map(|(_, groups)| groups.as_slice());
        let groups = self.groups().as_slice().iter().chain(of_person).map(|group| group.id().len());
        let others = self.claims.iter().flat_map(|(name, value)| [name, value]).chain(&self.audiences);
        let lengths = groups.chain(others.map(|text| text.len())).chain([self.actor.subject.id().len(); 2]);
        lengths.map(|length| length + STRING_OVERHEAD_BYTES).sum()
    }
}

/// Claims are personal, so they stay out of logs.
impl fmt::Debug for VerifiedToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerifiedToken").field("actor", &self.actor).finish_non_exhaustive()
    }
}

fn scalar((name, value): (&String, &Value)) -> Option<(Box<str>, Box<str>)> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => return None,
    };
    (name.len().max(text.len()) <= MAX_CLAIM_BYTES).then(|| (name.as_str().into(), text.into()))
}
