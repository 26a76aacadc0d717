//! A row says more of its request only where the registry asks.

use serde_json::{Value, json};

use super::*;
use crate::support::*;

const ROUTES: &str = "
version: 1
permissions:
  doc.read: {role: viewer, read_only: true}
defaults:
  audit: {source_ip: true, params: [id], claims: [email], refused_identity: true}
routes:
  - {operation: doc.get, method: GET, path: '/docs/{id}', project: default, permission: doc.read}
  - {operation: doc.plain, method: GET, path: '/plain/{id}', project: default, permission: doc.read, audit: {}}
";

async fn details(stack: &Stack, reply: &Reply) -> Value {
    let sql = "SELECT coalesce(details::jsonb, 'null') FROM ql3.security_audit_events WHERE event_id = $1";
    stack.postgres.value(sql, &[&reply.event_id()]).await
}

#[tokio::test]
async fn the_address_parameters_and_claims_are_recorded_where_asked_and_cut_to_size() {
    let issuer = TestIssuer::start().await;
    let stack = Stack::builder().routes(ROUTES).variables(&Variables(issuer.variables())).start().await;
    stack.grant("default", "user:sso:ada", "viewer").await;
    let token = |email: &str| issuer.token_with("ada", json!({"email": email}));

    let reply = stack.get("/docs/caf%C3%A9?secret=1", &token("ada@example.com")).await;
    let expected = json!({"source_ip": "127.0.0.1", "params": {"id": "café"}, "claims": {"email": "ada@example.com"}});
    assert_eq!((reply.status, details(&stack, &reply).await), (200, expected));

    let reply = stack.get("/plain/7", &token("ada@example.com")).await;
    assert_eq!((reply.status, details(&stack, &reply).await), (200, Value::Null));

    let reply = stack.get(&format!("/docs/{}", "x".repeat(4_000)), &token("a\0b\"")).await;
    let found = details(&stack, &reply).await;
    assert_eq!((reply.status, &found["claims"]["email"]), (200, &json!("a\u{fffd}b\"")));
    assert_eq!(found["params"]["id"], json!("x".repeat(256) + "…"));
}

#[tokio::test]
async fn a_refused_credential_is_named_only_if_its_secret_was_right_and_has_a_budget_of_its_own() {
    let stack = Stack::builder().routes(ROUTES).env("TOLLBOOK_FAILURES_PER_SOURCE", 3).start().await;
    let leaked = member(&stack, "api_app:ci", "leaked", "viewer").await;
    stack.admin(&["key", "revoke", "leaked"]).await;
    stack.admin(&["subject", "disable", "system:static-token"]).await;

    let guessed = stack.get("/docs/1", &format!("ql3c_leaked_{}", "A".repeat(43))).await;
    assert_eq!(details(&stack, &guessed).await["refused"], Value::Null);
    let mut statuses = Vec::new();
    for _ in 0..3 {
        statuses.push(stack.get("/docs/1", "wrong").await.status);
    }
    assert_eq!(statuses, [401, 401, 429]);

    let revoked = stack.get("/docs/1", &leaked).await;
    assert_eq!(recorded(&stack, &revoked).await, "authentication_rejected: key_revoked");
    assert_eq!(details(&stack, &revoked).await["refused"], json!({"subject": "api_app:ci", "key": "leaked"}));
    let disabled = stack.get("/docs/1", STATIC_TOKEN).await;
    assert_eq!(details(&stack, &disabled).await["refused"], json!({"subject": "system:static-token"}));
    assert_eq!(details(&stack, &stack.get("/plain/1", &leaked).await).await, Value::Null);

    assert_eq!([stack.get("/docs/1", &leaked).await.status, stack.get("/docs/1", &leaked).await.status], [401, 429]);
}

#[tokio::test]
async fn an_expired_key_and_a_disabled_subject_are_named_in_shadow_mode_too() {
    let issuer = TestIssuer::start().await;
    let routes = ROUTES.replace("defaults:", "defaults:\n  mode: shadow");
    let stack = Stack::builder().routes(&routes).variables(&Variables(issuer.variables())).start().await;
    let expired = member(&stack, "api_app:old", "old", "viewer").await;
    let of_disabled = member(&stack, "api_app:gone", "gone", "viewer").await;
    let expire = "UPDATE ql3.api_credentials SET not_before = '2020-01-01', expires_at = '2021-01-01'";
    stack.postgres.execute(&format!("{expire} WHERE credential_id = 'old'")).await;
    stack.admin(&["subject", "disable", "api_app:gone"]).await;
    stack.admin(&["subject", "disable", "user:sso:ada"]).await;
    let signed_by_another = SigningKey::generate("ES256", "other").sign(&issuer.claims("ada"));
    let last = "SELECT coalesce(details -> 'refused', 'null') FROM ql3.security_audit_events
                WHERE NOT enforced ORDER BY occurred_at DESC LIMIT 1";

    for (token, refused) in [
        (expired, json!({"subject": "api_app:old", "key": "old"})),
        (of_disabled, json!({"subject": "api_app:gone", "key": "gone"})),
        (issuer.token("ada"), json!({"subject": "user:sso:ada"})),
        (signed_by_another, Value::Null),
    ] {
        assert_eq!(stack.get("/docs/1", &token).await.status, 200);
        eventually("the row names it", async || stack.postgres.column::<Value>(last, &[]).await == [refused.clone()])
            .await;
    }
}

#[tokio::test]
async fn the_largest_details_are_stored() {
    let issuer = TestIssuer::start().await;
    let names = |start: &str, length: usize| (0..8).map(|n| format!("{start:x<length$}{n}")).collect::<Vec<_>>();
    let (params, claims) = (names("p", 63), names("c", 127));
    let path: String = params.iter().map(|name| format!("/{{{name}}}")).collect();
    let audit = json!({"source_ip": true, "params": params, "claims": claims});
    let routes = format!(
        "{ROUTES}  - {{operation: big, method: GET, path: '{path}', project: default, permission: doc.read, audit: {audit}}}"
    );
    let stack = Stack::builder().routes(&routes).variables(&Variables(issuer.variables())).start().await;
    let group = "\"".repeat(316);
    stack.admin(&["role", "grant", "default", &format!("group:sso:{group}"), "viewer"]).await;
    let mut values: serde_json::Map<_, _> = claims.iter().map(|name| (name.clone(), json!("\\".repeat(200)))).collect();
    values.insert("groups".to_owned(), json!([group]));

    let reply = stack.get(&format!("/{}", "%22".repeat(200)).repeat(8), &issuer.token_with("ada", values.into())).await;

    let found = details(&stack, &reply).await;
    assert_eq!((reply.status, &found["params"][&params[7]]), (200, &json!("\"".repeat(128) + "…")));
    assert_eq!(found["claims"][&claims[7]], json!("\\".repeat(128) + "…"));
}

#[tokio::test]
async fn a_policy_write_records_the_policys_name() {
    let stack = Stack::start().await;
    for method in ["PUT", "DELETE"] {
        let reply = stack.send(method, POLICY, POLICY_WRITE_TOKEN).await;
        assert_eq!(details(&stack, &reply).await["params"]["name"], POLICY.rsplit('/').next().unwrap());
    }
}
