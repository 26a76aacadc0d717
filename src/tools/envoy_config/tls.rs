//! Envoy's `transport_socket`s. Only the files' paths are written: Envoy reads them.

use std::env;
use std::path::{Path, PathBuf};
use std::slice;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Upstream, file, with_field};

/// Envoy has no default. The first is Debian's and Alpine's, and so that of Envoy's images.
const SYSTEM_CA_FILES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

#[derive(Clone)]
pub struct KeyPairFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

pub struct GateTls {
    pub ca: PathBuf,
    /// For a gate that demands a client certificate.
    pub client: Option<KeyPairFiles>,
}

pub fn for_listener(files: &KeyPairFiles) -> Result<Value> {
    let context = json!({ "tls_certificates": [key_pair(files)?], "alpn_protocols": ["h2", "http/1.1"] });
    Ok(transport_socket("DownstreamTlsContext", context))
}

pub fn for_gates(tls: &GateTls, gates: &[Upstream]) -> Result<Value> {
    let certificates = tls.client.iter().map(key_pair).collect::<Result<Value>>()?;
    let context = with_field(client_context(&tls.ca, gates, "h2")?, "tls_certificates", certificates);
    Ok(transport_socket("UpstreamTlsContext", context))
}

/// With no `ca`, the system's are trusted.
pub fn for_backend(ca: Option<&Path>, backend: &Upstream, protocol: &str) -> Result<Value> {
    let context = client_context(&ca.map_or_else(system_ca_file, Path::to_owned), slice::from_ref(backend), protocol)?;
    // Over TLS 1.2, Envoy's own two curves rule out a server whose certificate is on another.
    let curves = ["X25519", "P-256", "P-384", "P-521"];
    let parameters = json!({ "tls_maximum_protocol_version": "TLSv1_3", "ecdh_curves": curves });
    let mut socket = transport_socket("UpstreamTlsContext", with_field(context, "tls_params", parameters));
    if let Some(Value::Object(config)) = socket.get_mut("typed_config").filter(|_| backend.is_name) {
        config.insert("sni".to_owned(), backend.host.trim_end_matches('.').into());
    }
    Ok(socket)
}

/// The server's certificate must name one of `servers`. Left to itself, Envoy would take any from the CA.
fn client_context(ca: &Path, servers: &[Upstream], protocol: &str) -> Result<Value> {
    let name = |server: &Upstream| {
        let kind = if server.is_name { "DNS" } else { "IP_ADDRESS" };
        json!({ "san_type": kind, "matcher": { "exact": server.host.trim_end_matches('.') } })
    };
    Ok(json!({
        "tls_params": { "tls_maximum_protocol_version": "TLSv1_3" },
        "alpn_protocols": [protocol],
        "validation_context": {
            "trusted_ca": file(ca)?,
            "match_typed_subject_alt_names": servers.iter().map(name).collect::<Value>(),
        },
    }))
}

fn system_ca_file() -> PathBuf {
    let [usual, ..] = SYSTEM_CA_FILES;
    let found = || SYSTEM_CA_FILES.into_iter().find(|file| Path::new(file).exists()).unwrap_or(usual).into();
    env::var_os("SSL_CERT_FILE").filter(|file| !file.is_empty()).map_or_else(found, PathBuf::from)
}

fn key_pair(files: &KeyPairFiles) -> Result<Value> {
    Ok(json!({ "certificate_chain": file(&files.certificate)?, "private_key": file(&files.key)? }))
}

fn transport_socket(kind: &str, context: Value) -> Value {
    json!({
        "name": "envoy.transport_sockets.tls",
        "typed_config": {
            "@type": format!("type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.{kind}"),
            "common_tls_context": context,
        },
    })
}
