//! An MCP server's name in OAuth, and the metadata (RFC 9728) from which a client learns where to sign in.

use std::str::FromStr;

use serde::Serialize;
use serde_json::json;
use url::Url;

use crate::domain::Invalid;
use crate::domain::issuer::{Issuer, is_same_audience};

pub const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

/// The URL at which clients reach the server. Tokens for it have this in `aud`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Resource {
    text: String,
    #[serde(skip)]
    url: Url,
    /// What tokens have in `aud` instead, where their issuer does not put the URL there.
    #[serde(skip)]
    audience: Option<String>,
}

impl FromStr for Resource {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // Clients compare it as text, after they have normalized their own.
        let is_normal = |url: &Url| is_same_audience(&(url.origin().ascii_serialization() + url.path()), text);
        match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "https" | "http") && is_normal(&url) => {
                Ok(Self { text: text.to_owned(), url, audience: None })
            }
            _ => Err(Invalid::new(
                "`resource` is the server's URL as clients call it, such as https://db.example.com/mcp, \
                 with a host in lower case and no query, fragment or default port",
            )),
        }
    }
}

impl Resource {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn with_audience(self, audience: Option<String>) -> Self {
        Self { audience, ..self }
    }

    pub fn audience(&self) -> &str {
        self.audience.as_deref().unwrap_or(&self.text)
    }

    pub fn path(&self) -> &str {
        self.url.path()
    }

    pub fn metadata_url(&self) -> String {
        let path = Some(self.path()).filter(|path| *path != "/").unwrap_or_default();
        format!("{}{WELL_KNOWN}{path}", self.url.origin().ascii_serialization())
    }

    /// The issuers whose tokens can be for this resource.
    pub fn issuers<'a>(&'a self, all: &'a [Issuer]) -> impl Iterator<Item = &'a Issuer> {
        all.iter().filter(|issuer| issuer.has_audience(self.audience()))
    }

    /// Why no token could be good for this resource, with the fix.
    pub fn lacks_issuer(&self, all: &[Issuer]) -> Option<String> {
        let fix = match self.issuers(all).find(|it| self.audience.is_some() || !it.is_entra_v2()) {
            Some(_) => return None,
            None if self.issuers(all).next().is_some() => {
                "Entra ID puts the application's client id in `aud`; give that as `audience` in the route's `mcp`"
            }
            None => "add it to an issuer's `audiences`, or remove `resource` if callers use keys",
        };
        Some(format!("no issuer's tokens can be for {}, so no client could sign in: {fix}", self.audience()))
    }

    pub fn metadata(&self, issuers: &[Issuer], scopes: &[String]) -> String {
        // Clients send their user to the first.
        let servers: Vec<_> =
            self.issuers(issuers).filter(|issuer| issuer.signs_people_in()).map(|issuer| &issuer.url).collect();
        let mut metadata =
            json!({"resource": self.text, "authorization_servers": servers, "bearer_methods_supported": ["header"]});
        if let Some(fields) = metadata.as_object_mut().filter(|_| !scopes.is_empty()) {
            fields.insert("scopes_supported".to_owned(), json!(scopes));
        }
        metadata.to_string()
    }
}

/// The path of the resource whose metadata is at `target`.
pub fn described_at(target: &str) -> Option<&str> {
    match target.strip_prefix(WELL_KNOWN)? {
        "" => Some("/"),
        path => path.starts_with('/').then_some(path),
    }
}
