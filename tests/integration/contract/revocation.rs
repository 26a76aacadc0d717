//! A change holds on the very next request, on every replica.

use super::*;
use crate::support::*;

#[tokio::test]
async fn each_change_holds_on_the_next_request_to_both_replicas() {
    let stack = Stack::start().await;
    let second_gate = Gate::start(&stack.variables).await;
    let second_envoy = Envoy::start(second_gate.address, stack.backend.address).await;
    // Each request also warms whatever a gate might remember for the next step.
    let expect = async |key: &str, status: u16, after: &str| {
        for envoy in [&second_envoy, &stack.envoy] {
            assert_eq!(envoy.send("POST", START_RUN, key).await.status, status, "after {after}");
        }
    };

    let old_key = stack.issue_key_with_id("api_app:ci", "ci").await;
    expect(&old_key, 403, "key issue").await;
    for (change, status) in [
        ("role grant default api_app:ci operator", 200),
        ("role grant default api_app:ci viewer", 403),
        ("role grant default api_app:ci owner", 200),
        ("role revoke default api_app:ci", 403),
        ("role grant default api_app:ci operator", 200),
        ("subject disable api_app:ci", 401),
        ("subject enable api_app:ci", 200),
    ] {
        stack.admin(&change.split(' ').collect::<Vec<_>>()).await;
        expect(&old_key, status, change).await;
    }

    let new_key = stack.admin(&["key", "rotate", "ci"]).await;
    expect(&old_key, 401, "key rotate").await;
    expect(&new_key, 200, "key rotate").await;
    let row = stack.postgres.audit_rows().await.pop().unwrap();
    assert_eq!((row.authentication_id.as_deref(), row.binding_version), (Some("api_credential:ci:2"), Some(5)));

    stack.admin(&["project", "archive", "default"]).await;
    expect(&new_key, 403, "project archive").await;
    stack.admin(&["key", "revoke", "ci"]).await;
    expect(&new_key, 401, "key revoke").await;
}
