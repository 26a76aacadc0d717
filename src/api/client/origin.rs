//! Where a token may go: to one origin, over TLS unless that is this machine, and through no redirect.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::{Certificate, redirect};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::config::client::CA_FILE;
use crate::domain::Invalid;
use crate::support::pem_file;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The scheme, host and port at which Envoy serves the portal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Origin(Url);

impl Origin {
    pub fn url(&self) -> &Url {
        &self.0
    }
}

impl FromStr for Origin {
    type Err = Invalid;

    /// The address of the portal's page will do, as it is copied from a browser.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_ours = |url: &Url| ["", "/tollbook", "/tollbook/v1"].contains(&url.path().trim_end_matches('/'));
        let url = Url::parse(text).ok().filter(|url| is_ours(url) && url.username().is_empty());
        let url = url.filter(|url| ["http", "https"].contains(&url.scheme()) && url.password().is_none());
        let url = url.and_then(|url| url.join("/").ok());
        let url =
            url.ok_or_else(|| Invalid::new("must be the gateway's address, such as https://gateway.example.com"))?;
        if url.scheme() == "http" && !is_loopback(&url) {
            return Err(Invalid::new("must begin https://, since a token goes there; http is for this machine alone"));
        }
        Ok(Self(url))
    }
}

impl TryFrom<String> for Origin {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl From<Origin> for String {
    fn from(origin: Origin) -> Self {
        origin.to_string()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The roots to trust besides the system's, for the portal and for the identity provider.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Trust {
    pub ca_file: Option<PathBuf>,
}

impl Trust {
    pub(super) fn client(&self, url: &Url, timeout: Duration) -> anyhow::Result<reqwest::Client> {
        let roots = self.ca_file.as_deref().map(pem_file::certificates).transpose();
        let roots = roots.map_err(anyhow::Error::msg).context(CA_FILE)?;
        let roots: Result<Vec<_>, _> = roots.iter().flatten().map(|der| Certificate::from_der(der)).collect();
        let builder = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(timeout)
            .user_agent(concat!("tollbook/", env!("CARGO_PKG_VERSION")));
        let builder = match url.scheme() {
            "https" => builder.tls_certs_merge(roots?),
            // A container may have no roots, and needs none for this.
            _ => builder.tls_certs_only([]),
        };
        // A proxy would read a plain request, and means another machine by `localhost`.
        let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
        builder.build().with_context(|| format!("cannot load certificates to trust; name a PEM file in {CA_FILE}"))
    }
}

pub(super) async fn body_of(mut response: reqwest::Response, max_bytes: usize) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        ensure!(body.len() + chunk.len() <= max_bytes, "it is over {} KiB", max_bytes / 1024);
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub(super) fn cause(error: reqwest::Error) -> String {
    let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
    match cause.contains("UnknownIssuer") {
        true => format!("{cause}; name the certificate's CA in {CA_FILE}"),
        false => cause,
    }
}
