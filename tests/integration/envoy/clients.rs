//! Clients that Envoy's defaults would turn away, and the limits that it holds them to.

use serde_json::Value;

use crate::support::*;

const USAGE: &str = "/v1alpha1/usage";

#[tokio::test]
async fn old_and_odd_clients_are_checked_like_any_other() {
    let stack = Stack::start().await;
    let bearer = format!("authorization: Bearer {STATIC_TOKEN}\r\n");

    for (version, headers) in [
        ("1.0", ""),
        ("1.0", "host: api.test\r\n"),
        ("1.1", "host: api.test\r\nconnection: Upgrade\r\nupgrade: TLS/1.2\r\n"),
        ("1.1", "host: api.test\r\nconnection: Upgrade, HTTP2-Settings\r\nupgrade: h2c\r\nhttp2-settings: AA\r\n"),
    ] {
        let request = |credential: &str| format!("GET {USAGE} HTTP/{version}\r\n{headers}{credential}\r\n");
        assert_eq!(send_raw(stack.envoy.address, request("")).await.status, 401, "{version} {headers}");
        assert_eq!(send_raw(stack.envoy.address, request(&bearer)).await.status, 200, "{version} {headers}");
        assert_eq!(stack.backend.last_request().header("upgrade"), None);
    }
}

#[tokio::test]
async fn a_request_within_the_header_limits_is_served_and_one_past_them_leaves_no_row() {
    // The tests' usual backend takes only 100 headers itself, so Envoy's own page answers.
    let routes = "version: 1\nroutes: [{ operation: console.shell, method: GET, path: /ui/, access: console }]";
    let stack = Stack::builder().routes(routes).start().await;
    let bearer = format!("authorization: Bearer {STATIC_TOKEN}");
    // `host` and `authorization` make two more.
    let many = |count: usize| (2..count).map(|n| format!("x-{n}: v")).collect::<Vec<_>>();
    let large = |bytes: usize| vec![format!("x-large: {}", "v".repeat(bytes))];

    for (case, headers, status) in [
        ("90", many(90), 200),
        ("100", many(100), 200),
        ("101", many(101), 431),
        ("195", many(195), 431),
        ("300", many(300), 431),
        ("60 KiB", large(60 * 1024 - 110), 200),
        ("61 KiB", large(61 * 1024), 431),
        ("96 KiB", large(96 * 1024 - 400), 431),
    ] {
        let rows = stack.audit_count().await;
        let lines: Vec<_> = headers.iter().chain([&bearer]).map(String::as_str).collect();
        assert_eq!(stack.envoy.raw("GET", "/ui/", &lines).await.status, status, "{case}");
        assert_eq!(stack.audit_count().await - rows, i64::from(status == 200), "{case}");
    }
}

#[tokio::test]
async fn behind_a_load_balancer_the_log_has_the_client_and_not_what_the_client_claims() {
    let stack = Stack::builder().envoy_args(&["--trusted-hops", "1"]).start().await;

    let request = stack.request("GET", USAGE).bearer_auth(STATIC_TOKEN).header("x-request-id", "chosen");
    let reply = request.header("x-forwarded-for", "198.51.100.9, 192.0.2.1").reply().await;

    let line: Value = serde_json::from_str(&stack.envoy.process.log_line(&reply.event_id().to_string()).await).unwrap();
    assert_eq!(line["source"], "192.0.2.1");
    assert_ne!(line["request_id"], "chosen");
}

#[tokio::test]
async fn a_denial_by_the_users_own_rbac_filter_is_a_403() {
    let policy = serde_json::json!({"permissions": [{"any": true}], "principals": [{"any": true}]});
    let filter = serde_json::json!({"name": "own", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC",
        "rules": {"action": "DENY", "policies": {"everyone": policy}},
    }});
    let stack = Stack::builder()
        .patch_envoy(|it| it.connection_manager()["http_filters"].as_array_mut().unwrap().insert(1, filter));
    assert_eq!(stack.start().await.get(USAGE, STATIC_TOKEN).await.status, 403);
}
