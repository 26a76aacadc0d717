//! How Envoy calls the gate, and how long it waits for the answer.

use std::time::Duration;

use serde_json::{Value, json};

use super::Upstream;

/// The filter's `grpc_service`.
pub fn service(gates: &[Upstream], timeout: Duration) -> Value {
    let timeout = seconds(timeout);
    json!({
        // In a mesh, Envoy's own sidecar picks the server by the authority.
        "envoy_grpc": { "cluster_name": "tollbook", "authority": gates.first().map(Upstream::to_string) },
        "timeout": timeout,
        // Only a Check that no gate has started on is sent again, so one request never leaves two audit rows.
        "retry_policy": {
            "retry_on": "connect-failure,refused-stream,reset-before-request",
            "num_retries": 3,
            // Envoy also takes max_interval, by default ten times the base, for the timeout of each try.
            "retry_back_off": { "base_interval": "0.01s", "max_interval": timeout },
        },
    })
}

/// Has those of the virtual hosts' routes that send bodies use `patient`. Only there can a request wait for an approval.
pub fn allow_for_waits(hosts: &mut [Value], patient: &Value) {
    for route in hosts.iter_mut().filter_map(|host| host.get_mut("routes")?.as_array_mut()).flatten() {
        let settings = route.pointer_mut("/typed_per_filter_config/envoy.filters.http.ext_authz/check_settings");
        if let Some(settings) =
            settings.and_then(Value::as_object_mut).filter(|it| it.contains_key("with_request_body"))
        {
            settings.insert("grpc_service".to_owned(), patient.clone());
        }
    }
}

pub fn seconds(duration: Duration) -> String {
    format!("{}s", duration.as_secs_f64().ceil())
}
