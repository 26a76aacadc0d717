//! The caller of `explain --as`.

use anyhow::bail;

use super::Case;
use crate::authn::oidc::groups;
use crate::domain::Invalid;
use crate::domain::access::CredentialKind;
use crate::domain::audit::Actor;
use crate::domain::group::Groups;
use crate::domain::identity::{Identity, Typing};
use crate::domain::issuer::{CONSOLE_ISSUER_NAME, Issuer};
use crate::domain::subject::{Subject, SubjectType};
use crate::tools::diagnose::token::list;

/// A subject that is taken to show a good credential.
pub struct Supposed {
    subject: Subject,
    groups: Vec<String>,
}

impl Supposed {
    pub fn new(subject: Subject, groups: Vec<String>) -> Result<Self, Invalid> {
        let shared = [Subject::static_token(), Subject::policy_write_token()];
        if subject.kind().can_hold_credentials() || subject.is_peer() || shared.contains(&subject) {
            return Ok(Self { subject, groups });
        }
        let [read, write] = shared;
        Err(Invalid(format!(
            "no credential is that subject's; the shared tokens are {read} and {write}, and a peer is worker:spiffe://…"
        )))
    }

    fn is_peer(&self) -> bool {
        self.subject.is_peer()
    }

    /// Whether its tokens could list groups, and none were given.
    pub(super) fn lacks_groups(&self, issuers: &[Issuer]) -> bool {
        let has_tokens =
            self.issuer(issuers).is_some() || self.subject.is_named_by(CONSOLE_ISSUER_NAME, SubjectType::User);
        has_tokens && self.groups.is_empty()
    }

    /// The issuer whose tokens name such subjects.
    pub(super) fn issuer<'a>(&self, issuers: &'a [Issuer]) -> Option<&'a Issuer> {
        issuers.iter().find(|issuer| self.subject.is_named_by(&issuer.name, issuer.subject_type))
    }

    /// The caller that the policy would be given, and a description of its credential.
    pub(super) fn identity(&self, case: &Case<'_>) -> anyhow::Result<(Identity, String)> {
        let (kind, description) = self.credential(case)?;
        let mut identity = Identity::new(Actor { subject: self.subject.clone(), authentication_id: "".into() }, kind);
        if let Some((issuer, _)) = self.subject.id().split_once(':') {
            identity.groups = Groups::new(issuer, self.groups.iter().map(String::as_str));
        }
        if kind.is_token() {
            identity.typing = self.issuer(case.issuers).map_or(Typing::Assumed, |issuer| issuer.typing);
        }
        if let Some(issuer) = self.issuer(case.issuers) {
            identity.standing =
                groups::standing_of(&self.groups.iter().map(String::as_str).collect::<Vec<_>>(), issuer);
        }
        Ok((identity, description))
    }

    pub(super) fn credential(&self, case: &Case<'_>) -> anyhow::Result<(CredentialKind, String)> {
        let token_of = |issuer: &str| format!("a good OIDC token of the issuer {issuer}");
        let is_console = case.is_for_console();
        Ok(if let Some(issuer) = self.issuer(case.issuers) {
            let held: Vec<_> = self.groups.iter().map(String::as_str).collect();
            let groups = if is_console { format!(" (groups, from --group: {})", list(&held)) } else { String::new() };
            (issuer.credential_kind(), token_of(&issuer.name) + &groups)
        } else if self.subject.is_named_by(CONSOLE_ISSUER_NAME, SubjectType::User) {
            // An administrator's shell seldom has the issuer's settings, and only groups need them.
            if is_console {
                bail!("groups decide this route; set the TOLLBOOK_OIDC_* variables as the gate has them");
            }
            (CredentialKind::SignOn, token_of(CONSOLE_ISSUER_NAME))
        } else if !self.groups.is_empty() {
            bail!("--group is for a subject of a configured issuer, such as user:sso:SUB; an API key has no groups");
        } else if self.is_peer() {
            (CredentialKind::Peer, "a peer, known by mutual TLS".to_owned())
        } else if self.subject == Subject::static_token() {
            (CredentialKind::StaticToken, "the static token".to_owned())
        } else if self.subject == Subject::policy_write_token() {
            (CredentialKind::PolicyWriteToken, "the policy-write token".to_owned())
        } else {
            (CredentialKind::ApiKey, "a good API key".to_owned())
        })
    }
}
