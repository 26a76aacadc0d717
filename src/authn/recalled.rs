//! A credential that was good a while ago, without its secret. It can be checked against newer facts, to see whether
//! what it was used for may go on. It never admits a request.

use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::api_key::{check_alive, identity_of};
use super::oidc::groups;
use super::{Principal, check_subject};
use crate::domain::access::CredentialKind;
use crate::domain::audit::Actor;
use crate::domain::facts::{Caller, FactQuery, Facts};
use crate::domain::group::{GroupId, Groups};
use crate::domain::identifier::ProjectId;
use crate::domain::identity::{Identity, Standing, Typing};
use crate::domain::issuer::{Issuer, is_same_audience};
use crate::domain::person::ClaimedPerson;
use crate::domain::reason::Reason;
use crate::domain::subject::Subject;

#[derive(Clone, Serialize, Deserialize)]
pub struct Recalled {
    pub subject: Subject,
    authentication_id: String,
    kind: CredentialKind,
    source: Option<IpAddr>,
    token: Option<Box<Token>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Token {
    groups: Groups,
    standing: Standing,
    typing: Typing,
    person: Option<ClaimedPerson>,
    audiences: Vec<Box<str>>,
    issued_at: Timestamp,
    valid_until: Timestamp,
}

impl Principal {
    pub fn to_recall(&self, source: Option<IpAddr>) -> Recalled {
        let token = self.token().map(|token| {
            Box::new(Token {
                groups: token.groups().clone(),
                standing: token.standing(),
                typing: token.typing(),
                person: token.person().map(|person| (**person).clone()),
                audiences: token.audiences().to_vec(),
                issued_at: token.issued_at(),
                valid_until: token.valid_until(),
            })
        });
        let Actor { subject, authentication_id } = &self.identity.actor;
        Recalled {
            subject: subject.clone(),
            authentication_id: authentication_id.to_string(),
            kind: self.identity.credential,
            source,
            token,
        }
    }
}

impl Recalled {
    /// Somebody who is known by name alone.
    pub fn named(subject: Subject) -> Self {
        Self { subject, authentication_id: String::new(), kind: CredentialKind::Peer, source: None, token: None }
    }

    pub fn actor(&self) -> Actor {
        Actor { subject: self.subject.clone(), authentication_id: self.authentication_id.as_str().into() }
    }

    pub fn query(&self, project: Option<&ProjectId>) -> FactQuery {
        let key = self.actor().key_id().and_then(|id| id.parse().ok());
        let caller = key.map_or_else(|| Caller::Subject(self.subject.clone()), Caller::Key);
        let (groups, person) =
            self.token.as_ref().map(|it| (it.groups.clone(), it.person.clone().map(Arc::new))).unwrap_or_default();
        FactQuery { caller, groups, person, project: project.cloned() }
    }

    /// `facts` are the answer to [`Self::query`]. A token's own expiry plays no part.
    pub fn confirm(&self, facts: &Facts) -> Result<Identity, Reason> {
        if self.kind == CredentialKind::ApiKey {
            let stored =
                facts.key.as_ref().map_err(|_| Reason::CredentialCorrupt)?.as_ref().ok_or(Reason::KeyUnknown)?;
            check_alive(stored, facts, self.source)?;
            // Each secret has a version of its own.
            let in_grace = stored.former.as_deref().filter(|former| facts.read_at < former.ends_at);
            let mut identities = [None, in_grace].into_iter().map(|former| identity_of(stored, former));
            let is_ours = |it: &Identity| *it.actor.authentication_id == self.authentication_id;
            return identities.find(is_ours).ok_or(Reason::KeySecretMismatch);
        }
        check_subject(facts)?;
        let Some(token) = &self.token else { return Ok(Identity::new(self.actor(), self.kind)) };
        super::check_sign_out(token.issued_at, facts)?;
        Ok(Identity::of_token(self.actor(), self.kind, token.groups.clone(), token.standing, token.typing))
    }

    pub fn token_ends(&self) -> Option<Timestamp> {
        Some(self.token.as_ref()?.valid_until)
    }

    /// As these issuers would read its token, for a route that asks for `audience`.
    pub fn under(&self, issuers: &[Issuer], audience: Option<&str>) -> Result<Self, Reason> {
        let mut recalled = self.clone();
        let Some(token) = &mut recalled.token else { return Ok(recalled) };
        let issuer = issuers.iter().find(|issuer| self.subject.is_named_by(&issuer.name, issuer.subject_type));
        let issuer = issuer.ok_or(Reason::TokenIssuerUnknown)?;
        let has = |wanted: &str| token.audiences.iter().any(|listed| is_same_audience(listed, wanted));
        if !issuer.audiences.iter().any(|it| has(it)) || !audience.is_none_or(has) {
            return Err(Reason::TokenAudienceMismatch);
        }
        if matches!(token.standing, Standing::Writer | Standing::Reader | Standing::NotInGroups) {
            let names: Vec<_> = token.groups.as_slice().iter().map(GroupId::name).collect();
            token.standing = groups::standing_of(&names, issuer);
        }
        token.typing = issuer.typing;
        Ok(recalled)
    }
}
