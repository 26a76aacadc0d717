//! A backend, given as `HOST:PORT` or as a URL, and what Envoy must do to reach it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;
use serde_json::{Value, json};
use url::{Host, Position, Url};

use super::prefix::Prefix;
use super::{Upstream, tls, with_field};
use crate::domain::Invalid;

#[derive(Debug, Clone, PartialEq)]
pub struct Backend {
    upstream: Upstream,
    /// The `Host` that it is sent. Only a URL has one: `HOST:PORT` gets the client's.
    pub(super) authority: Option<String>,
    /// The URL's path, which takes the place of its service's prefix.
    pub(super) path: Option<Prefix>,
    pub(super) is_https: bool,
    /// The CAs of which one must have signed its certificate. `None` for the system's.
    pub(super) ca: Option<PathBuf>,
}

impl Backend {
    /// A server that is sent its own `Host`, as `http://HOST:PORT` would be.
    pub(super) fn by_own_name(upstream: Upstream) -> Self {
        Self { authority: Some(upstream.to_string()), ..upstream.into() }
    }

    /// A cluster that reaches it over HTTP/1.1.
    pub(super) fn cluster(&self, name: &str) -> Result<Value> {
        self.with_tls(self.upstream.cluster(name), "http/1.1")
    }

    pub(super) fn http2_cluster(&self, name: &str) -> Result<Value> {
        self.with_tls(self.upstream.http2_cluster(name), "h2")
    }

    /// A route's action, which sends a request to this backend's `cluster`.
    pub(super) fn forward(&self, cluster: &str, timeout: &str) -> Value {
        let action = json!({ "cluster": cluster, "timeout": timeout });
        match &self.authority {
            Some(authority) => with_field(action, "host_rewrite_literal", json!(authority)),
            None => action,
        }
    }

    fn with_tls(&self, cluster: Value, protocol: &str) -> Result<Value> {
        if !self.is_https {
            return Ok(cluster);
        }
        Ok(with_field(cluster, "transport_socket", tls::for_backend(self.ca.as_deref(), &self.upstream, protocol)?))
    }
}

impl From<Upstream> for Backend {
    fn from(upstream: Upstream) -> Self {
        Self { upstream, authority: None, path: None, is_https: false, ca: None }
    }
}

impl From<SocketAddr> for Backend {
    fn from(address: SocketAddr) -> Self {
        Upstream::from(address).into()
    }
}

impl FromStr for Backend {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let wrong = || Invalid::new("must be an http or https URL with no login, query or fragment, or HOST:PORT");
        let Some((_, after_scheme)) = text.split_once("://") else {
            return Ok(text.parse::<Upstream>().map_err(|_| wrong())?.into());
        };
        let url = Url::parse(text).map_err(|_| wrong())?;
        if !matches!(url.scheme(), "http" | "https") || text.contains(['@', '?', '#', '\\']) {
            return Err(wrong());
        }
        let (host, port) = (url.host().ok_or_else(wrong)?, url.port_or_known_default().ok_or_else(wrong)?);
        // The parser would take 10.7 for 10.0.0.7.
        if matches!(host, Host::Ipv4(_)) && !after_scheme.starts_with(&host.to_string()) {
            return Err(wrong());
        }
        // As it was written, since the parser would resolve `..`.
        let path = after_scheme.split_once('/').map(|(_, path)| path).filter(|path| !path.is_empty());
        let path = path.map(|path| format!("/{path}").parse()).transpose();
        Ok(Self {
            upstream: format!("{host}:{port}").parse().map_err(|_| wrong())?,
            authority: Some(url[Position::BeforeHost..Position::AfterPort].to_owned()),
            path: path.map_err(|why| Invalid(format!("has a path that {why}")))?,
            is_https: url.scheme() == "https",
            ca: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_the_host_as_a_client_of_it_would() {
        for (text, upstream, authority) in [
            ("api:80", "api:80", None),
            ("http://api", "api:80", Some("api")),
            ("https://API.example.com:443/", "api.example.com:443", Some("api.example.com")),
            ("http://[::1]:8000/mcp", "[::1]:8000", Some("[::1]:8000")),
        ] {
            let backend: Backend = text.parse().unwrap();
            assert_eq!((backend.upstream.to_string().as_str(), backend.authority.as_deref()), (upstream, authority));
        }
    }

    #[test]
    fn near_misses_are_refused() {
        for text in
            ["api", "ftp://api", "http://me:pw@api", "http://api?a", "http://api:0", "http://10.7", "http://a%b"]
        {
            assert!(text.parse::<Backend>().is_err(), "{text}");
        }
        for path in ["/a/../b", "//a", "/a%2fb", "/a;b", "\\a"] {
            assert!(format!("http://api{path}").parse::<Backend>().is_err(), "{path}");
        }
    }
}
