//! Shadow mode: everything passes, and the verdict is only recorded.

use super::*;
use crate::support::*;

#[tokio::test]
async fn a_refusal_passes_as_it_came_but_for_a_forged_identity() {
    let stack = Stack::builder().env("TOLLBOOK_MODE", "shadow").start().await;
    let key = member(&stack, "api_app:ci", "ci", "viewer").await;

    for (bearer, method, path, row, subject_id) in [
        (key.as_str(), "GET", RUNS, "allowed: role_grant", Some("ci")),
        (&key, "POST", START_RUN, "denied: permission_missing", None),
        ("the-backends-own", "GET", RUNS, "authentication_rejected: static_token_mismatch", None),
    ] {
        let request = stack.request(method, path).bearer_auth(bearer).header("x-http-method-override", "PATCH");
        let reply = request.header("x-tollbook-subject-id", "forged").header("x_tollbook_role", "forged").reply().await;

        assert_eq!((reply.status, recorded(&stack, &reply).await.as_str()), (200, row));
        assert!(!stack.audit_row(reply.event_id()).await.enforced);
        let seen = stack.backend.last_request();
        assert_eq!(seen.header("authorization"), Some(&*format!("Bearer {bearer}")));
        assert_eq!(seen.header("x-http-method-override"), Some("PATCH"));
        assert_eq!((seen.header("x-tollbook-subject-id"), seen.header("x_tollbook_role")), (subject_id, None));
        assert_eq!(seen.header("x-tollbook-event-id").is_some(), subject_id.is_some());
    }
    assert!(stack.gate.log().contains("SHADOW MODE IS ON"));
    assert!(stack.gate.metric("tollbook_shadow_routes", &[]).await > 0.0);
    assert_eq!(stack.gate.metric("tollbook_decisions_total", &[r#"enforced="false""#]).await, 3.0);
}

#[tokio::test]
async fn unregistered_paths_pass_and_are_logged_sparingly_without_their_secrets() {
    let stack = Stack::builder().env("TOLLBOOK_MODE", "shadow").start().await;

    let paths = std::iter::repeat_n("/reports/2026/token/hunter2?token=hunter2", 40).chain(["/a//b"]);
    let replies = futures_util::future::join_all(paths.map(|path| stack.envoy.get_anonymously(path))).await;

    assert!(replies.iter().all(|reply| reply.status == 200));
    let log = stack.gate.log();
    assert!((1..20).contains(&log.matches("enforcing would refuse").count()), "{log}");
    assert!((log.contains("/reports/{id}/token/{id}") || log.contains("/a//b")) && !log.contains("hunter2"), "{log}");
    assert_eq!(stack.audit_count().await, 0);
}

#[tokio::test]
async fn traffic_flows_with_the_database_down_from_the_start() {
    let postgres = Postgres::start().await;
    postgres.stop().await;
    let stack = Stack::builder().env("TOLLBOOK_MODE", "shadow").start_on(postgres).await;

    let reply = stack.get(USAGE, STATIC_TOKEN).await;

    assert_eq!((reply.status, reply.header("x-tollbook-event-id")), (200, None));
    assert_eq!(stack.backend.last_request().header("x-tollbook-subject-id"), None);
    stack.postgres.restart().await;
    eventually("verdicts are recorded", async || {
        assert_eq!(stack.get(USAGE, STATIC_TOKEN).await.status, 200);
        stack.backend.last_request().header("x-tollbook-subject-id").is_some()
    })
    .await;
}

#[tokio::test]
async fn one_route_can_be_in_shadow_while_the_rest_are_enforced() {
    let routes = "
version: 1
routes:
  - { operation: new, method: GET, path: /new, access: console, query: [limit], mode: shadow }
  - { operation: old, method: GET, path: /old, access: console, query: [limit] }
";
    let stack = Stack::builder().routes(routes).start().await;

    for (path, status, enforced) in [("/new", 200, false), ("/old", 401, true)] {
        let reply = stack.get(path, "wrong").await;
        assert_eq!((reply.status, stack.audit_row(reply.event_id()).await.enforced), (status, enforced));
    }
    assert_eq!(stack.get("/new?unlisted=1", "wrong").await.status, 200);
    stack.gate.log_line("a name that the route does not list").await;
    stack.get("/old?unlisted=1", "wrong").await.assert_refused(400, "invalid_request");
    stack.envoy.raw("GET", "/new/../old", &[]).await.assert_refused(400, "invalid_request");
    stack.get("/other", "wrong").await.assert_refused(404, "route_not_found");
    assert_eq!(stack.gate.metric("tollbook_shadow_routes", &[]).await, 1.0);
    assert!(stack.gate.log().contains("SHADOW MODE IS ON"));
}
