//! An OIDC issuer whose tokens are believed.

use std::path::PathBuf;

use url::Url;

use super::Invalid;
use super::subject::SubjectType;

/// The name of the issuer that the `TOLLBOOK_OIDC_*` variables describe.
pub const CONSOLE_ISSUER_NAME: &str = "sso";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Issuer {
    /// Subject ids are `NAME:SUB`. A name has no colon, so two issuers' subjects never collide.
    pub name: String,
    /// What `iss` must equal, to the letter.
    pub url: String,
    pub audiences: Vec<String>,
    pub tokens: TokenKind,
    pub subject_type: SubjectType,
    pub groups_claim: String,
    /// Empty: this issuer does not open the console.
    pub allowed_groups: Vec<String>,
    /// Empty: every allowed group may write.
    pub write_groups: Vec<String>,
    /// Further roots to trust for this issuer.
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    /// The audiences are client ids: `azp`, if present, is one of them, and several `aud`s need it.
    Id,
    /// Access and workload tokens: `aud` holds one of the audiences or, where there is no `aud`,
    /// `client_id` is one. `azp` names the calling client and is not checked.
    Access,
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
