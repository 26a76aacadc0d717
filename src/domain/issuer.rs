//! An OIDC issuer whose tokens are believed.

use std::path::{Path, PathBuf};

use url::Url;

use super::Invalid;
use super::access::CredentialKind;
use super::identity::Typing;
use super::subject::SubjectType;

/// The name of the issuer that the `TOLLBOOK_OIDC_*` variables describe.
pub const CONSOLE_ISSUER_NAME: &str = "sso";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Issuer {
    /// Subject ids are `NAME:SUB`. A name has no colon, so two issuers' subjects never collide.
    pub name: String,
    /// What `iss` must equal, to the letter. It is an https URL wherever the keys come by discovery.
    pub url: String,
    pub audiences: Vec<String>,
    pub tokens: TokenKind,
    pub subject_type: SubjectType,
    pub typing: Typing,
    /// Like `groups_claim`, a literal name or a JSON Pointer.
    pub subject_claim: String,
    pub groups_claim: String,
    /// Names the person, alike in all entries of this `url`. `None`: the subject's claim does.
    pub person_claim: Option<String>,
    /// The entry under whose name a person holds the roles that cap this one's agents.
    pub acts_for: Option<String>,
    /// Empty: this issuer does not open the console.
    pub allowed_groups: Vec<String>,
    /// Empty: every allowed group may write.
    pub write_groups: Vec<String>,
    /// Its tokens are for planning and applying access files in the portal, and for nothing else.
    pub applies_access: bool,
    /// Further roots to trust for this issuer.
    pub ca_file: Option<PathBuf>,
    pub keys: KeySource,
    /// Holds a token that the gate shows when it fetches the keys.
    pub bearer_file: Option<PathBuf>,
}

impl Issuer {
    /// With every optional setting at its default.
    pub fn new(name: &str, url: &str, audiences: Vec<String>) -> Self {
        Self {
            name: name.to_owned(),
            url: url.to_owned(),
            audiences,
            tokens: TokenKind::Id,
            subject_type: SubjectType::User,
            typing: Typing::Assumed,
            subject_claim: "sub".to_owned(),
            groups_claim: "groups".to_owned(),
            person_claim: None,
            acts_for: None,
            allowed_groups: Vec::new(),
            write_groups: Vec::new(),
            applies_access: false,
            ca_file: None,
            keys: KeySource::Discovery,
            bearer_file: None,
        }
    }

    pub fn credential_kind(&self) -> CredentialKind {
        match self.name.as_str() {
            CONSOLE_ISSUER_NAME => CredentialKind::SignOn,
            _ if self.applies_access => CredentialKind::Job,
            _ => CredentialKind::Token,
        }
    }

    pub fn has_audience(&self, audience: &str) -> bool {
        self.audiences.iter().any(|ours| is_same_audience(ours, audience))
    }

    /// A CI system or a cluster issues tokens to programs, and has no page to send a person to.
    pub fn signs_people_in(&self) -> bool {
        self.has_people() && self.url.starts_with("https://")
    }

    pub fn has_people(&self) -> bool {
        self.subject_type != SubjectType::ApiApp
    }

    pub fn person_claim(&self) -> &str {
        self.person_claim.as_ref().unwrap_or(&self.subject_claim)
    }

    /// Whether the subject `NAME:ID` is simply the person `ID`.
    pub fn names_people_by_subject(&self) -> bool {
        is_same_claim(self.person_claim(), &self.subject_claim)
    }

    /// The entry that `acts_for` names, or why it cannot be that one.
    pub fn acted_for<'a>(&self, all: &'a [Self]) -> Result<Option<&'a Self>, String> {
        let Some(name) = &self.acts_for else { return Ok(None) };
        let why_not = match all.iter().find(|other| other.name == *name) {
            None if name == CONSOLE_ISSUER_NAME => "which is not configured; set the TOLLBOOK_OIDC_* variables",
            None => "which is no issuer; name `sso` or another entry",
            Some(other) if other.subject_type != SubjectType::User => {
                "whose subjects are no users; name the people's entry"
            }
            Some(other) if other.url != self.url => {
                "which has another url, and so other people; name an entry with the same url"
            }
            Some(other) if !other.names_people_by_subject() => {
                "whose person claim is not its subject's claim; name an entry whose subjects are named by the person"
            }
            Some(other) => return Ok(Some(other)),
        };
        Err(format!("the issuer {} acts for {name}, {why_not}", self.name))
    }

    pub fn is_entra_v2(&self) -> bool {
        self.url.starts_with("https://login.microsoftonline.") && self.url.ends_with("/v2.0")
    }

    /// Why the two issuers cannot both be configured. Names keep subjects apart, and a token's `iss` and
    /// audience must pick one issuer.
    pub fn clash_with(&self, other: &Self) -> Option<String> {
        if self.name == other.name {
            return Some(format!("two issuers are named {}, so their subjects would collide; rename one", self.name));
        }
        let shared = self.audiences.iter().find(|audience| self.url == other.url && other.has_audience(audience))?;
        Some(format!(
            "the issuers {} and {} both have the url {} and the audience {shared:?}; give each its own audiences",
            other.name, self.name, self.url
        ))
    }

    /// Makes its relative paths start at `directory`.
    pub fn resolve_paths(&mut self, directory: &Path) {
        let key_file = if let KeySource::File(path) = &mut self.keys { Some(path) } else { None };
        for path in [self.ca_file.as_mut(), self.bearer_file.as_mut(), key_file].into_iter().flatten() {
            *path = directory.join(&path);
        }
    }
}

/// Where an issuer's signing keys come from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KeySource {
    Discovery,
    Url(String),
    File(PathBuf),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    /// The audiences are client ids: `azp`, if present, is one of them, and several `aud`s need it.
    Id,
    /// Access and workload tokens: `aud` holds one of the audiences or, where there is no `aud`,
    /// `client_id` is one. `azp` names the calling client and is not checked.
    Access,
}

/// A top-level claim can be written as its name or as a pointer.
pub fn is_same_claim(one: &str, other: &str) -> bool {
    one.trim_start_matches('/') == other.trim_start_matches('/')
}

/// Clients and issuers differ on whether a URL with no path ends in a slash. Any other audience is exact.
pub fn is_same_audience(one: &str, other: &str) -> bool {
    let is_origin = |text: &str| text.split_once("://").is_some_and(|(_, host)| !host.contains('/'));
    let adds_slash = |short: &str, long: &str| long.strip_suffix('/') == Some(short) && is_origin(short);
    one == other || adds_slash(one, other) || adds_slash(other, one)
}

/// An absolute https URL with no query, fragment or user info.
pub fn parse_https_url(text: &str) -> Result<Url, Invalid> {
    // The URL parser forgives `https:host` and drops tabs, but `iss` is compared as text.
    let is_plain = text.starts_with("https://") && text.bytes().all(|b| b.is_ascii_graphic() && b != b'\\');
    Url::parse(text)
        .ok()
        .filter(|url| is_plain && url.query().is_none() && url.fragment().is_none())
        .filter(|url| url.username().is_empty() && url.password().is_none())
        .ok_or_else(|| Invalid::new("must be an absolute https URL with no query, fragment or user info"))
}
