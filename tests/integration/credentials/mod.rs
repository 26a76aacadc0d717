//! Credentials that clients already have, through the shipped Envoy configuration and the one modelled on Istio.

mod assertions;
mod backends;
mod carriers;
mod imported_keys;
mod peers;
mod providers;
mod refusals;
mod sessions;

use serde_json::json;

use crate::chart::istio::Sidecar;
use crate::support::*;

/// Routes of `OPERATION, further: fields`, each at `GET /OPERATION` for viewers of the default project.
fn registry(routes: &[&str]) -> String {
    let lines = routes.iter().map(|route| {
        let path = route.split(',').next().unwrap();
        format!("  - {{ path: /{path}, operation: {route} }}\n")
    });
    let outline = "version: 1\npermissions: { read: { role: viewer, read_only: true } }\n\
                   defaults: { method: GET, permission: read, project: default }\nroutes:\n";
    outline.to_owned() + &lines.collect::<String>()
}

/// A second proxy in front of the stack's gate and backend. `patch` is given its HTTP listener.
async fn sidecar(stack: &Stack, patch: impl FnOnce(&mut serde_json::Value)) -> Sidecar {
    let provider = json!({ "envoyExtAuthzGrpc": {
        "service": "tollbook", "port": 9191, "timeout": "10s", "statusOnError": "503", "failOpen": false,
    }});
    Sidecar::patched(&provider, stack.gate.address, stack.backend.address, patch).await
}

async fn viewers_key(stack: &Stack, id: &str) -> String {
    stack.grant("default", "api_app:ci", "viewer").await;
    stack.issue_key_with_id("api_app:ci", id).await
}

async fn get_with(envoy: &Envoy, path: &str, headers: &[(&str, &str)]) -> Reply {
    headers
        .iter()
        .fold(envoy.request("GET", path), |request, (name, value)| request.header(*name, *value))
        .reply()
        .await
}

/// The status, and the reason in the row that a request left.
async fn verdict(stack: &Stack, reply: &Reply) -> String {
    format!("{} {}", reply.status, stack.audit_row(reply.event_id()).await.reasons.join(","))
}
