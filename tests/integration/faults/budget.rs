//! Refusals cannot fill the audit, and cost other callers nothing.

use std::net::Ipv4Addr;

use envoy_types::pb::envoy::config::core::v3::{Address, SocketAddress, address};
use envoy_types::pb::envoy::service::auth::v3::attribute_context::Peer;
use envoy_types::pb::envoy::service::auth::v3::authorization_client::AuthorizationClient;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::rig::*;
use crate::support::*;

const RATE_LIMITED: &[&str] = &[r#"cause="authentication_rate_limited""#];

/// Through Envoy, from the loopback address that ends in `source`.
fn request_from(source: u8, stack: &Stack, path: &str, bearer: &str) -> reqwest::RequestBuilder {
    let client = http_client().local_address(Some(Ipv4Addr::new(127, 0, 0, source).into())).build().unwrap();
    client.get(stack.envoy.url(path)).bearer_auth(bearer)
}

async fn rows_with(postgres: &Postgres, outcome: &str) -> usize {
    postgres.audit_rows().await.iter().filter(|row| row.outcome == outcome).count()
}

#[tokio::test]
async fn by_default_a_source_has_300_rows_and_all_have_1200() {
    let postgres = Postgres::start().await;
    let gate = Gate::start(&postgres.gate_variables()).await;
    let client = AuthorizationClient::new(gate.channel().await);
    let fail = async |source: u8| {
        let mut check = check_with(USAGE, "wrong");
        let socket = SocketAddress { address: format!("192.0.2.{source}"), ..Default::default() };
        let address = Address { address: Some(address::Address::SocketAddress(socket)) };
        check.attributes.as_mut().unwrap().source = Some(Peer { address: Some(address), ..Default::default() });
        http_status(client.clone().check(check).await.unwrap().get_ref())
    };

    for (source, recorded) in [(1, 300), (2, 300), (3, 300), (4, 300), (5, 0)] {
        let statuses: Vec<_> = stream::iter([source; 320]).map(&fail).buffer_unordered(32).collect().await;
        let count = |wanted| statuses.iter().filter(|&&status| status == wanted).count();
        assert_eq!((count(401), count(429)), (recorded, 320 - recorded), "source {source}");
    }

    assert_eq!(postgres.audit_count().await, 1_200);
    assert_eq!(gate.metric("tollbook_unaudited_total", RATE_LIMITED).await, 400.0);
}

#[tokio::test]
async fn the_source_is_the_peer_and_a_good_credential_never_gets_a_429() {
    let issuer = TestIssuer::start_with(SigningKey::generate("ES256", "first")).await;
    let stack = Stack::builder()
        .variables(&Variables(issuer.variables()))
        .env("TOLLBOOK_FAILURES_PER_SOURCE", 3)
        .env("TOLLBOOK_FAILURES_TOTAL", 5)
        .start()
        .await;
    stack.grant("default", "api_app:ci", "viewer").await;
    let key = stack.issue_key("api_app:ci").await;
    let bad_bearers = ["wrong", "a.b.c", "ql3c_malformed", &key.replace("ql3c_", "ql3c_unknown")];

    for (source, expected) in [(1, [401, 401, 401, 429]), (2, [401, 401, 429, 429]), (3, [429; 4])] {
        for (turn, (bearer, status)) in bad_bearers.into_iter().zip(expected).enumerate() {
            let forged = format!("192.0.2.{turn}");
            let request = request_from(source, &stack, RUNS, bearer).header("x-forwarded-for", &forged);
            let reply = request.header("x-real-ip", &forged).header("x-envoy-external-address", &forged).reply().await;
            assert_eq!(reply.status, status, "request {turn} from source {source}");
        }
        for (path, bearer, status) in [
            (RUNS, &*key, 200),
            (USAGE, STATIC_TOKEN, 200),
            (USAGE, &issuer.token("alice"), 200),
            (RUNS, STATIC_TOKEN, 403),
        ] {
            assert_eq!(request_from(source, &stack, path, bearer).reply().await.status, status);
        }
    }

    let reply = stack.get(USAGE, "wrong").await;
    reply.assert_refused(429, "authentication_rate_limited");
    assert!((1..=60).contains(&reply.header("retry-after").unwrap().parse::<u32>().unwrap()), "{reply:?}");
    assert_eq!(reply.header("x-tollbook-event-id"), None);
    assert_eq!(rows_with(&stack.postgres, "authentication_rejected").await, 5);
    assert_eq!(stack.gate.metric("tollbook_unaudited_total", RATE_LIMITED).await, 8.0);
}

#[tokio::test]
async fn rows_for_credentials_that_cannot_be_checked_are_bounded_apart_and_stay_503() {
    let other_pepper = tollbook(&["pepper", "generate"]).await.success();
    let stack =
        Stack::builder().env("TOLLBOOK_PEPPER", other_pepper).env("TOLLBOOK_FAILURES_PER_SOURCE", 2).start().await;
    let key = stack.issue_key("api_app:ci").await;

    for has_row in [true, true, false, false, false] {
        let reply = stack.get(RUNS, &key).await;
        reply.assert_refused(503, "authentication_unavailable");
        assert_eq!(reply.header("x-tollbook-event-id").is_some(), has_row);
    }

    assert_eq!(rows_with(&stack.postgres, "authentication_unavailable").await, 2);
    assert_eq!(stack.gate.metric("tollbook_unaudited_total", &[r#"cause="authentication_unavailable""#]).await, 3.0);
    for status in [401, 401, 429] {
        assert_eq!(stack.get(RUNS, "wrong").await.status, status);
    }
    stack.get(RUNS, &key).await.assert_refused(503, "authentication_unavailable");

    stack.postgres.stop().await;
    stack.get(RUNS, &key).await.assert_refused(503, "audit_unavailable");
}

#[tokio::test]
async fn a_missing_credential_always_gets_its_challenge_and_costs_a_bad_one_nothing() {
    let routes = "version: 1
permissions: {read: {role: viewer, read_only: true}}
routes: [{operation: git, method: GET, path: /repo, project: default, permission: read, credentials: [basic]}]";
    let stack = Stack::builder().routes(routes).env("TOLLBOOK_FAILURES_PER_SOURCE", 3).start().await;
    stack.grant("default", "api_app:ci", "viewer").await;
    let key = stack.issue_key("api_app:ci").await;

    // As git does it.
    for turn in 0..8 {
        let asked = stack.request("GET", "/repo").reply().await;
        asked.assert_refused(401, "authentication_required");
        assert!(asked.header("www-authenticate").unwrap().starts_with("Basic"));
        assert_eq!(asked.header("x-tollbook-event-id").is_some(), turn < 3);
        assert_eq!(stack.request("GET", "/repo").basic_auth("git", Some(&key)).reply().await.status, 200);
    }

    let wrong = stack.request("GET", "/repo").basic_auth("git", Some("wrong")).reply().await;
    assert_eq!(stack.audit_row(wrong.event_id()).await.outcome, "authentication_rejected");
    assert_eq!(summary(&stack, &["--enforced", "--reason", "credential_missing"]).await["refused"], 8);
}

async fn summary(stack: &Stack, args: &[&str]) -> Value {
    serde_json::from_str(&stack.admin(&[&["audit", "summary", "--json"], args].concat()).await).unwrap()
}

#[tokio::test]
async fn repeats_of_a_refusal_are_counted_and_each_known_subject_and_each_admission_keeps_its_rows() {
    let routes = "version: 1
permissions: {read: {role: viewer, read_only: true}, drop: {role: operator, approval: everyone}}
defaults: {project: default}
routes:
  - {operation: list, method: GET, path: /list, permission: read}
  - {operation: show, method: GET, path: /show, permission: read}
  - {operation: old, method: GET, path: /old, permission: read, mode: shadow}
  - {operation: drop, method: POST, path: /drop, permission: drop}";
    let issuer = TestIssuer::start_with(SigningKey::generate("ES256", "first")).await;
    let stack = Stack::builder().routes(routes).variables(&Variables(issuer.variables()));
    let stack = stack.env("TOLLBOOK_FAILURES_PER_SOURCE", 3).start().await;
    let (noisy, quiet) =
        (stack.issue_key_with_id("api_app:noisy", "loop").await, stack.issue_key("api_app:quiet").await);
    let has_row = |reply: &Reply| reply.header("x-tollbook-event-id").is_some();
    let refused_with_row = async |path: &str, bearer: &str| {
        let reply = stack.get(path, bearer).await;
        reply.assert_refused(403, "forbidden");
        has_row(&reply)
    };

    for turn in 0..10 {
        assert_eq!(refused_with_row("/list", &noisy).await, turn < 3);
        assert_eq!(refused_with_row("/list", &issuer.token(&format!("new-{turn}"))).await, turn < 3);
    }
    assert!(refused_with_row("/list", &quiet).await && refused_with_row("/show", &noisy).await);
    for _ in 0..4 {
        assert_eq!(stack.get("/old", &noisy).await.status, 200);
    }
    let found = summary(&stack, &["--enforced", "--key", "loop"]).await;
    let kind = &found["unrecorded"]["kinds"][0];
    let fields = ["requests", "subject", "key", "project_id", "operation_id", "reason"].map(|name| &kind[name]);
    assert_eq!(json!(fields), json!([7, "api_app:noisy", "loop", "default", "list", "subject_unbound"]));
    assert_eq!(summary(&stack, &["--enforced"]).await["refused"], 22);
    let in_shadow = summary(&stack, &[]).await;
    assert_eq!(json!([in_shadow["refused"], in_shadow["unrecorded"]["requests"]]), json!([4, 3]));

    stack.grant("default", "api_app:noisy", "operator").await;
    assert_eq!(stack.audit_row(stack.get("/list", &noisy).await.event_id()).await.outcome, "allowed");

    // A held call is told of its approval, and gets through, however often it was repeated.
    let ask = async |body: &'static str| stack.request("POST", "/drop").bearer_auth(&noisy).body(body).reply().await;
    for (body, decision, status) in [("one", "grant", 200), ("two", "deny", 403)] {
        let opened = ask(body).await;
        let id = opened.header("x-tollbook-approval-id").unwrap();
        assert!(has_row(&opened));
        for _ in 0..3 {
            let repeat = ask(body).await;
            assert_eq!(
                (repeat.status, repeat.header("x-tollbook-approval-id"), has_row(&repeat)),
                (403, Some(id), false)
            );
        }
        stack.admin(&["approval", decision, id]).await;
        let decided = ask(body).await;
        assert_eq!((decided.status, has_row(&decided)), (status, status == 200));
    }
    let held = summary(&stack, &["--enforced", "--operation", "drop"]).await;
    assert_eq!(json!([held["refused"], held["requests"], held["gaps"]]), json!([9, 10, []]));
    assert_eq!(summary(&stack, &["--enforced", "--reason", "approval_denied"]).await["refused"], 1);
}
