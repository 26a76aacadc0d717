//! What a refused client is told, and whose failure budget it spends.

use super::*;

const APP: &str = "https://app.example";

#[tokio::test]
async fn a_refusal_challenges_the_client_and_can_be_read_by_a_listed_page() {
    let page = format!("page, query: [], cors_origins: ['{APP}']");
    let routes = registry(&[&page, "open, cors_origins: ['*']", "git, credentials: [basic]"]);
    let stack = Stack::builder().routes(&routes).start().await;
    let sidecar = sidecar(&stack, |_| {}).await;
    let unbound = format!("Bearer {}", stack.issue_key("api_app:unbound").await);

    for envoy in [&stack.envoy, &sidecar.http] {
        let ask = async |path, origin, authorization: &str| {
            let sent = [("origin", origin), ("authorization", authorization)];
            get_with(envoy, path, &sent[..if authorization.is_empty() { 1 } else { 2 }]).await
        };
        for (path, authorization, challenge) in [
            ("/page", "", r#"Bearer realm="tollbook""#),
            ("/page", "Digest x", r#"Bearer realm="tollbook""#),
            ("/page", "Bearer wrong", r#"Bearer realm="tollbook", error="invalid_token""#),
            ("/git", "", r#"Basic realm="tollbook""#),
        ] {
            assert_eq!(ask(path, APP, authorization).await.header("www-authenticate"), Some(challenge));
        }
        for (path, origin, authorization, status, allowed) in [
            ("/page", APP, "Bearer wrong", 401, Some(APP)),
            ("/page", APP, &unbound, 403, Some(APP)),
            ("/page?unlisted", APP, "", 400, Some(APP)),
            ("/page", "https://app.example.org", "", 401, None),
            ("/open", "https://app.example.org", "", 401, Some("*")),
            ("/git", APP, "", 401, None),
        ] {
            let reply = ask(path, origin, authorization).await;
            assert_eq!((reply.status, reply.header("access-control-allow-origin")), (status, allowed), "{path}");
        }
    }
    let doctor = tollbook(&["doctor"]).variables(&stack.variables).await.success();
    assert!(doctor.contains("`cors_origins` is set on 2 routes"), "{doctor}");
}

#[tokio::test]
async fn behind_a_load_balancer_each_client_has_its_own_budget_and_address() {
    let stack = Stack::builder().env("TOLLBOOK_TRUSTED_HOPS", 1).env("TOLLBOOK_FAILURES_PER_SOURCE", 1);
    let stack = stack.routes(&registry(&["orders, audit: {source_ip: true}"])).start().await;
    let sidecar = sidecar(&stack, |_| {}).await;
    let source = "SELECT details->>'source_ip' FROM ql3.security_audit_events WHERE event_id = $1";

    for (envoy, stale, other) in [(&stack.envoy, "192.0.2.1", "192.0.2.2"), (&sidecar.http, "192.0.2.3", "2001:db8::4")]
    {
        let from = async |list: &str| {
            get_with(envoy, "/orders", &[("x-forwarded-for", list), ("authorization", "Bearer wrong")]).await
        };
        assert_eq!(from(stale).await.status, 401);
        // The load balancer adds to whatever the client wrote.
        assert_eq!(from(&format!("{other}, {stale}")).await.status, 429);
        let event_id = from(other).await.event_id();
        assert_eq!(stack.postgres.value::<String>(source, &[&event_id]).await, other);
    }
}

#[tokio::test]
async fn a_grpc_client_gets_the_true_status_natively_and_from_a_browser() {
    let routes = registry(&[&format!("call, method: POST, cors_origins: ['{APP}']")]);
    let stack = Stack::builder().routes(&routes).start().await;
    let sidecar = sidecar(&stack, |_| {}).await;
    let (limited, unbound) = (viewers_key(&stack, "ci").await, stack.issue_key("api_app:unbound").await);
    stack.admin(&["limit", "set", "api_app:ci", "0/d"]).await;
    let call = async |envoy: &Envoy, kind: &str, path: &str, key: &str| {
        let request = http_client().http2_prior_knowledge().build().unwrap().post(envoy.url(path));
        request.bearer_auth(key).header("content-type", kind).header("origin", APP).reply().await
    };
    for envoy in [&stack.envoy, &sidecar.http] {
        for kind in ["application/grpc", "application/grpc-web+proto", "application/grpc-web-text"] {
            for (path, key, code) in
                [("/call", &*limited, "8"), ("/call", &unbound, "7"), ("/call", "bad", "16"), ("/no", "", "12")]
            {
                let reply = call(envoy, kind, path, key).await;
                assert_eq!((reply.status, reply.header("grpc-status"), &*reply.body), (200, Some(code), ""), "{kind}");
                assert_ne!(reply.header("content-type"), Some("application/json"));
            }
        }
    }
    let refused = call(&stack.envoy, "application/grpc-web-text", "/call", &unbound).await;
    assert!(refused.header("access-control-expose-headers").unwrap().contains("grpc-status, grpc-message"));
    stack.gate.kill().await;
    let outage = call(&stack.envoy, "application/grpc-web-text", "/call", &unbound).await;
    assert_eq!((outage.status, outage.header("content-type")), (503, None));
    stack.get("/call", &unbound).await.assert_refused(503, "audit_unavailable");
}
