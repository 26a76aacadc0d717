//! The `ext_proc` filters that bring the gate the requests which it asked to follow. The chart has a copy for Istio.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Upstream, checks};

pub const CLUSTER: &str = "tollbook_follow";
const CHECKS: &str = "envoy.filters.http.ext_authz";

/// When its gate is lost, a stream is cut and a single call runs on.
pub fn filters(gates: &[Upstream], timeout: Duration) -> Value {
    let action = |runs_on| {
        let filter = typed("ext_proc", "ext_proc.v3.ExternalProcessor", processor(gates, timeout, runs_on));
        json!({ "action": typed("follow", "composite.v3.ExecuteFilterAction", json!({ "typed_config": filter })) })
    };
    json!({ "stream": action(false), "call": action(true) })
}

fn processor(gates: &[Upstream], timeout: Duration, runs_on: bool) -> Value {
    let wanted = [":status", "grpc-status", "content-type", "content-length", "content-encoding"];
    json!({
        "grpc_service": checks::untimed_service(CLUSTER, gates, timeout),
        "failure_mode_allow": runs_on,
        "message_timeout": checks::seconds(timeout),
        // Without the trailers, Envoy 1.40 would close the side stream after the last header.
        "processing_mode": { "request_header_mode": "SEND", "response_header_mode": "SEND", "response_trailer_mode": "SEND" },
        "allow_mode_override": true,
        "forward_rules": { "allowed_headers": { "patterns": wanted.map(|name| json!({ "exact": name })) } },
        "metadata_options": { "forwarding_namespaces": { "untyped": [CHECKS] }, "receiving_namespaces": { "untyped": [CHECKS] } },
    })
}

fn typed(name: &str, kind: &str, config: Value) -> Value {
    let config =
        super::with_field(config, "@type", format!("type.googleapis.com/envoy.extensions.filters.http.{kind}").into());
    json!({ "name": name, "typed_config": config })
}
