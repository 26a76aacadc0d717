//! Envoy's `transport_socket`s. Only the files' paths are written: Envoy reads them.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Upstream, file};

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

/// A gate's certificate must name one of the hosts given for the gates. Left to itself, Envoy
/// would take any certificate from the CA.
pub fn for_gates(tls: &GateTls, gates: &[Upstream]) -> Result<Value> {
    let name = |gate: &Upstream| {
        let kind = if gate.is_name { "DNS" } else { "IP_ADDRESS" };
        json!({ "san_type": kind, "matcher": { "exact": gate.host.trim_end_matches('.') } })
    };
    let context = json!({
        "tls_certificates": tls.client.iter().map(key_pair).collect::<Result<Value>>()?,
        "tls_params": { "tls_maximum_protocol_version": "TLSv1_3" },
        "alpn_protocols": ["h2"],
        "validation_context": {
            "trusted_ca": file(&tls.ca)?,
            "match_typed_subject_alt_names": gates.iter().map(name).collect::<Value>(),
        },
    });
    Ok(transport_socket("UpstreamTlsContext", context))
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
