//! The addresses that Envoy connects to.

use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::slice;
use std::str::FromStr;

use serde_json::{Value, json};

use crate::domain::Invalid;

const MAX_NAME_BYTES: usize = 253;

/// An IP address or a DNS name, and a port.
#[derive(Debug, Clone, PartialEq)]
pub struct Upstream {
    pub(super) host: String,
    pub(super) is_name: bool,
    port: u16,
}

impl Upstream {
    pub(super) fn socket_address(&self) -> Value {
        json!({ "socket_address": { "address": self.host, "port_value": self.port } })
    }

    /// A cluster that reaches this backend over HTTP/1.1.
    pub(super) fn cluster(&self, name: &str) -> Value {
        // A server on `localhost` may listen on either loopback address, and this has Envoy try both.
        let (discovery, family) = match self.host.as_str() {
            "localhost" => ("LOGICAL_DNS", "ALL"),
            _ => (discovery(slice::from_ref(self)), "V4_PREFERRED"),
        };
        json!({
            "name": name,
            "type": discovery,
            "dns_lookup_family": family,
            "load_assignment": endpoints(name, slice::from_ref(self)),
            "connect_timeout": "5s",
            // At Envoy's default of 1,024, one caller's open streams would shut out every other request.
            "circuit_breakers": { "thresholds": [{ "max_connections": 50_000, "max_requests": 50_000 }] },
        })
    }

    pub(super) fn http2_cluster(&self, name: &str) -> Value {
        const OPTIONS: &str = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
        let options = json!({
            "@type": format!("type.googleapis.com/{OPTIONS}"),
            "explicit_http_config": { "http2_protocol_options": {} },
        });
        super::with_field(self.cluster(name), "typed_extension_protocol_options", json!({ OPTIONS: options }))
    }
}

impl From<SocketAddr> for Upstream {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_string(), is_name: false, port: address.port() }
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl FromStr for Upstream {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parsed = text.rsplit_once(':').and_then(|(host, port)| {
            let port = port.parse::<NonZeroU16>().ok()?.get();
            let named = || is_dns_name(host).then(|| Self { host: host.to_owned(), is_name: true, port });
            text.parse::<SocketAddr>().ok().map(Self::from).or_else(named)
        });
        parsed.ok_or_else(|| {
            Invalid::new("must be HOST:PORT with no scheme or path, such as 10.0.0.7:9191, [::1]:9191 or tollbook:9191")
        })
    }
}

pub(super) fn is_dns_name(host: &str) -> bool {
    let is_label =
        |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    // Digits and dots alone are a mistyped IP address.
    host.len() <= MAX_NAME_BYTES
        && host.strip_suffix('.').unwrap_or(host).split('.').all(is_label)
        && host.bytes().any(|b| b.is_ascii_alphabetic())
}

/// A cluster's `type`. STRICT_DNS uses every address of a name, as a headless Service needs.
pub(super) fn discovery(upstreams: &[Upstream]) -> &'static str {
    if upstreams.iter().any(|upstream| upstream.is_name) { "STRICT_DNS" } else { "STATIC" }
}

/// A cluster's `load_assignment`.
pub(super) fn endpoints(cluster: &str, upstreams: &[Upstream]) -> Value {
    let endpoint = |upstream: &Upstream| json!({ "endpoint": { "address": upstream.socket_address() } });
    let endpoints: Value = upstreams.iter().map(endpoint).collect();
    json!({ "cluster_name": cluster, "endpoints": [{ "lb_endpoints": endpoints }] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_and_names_are_told_apart() {
        for (text, host, is_name) in [
            ("10.0.0.7:80", "10.0.0.7", false),
            ("[::1]:80", "::1", false),
            ("tollbook:80", "tollbook", true),
            ("my_app.team-a.svc.cluster.local.:80", "my_app.team-a.svc.cluster.local.", true),
        ] {
            assert_eq!(text.parse::<Upstream>().unwrap(), Upstream { host: host.to_owned(), is_name, port: 80 });
        }
    }

    #[test]
    fn near_misses_are_refused() {
        for text in ["", "api", ":80", "api:", "api:0", "10.0.0.7:0", "api:65536", "http://api:80", "api:80/v1"] {
            assert!(text.parse::<Upstream>().is_err(), "{text}");
        }
        for text in ["::1:80", "10.0.0.256:80", "a..b:80", "a b:80", "a\nb:80"] {
            assert!(text.parse::<Upstream>().is_err(), "{text}");
        }
    }
}
