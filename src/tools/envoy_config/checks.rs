//! How Envoy calls the gate, and how long it waits for the answer.

use std::time::Duration;

use serde_json::{Value, json};

use super::Upstream;

/// The filter's `grpc_service`.
pub fn service(gates: &[Upstream], timeout: Duration) -> Value {
    super::with_field(untimed_service("tollbook", gates, timeout), "timeout", seconds(timeout).into())
}

pub fn untimed_service(cluster: &str, gates: &[Upstream], each_try: Duration) -> Value {
    json!({
        // In a mesh, Envoy's own sidecar picks the server by the authority.
        "envoy_grpc": { "cluster_name": cluster, "authority": gates.first().map(Upstream::to_string) },
        // Only a Check that no gate has started on is sent again, so one request never leaves two audit rows.
        "retry_policy": {
            "retry_on": "connect-failure,refused-stream,reset-before-request",
            "num_retries": 3,
            // Envoy also takes max_interval, by default ten times the base, for the timeout of each try.
            "retry_back_off": { "base_interval": "0.01s", "max_interval": seconds(each_try) },
        },
    })
}

pub fn seconds(duration: Duration) -> String {
    format!("{}s", duration.as_secs_f64().ceil())
}
