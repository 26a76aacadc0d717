//! From a bearer to a principal, in two steps with the database lookup between them.
//!
//! [`Authenticator::present`] sends the bearer down its one path and checks what can be checked
//! without the database. [`Authenticator::confirm`] checks the result against the stored facts, and
//! is the only maker of a [`Principal`].

mod api_key;
pub mod oidc;
mod recalled;
mod static_tokens;

use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;

use crate::config::SettingError;
use crate::config::oidc::all_issuers;
use crate::config::serve::CredentialSettings;
use crate::domain::access::CredentialKind;
use crate::domain::address_voucher;
use crate::domain::api_key::ApiKey;
use crate::domain::audit::Actor;
use crate::domain::bearer::BearerPath;
use crate::domain::carrier::Offered;
use crate::domain::details::RefusedIdentity;
use crate::domain::facts::{Caller, FactQuery, Facts, SubjectState};
use crate::domain::group::Groups;
use crate::domain::identifier::ProjectId;
use crate::domain::identity::Identity;
use crate::domain::imported_key::{Digests, ImportedKeyPattern, TokenHash};
use crate::domain::issuer::Issuer;
use crate::domain::person::People;
use crate::domain::reason::Reason;
use crate::domain::subject::{Subject, SubjectType};
use crate::mcp::resource::Resource;
use api_key::KeyVerifier;
use oidc::{FetchCounts, OidcVerifier, VerifiedToken};
pub use recalled::Recalled;
use static_tokens::StaticTokens;

/// A caller whose credential is good. The fields are private, so that no caller can be admitted
/// whose credential was not checked against the database.
#[derive(Debug)]
pub struct Principal {
    identity: Identity,
    token: Option<Arc<VerifiedToken>>,
}

impl Principal {
    /// A token must have been issued for an MCP server's resource. A key or a peer names none.
    pub fn for_resource(self, resource: Option<&Resource>) -> Result<Self, Rejection> {
        match self.token.as_ref().zip(resource) {
            Some((token, resource)) if !token.has_audience(resource.audience()) => {
                Err(Reason::TokenAudienceMismatch.into())
            }
            _ => Ok(self),
        }
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn token(&self) -> Option<&VerifiedToken> {
        self.token.as_deref()
    }
}

/// Why a request has no principal.
#[derive(Debug)]
pub struct Rejection {
    pub reason: Reason,
    pub proven: Option<RefusedIdentity>,
}

impl From<Reason> for Rejection {
    fn from(reason: Reason) -> Self {
        Self { reason, proven: None }
    }
}

/// A credential that is good so far, and has yet to be checked against the database.
pub struct PresentedCredential(Presented);

enum Presented {
    Key(ApiKey),
    ImportedKey(TokenHash, Digests),
    Token(Arc<VerifiedToken>),
    /// Known with no lookup, as a static token or a peer is.
    Identified(Identity),
}

impl PresentedCredential {
    pub fn query(&self, project: Option<&ProjectId>) -> FactQuery {
        let (caller, groups) = match &self.0 {
            Presented::Key(key) => (Caller::Key(key.id().clone()), Groups::default()),
            Presented::ImportedKey(_, digests) => (Caller::ImportedKey(digests.clone()), Groups::default()),
            Presented::Token(token) => (Caller::Subject(token.actor().subject.clone()), token.groups().clone()),
            Presented::Identified(identity) => (Caller::Subject(identity.actor.subject.clone()), Groups::default()),
        };
        let person = if let Presented::Token(token) = &self.0 { token.person().cloned() } else { None };
        FactQuery { caller, groups, person, project: project.cloned() }
    }
}

/// What tells two credentials of one caller apart in the cache. A key's secret is part of it, so
/// that a wrong secret misses the cache and takes as long for a known id as for an unknown one.
impl Hash for PresentedCredential {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Presented::Key(key) => key.hash(state),
            Presented::Token(token) => (token.groups(), token.person()).hash(state),
            Presented::ImportedKey(..) | Presented::Identified(_) => {}
        }
    }
}

pub struct Authenticator {
    keys: KeyVerifier,
    imported_keys: Option<ImportedKeyPattern>,
    oidc: Option<OidcVerifier>,
    people: Arc<People>,
    static_tokens: StaticTokens,
}

impl Authenticator {
    /// `further_issuers` are the registry's. Opens no connection.
    pub fn new(settings: &CredentialSettings, further_issuers: &[Issuer]) -> Result<Self, SettingError> {
        Self::counting_in(&FetchCounts::default(), settings, further_issuers)
    }

    pub fn counting_in(
        fetches: &FetchCounts,
        settings: &CredentialSettings,
        further_issuers: &[Issuer],
    ) -> Result<Self, SettingError> {
        let issuers = all_issuers(settings.oidc.as_ref(), further_issuers);
        if issuers.is_empty() && settings.static_tokens.is_empty() && settings.peppers.current().is_none() {
            return Err(SettingError::new(
                "TOLLBOOK_PEPPER, TOLLBOOK_TOKEN or TOLLBOOK_OIDC_ISSUER",
                "none is set, so no caller could be authenticated; set at least one (`tollbook pepper generate` makes a pepper)",
            ));
        }
        Ok(Self {
            keys: KeyVerifier::new(settings.peppers.clone()),
            imported_keys: settings.imported_keys.clone(),
            people: Arc::new(People::of(&issuers)),
            oidc: (!issuers.is_empty()).then(|| OidcVerifier::counting_in(fetches, issuers)).transpose()?,
            static_tokens: StaticTokens::new(&settings.static_tokens),
        })
    }

    pub fn oidc(&self) -> Option<&OidcVerifier> {
        self.oidc.as_ref()
    }

    pub fn people(&self) -> &Arc<People> {
        &self.people
    }

    /// For the portal, which would otherwise not know where a key that is bound to addresses is being used from.
    pub fn vouch_for(&self, offered: &Offered, source: IpAddr) -> Option<String> {
        address_voucher::write(self.keys.peppers().current()?, offered, source, Timestamp::now())
    }

    pub fn path_of(&self, bearer: &str) -> BearerPath {
        BearerPath::of(bearer, self.oidc.is_some(), self.imported_keys.as_ref())
    }

    pub async fn present(&self, offered: &Offered, source: Option<IpAddr>) -> Result<PresentedCredential, Reason> {
        let bearer = match offered {
            Offered::Nothing => return Err(Reason::CredentialMissing),
            Offered::OtherScheme | Offered::Unreadable => return Err(Reason::CredentialMalformed),
            Offered::Conflicting => return Err(Reason::CredentialsConflict),
            Offered::Peer(name) => return Ok(PresentedCredential(Presented::Identified(identify_peer(name)?))),
            Offered::Token(token) | Offered::Session(token) => token.expose(),
        };
        Ok(PresentedCredential(match (self.path_of(bearer), &self.oidc) {
            (BearerPath::ApiKey, _) => Presented::Key(ApiKey::parse(bearer).ok_or(Reason::KeyMalformed)?),
            (BearerPath::Oidc, Some(oidc)) => Presented::Token(oidc.verify_from(bearer, source).await?),
            (BearerPath::Oidc, None) => return Err(Reason::TokenIssuerUnknown),
            (BearerPath::ImportedKey, _) => {
                let hash = TokenHash::of(bearer);
                let digests = self.keys.digests(&hash);
                Presented::ImportedKey(hash, digests)
            }
            (BearerPath::Static, _) => Presented::Identified(self.static_tokens.identify(bearer)?),
        }))
    }

    /// `facts` are the answer to [`PresentedCredential::query`].
    pub fn confirm(
        &self,
        credential: &PresentedCredential,
        facts: &Facts,
        source: Option<IpAddr>,
    ) -> Result<Principal, Rejection> {
        let (identity, token) = match &credential.0 {
            Presented::Key(key) => (self.keys.verify(|pepper| key.digest(pepper), facts, source)?, None),
            Presented::ImportedKey(hash, _) => (self.keys.verify(|pepper| hash.digest(pepper), facts, source)?, None),
            Presented::Token(token) => (
                Identity::of_token(
                    token.actor().clone(),
                    token.kind(),
                    token.groups().clone(),
                    token.standing(),
                    token.typing(),
                ),
                Some(token.clone()),
            ),
            Presented::Identified(identity) => (identity.clone(), None),
        };
        check_subject(facts)
            .and_then(|()| token.as_ref().map_or(Ok(()), |it| check_sign_out(it.issued_at(), facts)))
            .map_err(|reason| Rejection {
            reason,
            proven: Some(RefusedIdentity { subject: identity.actor.subject.clone(), key: None }),
        })?;
        Ok(Principal { identity, token })
    }
}

/// Envoy falls back to a certificate's DNS name or subject, which is no identity in a mesh.
fn identify_peer(name: &str) -> Result<Identity, Reason> {
    let subject = Subject::new(SubjectType::Worker, name).ok().filter(Subject::is_peer);
    let actor = Actor { subject: subject.ok_or(Reason::CredentialMissing)?, authentication_id: "peer:mtls".into() };
    Ok(Identity::new(actor, CredentialKind::Peer))
}

fn check_sign_out(issued_at: Timestamp, facts: &Facts) -> Result<(), Reason> {
    match facts.person.as_ref().and_then(|person| person.signed_out_at) {
        Some(signed_out_at) if issued_at <= signed_out_at => Err(Reason::TokenSignedOut),
        _ => Ok(()),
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
