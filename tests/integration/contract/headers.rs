//! What the backend receives.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::support::*;

const ROUTES: &str = "
version: 1
routes:
  - { operation: status, method: GET, path: /status, access: public }
  - { operation: usage, method: GET, path: /v1alpha1/usage, access: console }
  - { operation: legacy, method: GET, path: /legacy, access: console, forward_authorization: true }
";

const FORGED: [&str; 9] = [
    "x-tollbook-subject-id: forged",
    "x-tollbook-subject-id: forged-again",
    "X-Tollbook-Role: forged",
    "x-tollbook-event-id: forged",
    "X_Tollbook_Subject_Id: forged",
    "x-tollbook-anything: forged",
    "x-http-method-override: forged",
    "x_http_method_override: forged",
    "x-method-override: forged",
];

fn identity(request: &SeenRequest) -> BTreeMap<&str, &str> {
    let names = request.headers.keys().map(http::HeaderName::as_str);
    names.filter_map(|name| Some((name.strip_prefix("x-tollbook-")?, request.header(name)?))).collect()
}

fn expiry(request: &SeenRequest) -> Timestamp {
    let text = request.header("x-tollbook-expires-at").unwrap();
    assert!(text.ends_with('Z'), "{text}");
    text.parse().unwrap()
}

#[tokio::test]
async fn the_backend_and_the_access_log_learn_who_called() {
    let stack = Stack::start().await;
    let key = member(&stack, "user:zoë 100%", "zoe", "admin").await;

    let before = Timestamp::now();
    let event_id = stack.get(RUNS, &key).await.event_id().to_string();

    let seen = stack.backend.last_request();
    let expected = BTreeMap::from([
        ("subject-type", "user"),
        ("subject-id", "zo%C3%AB%20100%25"),
        ("assurance", "single_factor"),
        ("operation", "run.list"),
        ("event-id", &event_id),
        ("expires-at", seen.header("x-tollbook-expires-at").unwrap()),
        ("project", "default"),
        ("role", "admin"),
    ]);
    assert_eq!(identity(&seen), expected);
    assert_eq!(seen.header("authorization"), None);
    assert!(before < expiry(&seen) && expiry(&seen) <= Timestamp::now() + SignedDuration::from_secs(60));
    let logged: Value = serde_json::from_str(&stack.envoy.process.log_line(&event_id).await).unwrap();
    for (name, value) in expected {
        assert_eq!(logged["tollbook"][name.replace('-', "_")], json!(value));
    }

    let shorten = "UPDATE ql3.api_credentials SET expires_at = date_trunc('second', now()) + interval '40.9 s' RETURNING expires_at";
    let key_expiry: Timestamp = stack.postgres.value(shorten, &[]).await;
    assert_eq!(stack.get(RUNS, &key).await.status, 200);
    assert_eq!(expiry(&stack.backend.last_request()).as_second(), key_expiry.as_second());
}

#[tokio::test]
async fn forged_headers_never_arrive_in_either_header_mode() {
    for is_raw in [false, true] {
        let builder = Stack::builder().routes(ROUTES);
        let stack =
            builder.patch_envoy(move |config| config.ext_authz()["encode_raw_headers"] = is_raw.into()).start().await;
        let bearer = format!("authorization: Bearer {STATIC_TOKEN}");
        let headers = [&FORGED[..], &[&bearer, "x-tollbooth: kept"]].concat();

        for (path, fields) in [(USAGE, 6), ("/status", 0)] {
            assert_eq!(stack.envoy.raw("GET", path, &headers).await.status, 200);
            let seen = stack.backend.last_request();
            assert!(!format!("{:?}", seen.headers).contains("forged"), "{seen:?}");
            assert_eq!(identity(&seen).len(), fields, "{seen:?}");
            assert_eq!((seen.header("authorization"), seen.header("x-tollbooth")), (None, Some("kept")));
        }
        assert_eq!(stack.backend.requests()[0].header("x-tollbook-assurance"), Some("service"));
    }
}

#[tokio::test]
async fn identity_headers_go_even_if_envoy_hides_them_from_the_gate() {
    let only_the_bearer = json!({ "patterns": [{ "exact": "authorization" }] });
    let builder = Stack::builder().routes(ROUTES);
    let stack = builder.patch_envoy(|config| config.ext_authz()["allowed_headers"] = only_the_bearer).start().await;

    let forged = ["x-tollbook-subject-id: forged", "x-tollbook-role: forged", "x-http-method: forged"];
    assert_eq!(stack.envoy.raw("GET", "/status", &forged).await.status, 200);

    let seen = stack.backend.last_request();
    assert!(!format!("{:?}", seen.headers).contains("forged"), "{seen:?}");
}

#[tokio::test]
async fn the_bearer_is_forwarded_only_where_that_is_asked_for() {
    for (everywhere, path) in [(false, "/legacy"), (true, USAGE)] {
        let stack = Stack::builder().routes(ROUTES).env("TOLLBOOK_FORWARD_AUTHORIZATION", everywhere).start().await;

        stack.get(path, STATIC_TOKEN).await;

        assert_eq!(stack.backend.last_request().header("authorization"), Some(&*format!("Bearer {STATIC_TOKEN}")));
    }
}
