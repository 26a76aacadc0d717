//! The shared tokens, and the header that carries any bearer.

use super::*;
use crate::support::*;

#[tokio::test]
async fn each_token_opens_its_own_routes_only() {
    let stack = Stack::builder().env("TOLLBOOK_TOKEN_PREVIOUS", "the-old-token").start().await;

    for (token, method, path, status, subject, authentication_id) in [
        (STATIC_TOKEN, "GET", USAGE, 200, "system:static-token", "static:read"),
        (STATIC_TOKEN, "PUT", POLICY, 403, "system:static-token", "static:read"),
        ("the-old-token", "POST", USAGE, 200, "system:static-token", "static:read:previous"),
        (POLICY_WRITE_TOKEN, "PUT", POLICY, 200, "system:policy-write-token", "static:write"),
        (POLICY_WRITE_TOKEN, "GET", USAGE, 403, "system:policy-write-token", "static:write"),
    ] {
        let reply = stack.send(method, path, token).await;
        let row = stack.audit_row(reply.event_id()).await;
        assert_eq!(reply.status, status, "{method} {path}");
        assert_eq!(
            (row.subject().as_deref(), row.authentication_id.as_deref()),
            (Some(subject), Some(authentication_id))
        );
    }

    stack.admin(&["subject", "disable", "system:static-token"]).await;
    stack.get(USAGE, STATIC_TOKEN).await.assert_refused(401, "authentication_required");
}

#[tokio::test]
async fn there_is_exactly_one_bearer_in_either_header_mode() {
    for is_raw in [false, true] {
        let builder = Stack::builder().env("TOLLBOOK_POLICY_WRITE_TOKEN", "");
        let stack =
            builder.patch_envoy(move |config| config.ext_authz()["encode_raw_headers"] = is_raw.into()).start().await;
        let good = format!("authorization: Bearer {STATIC_TOKEN}");

        for (headers, row) in [
            (vec![good.as_str()], "allowed: static_token"),
            (vec![&format!("Authorization: bEaReR   {STATIC_TOKEN}")], "allowed: static_token"),
            (vec![], "authentication_rejected: credential_missing"),
            (vec![&good, &good], "authentication_rejected: credential_malformed"),
            (vec![&format!("{good},Bearer b")], "authentication_rejected: credential_malformed"),
            (vec![&format!("authorization: Basic {STATIC_TOKEN}")], "authentication_rejected: credential_malformed"),
            (vec!["authorization: Bearer "], "authentication_rejected: credential_malformed"),
            (vec![&format!("{good}x")], "authentication_rejected: static_token_mismatch"),
        ] {
            let reply = stack.envoy.raw("GET", USAGE, &headers).await;
            assert_eq!(recorded(&stack, &reply).await, row, "raw: {is_raw}, {headers:?}");
            assert_eq!(reply.status, if row.starts_with("allowed") { 200 } else { 401 });
        }
        assert_eq!(stack.backend.request_count(), 2);
    }
}

#[tokio::test]
async fn a_console_route_with_a_permission_takes_keys_too() {
    let routes = "
version: 1
permissions:
  usage.push: { role: operator }
routes:
  - { operation: usage.push, method: POST, path: /v1alpha1/usage, access: console, permission: usage.push, project: default }
";
    let stack = Stack::builder().routes(routes).start().await;
    let pusher = member(&stack, "api_app:pusher", "pusher", "operator").await;
    let viewer = member(&stack, "api_app:viewer", "viewer", "viewer").await;

    assert_eq!(recorded(&stack, &stack.send("POST", USAGE, &pusher).await).await, "allowed: role_grant");
    assert_eq!(recorded(&stack, &stack.send("POST", USAGE, STATIC_TOKEN).await).await, "allowed: static_token");
    assert_eq!(recorded(&stack, &stack.send("POST", USAGE, &viewer).await).await, "denied: permission_missing");
}
