//! From a bearer to a principal, in two steps with the database lookup between them.
//!
//! [`Authenticator::present`] sends the bearer down its one path and checks what can be checked
//! without the database. [`Authenticator::confirm`] holds the result against the stored facts, and
//! is the only maker of a [`Principal`].

mod api_key;
pub mod oidc;
mod static_tokens;

use std::hash::{Hash, Hasher};

use jiff::{SignedDuration, Timestamp};

use crate::config::SettingError;
use crate::config::serve::ServeSettings;
use crate::domain::access::CredentialKind;
use crate::domain::api_key::ApiKey;
use crate::domain::audit::Actor;
use crate::domain::bearer::{self, BearerPath};
use crate::domain::facts::{Caller, Facts, SubjectState};
use crate::domain::issuer::Issuer;
use crate::domain::reason::Reason;
use crate::domain::secret::Secret;
use api_key::KeyVerifier;
use oidc::OidcVerifier;
use static_tokens::StaticTokens;

const PRINCIPAL_LIFETIME: SignedDuration = SignedDuration::from_secs(60);

/// The request's `Authorization` header.
#[derive(Debug)]
pub enum Authorization {
    Absent,
    /// Repeated, or not text.
    Unreadable,
    Value(Secret),
}

/// A caller whose credential is good.
#[derive(Debug)]
pub struct Principal {
    identity: Identity,
    expires_at: Timestamp,
}

impl Principal {
    pub fn actor(&self) -> &Actor {
        &self.identity.actor
    }

    pub fn credential(&self) -> CredentialKind {
        self.identity.credential
    }

    pub fn expires_at(&self) -> Timestamp {
        self.expires_at
    }
}

/// A bearer that is good so far, and has yet to be held against the database.
pub struct Claim(Presented);

enum Presented {
    Key(ApiKey),
    Token(Identity),
}

#[derive(Debug, Clone)]
struct Identity {
    actor: Actor,
    credential: CredentialKind,
    valid_until: Option<Timestamp>,
}

impl Claim {
    pub fn caller(&self) -> Caller {
        match &self.0 {
            Presented::Key(key) => Caller::Key(key.id().clone()),
            Presented::Token(identity) => Caller::Subject(identity.actor.subject.clone()),
        }
    }
}

/// A key's secret is part of its hash, so that with a wrong one a known id fares as an unknown does.
impl Hash for Claim {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Presented::Key(key) => key.hash(state),
            Presented::Token(identity) => identity.actor.subject.hash(state),
        }
    }
}

pub struct Authenticator {
    keys: KeyVerifier,
    oidc: Option<OidcVerifier>,
    static_tokens: StaticTokens,
}

impl Authenticator {
    /// `further_issuers` are the registry's. Opens no connection.
    pub fn new(settings: &ServeSettings, further_issuers: &[Issuer]) -> Result<Self, SettingError> {
        let issuers: Vec<_> = settings.oidc.iter().map(|oidc| &oidc.issuer).chain(further_issuers).cloned().collect();
        if issuers.is_empty() && settings.static_tokens.is_empty() && settings.peppers.current().is_none() {
            return Err(SettingError::new(
                "TOLLBOOK_PEPPER, TOLLBOOK_TOKEN or TOLLBOOK_OIDC_ISSUER",
                "none is set, so no caller could be authenticated; set at least one (`tollbook pepper generate` makes a pepper)",
            ));
        }
        Ok(Self {
            keys: KeyVerifier::new(settings.peppers.clone()),
            oidc: (!issuers.is_empty()).then(|| OidcVerifier::new(issuers)).transpose()?,
            static_tokens: StaticTokens::new(&settings.static_tokens),
        })
    }

    pub fn oidc(&self) -> Option<&OidcVerifier> {
        self.oidc.as_ref()
    }

    pub async fn present(&self, authorization: &Authorization) -> Result<Claim, Reason> {
        let bearer = match authorization {
            Authorization::Absent => return Err(Reason::CredentialMissing),
            Authorization::Unreadable => return Err(Reason::CredentialMalformed),
            Authorization::Value(value) => bearer::from_authorization(value.expose())?,
        };
        Ok(Claim(match (BearerPath::of(bearer, self.oidc.is_some()), &self.oidc) {
            (BearerPath::ApiKey, _) => Presented::Key(ApiKey::parse(bearer).ok_or(Reason::KeyMalformed)?),
            (BearerPath::Oidc, Some(oidc)) => {
                let token = oidc.verify(bearer).await?;
                Presented::Token(Identity {
                    actor: token.actor().clone(),
                    credential: CredentialKind::Oidc(token.standing()),
                    valid_until: Some(token.valid_until()),
                })
            }
            (BearerPath::Oidc, None) => return Err(Reason::TokenIssuerUnknown),
            (BearerPath::Static, _) => Presented::Token(self.static_tokens.identify(bearer)?),
        }))
    }

    /// `facts` are those of [`Claim::caller`].
    pub fn confirm(&self, claim: &Claim, facts: &Facts) -> Result<Principal, Reason> {
        let identity = match &claim.0 {
            Presented::Key(key) => self.keys.verify(key, facts)?,
            Presented::Token(identity) => identity.clone(),
        };
        check_subject(facts)?;
        let longest = Timestamp::now().checked_add(PRINCIPAL_LIFETIME).unwrap_or(Timestamp::MAX);
        Ok(Principal { expires_at: identity.valid_until.map_or(longest, |end| end.min(longest)), identity })
    }
}

/// A subject needs no row, but one that has a row must not be disabled.
pub fn check_subject(facts: &Facts) -> Result<(), Reason> {
    match facts.subject {
        Ok(None | Some(SubjectState::Active)) => Ok(()),
        Ok(Some(SubjectState::Disabled)) => Err(Reason::SubjectDisabled),
        Err(_) => Err(Reason::CredentialCorrupt),
    }
}
