//! Every kind of request and of failure, at the most verbose level, leaves no secret behind.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;

use super::rig::*;
use crate::support::*;

/// The static, previous and policy-write tokens, and a wrong one. Those of the other tests spell
/// out their subjects' names.
const TOKENS: [&str; 4] =
    ["b1946ac92492d2347c6235b4", "591785b794601e212b260e25", "764efa883dda1e11db47671c", "d3b07384d113edec49eaa623"];
const WRONG_SECRET: &str = "4OHi4-Tl5ufo6err7O3u7_Dx8vP09fb3-Pn6-_z9_v8";
/// A piece this long counts, so that a secret that is cut short is found too.
const PIECE: usize = 12;

#[tokio::test]
async fn when_enforcing_with_a_text_log() {
    assert_no_secret_is_left("enforce", "text").await;
}

#[tokio::test]
async fn in_shadow_mode_with_a_json_log() {
    assert_no_secret_is_left("shadow", "json").await;
}

async fn assert_no_secret_is_left(mode: &str, log_format: &str) {
    let issuer = TestIssuer::start_with(SigningKey::generate("ES256", "first")).await;
    let stack = Stack::builder()
        .variables(&Variables(issuer.variables()))
        .env("TOLLBOOK_TOKEN", TOKENS[0])
        .env("TOLLBOOK_TOKEN_PREVIOUS", TOKENS[1])
        .env("TOLLBOOK_POLICY_WRITE_TOKEN", TOKENS[2])
        .env("TOLLBOOK_MODE", mode)
        .env("TOLLBOOK_LOG", "trace")
        .env("RUST_LOG", "trace")
        .env("TOLLBOOK_LOG_FORMAT", log_format)
        .start()
        .await;
    let other_pepper = tollbook(&["pepper", "generate"]).await.success();
    let keys = keys(&stack, &other_pepper).await;
    let jwts = jwts(&issuer);
    let tokens = TOKENS.map(String::from);
    let bearers = [&keys[..], &jwts, &tokens].concat();

    let mut replies = Vec::new();
    for bearer in &bearers {
        replies.extend(present_everywhere(&stack, bearer).await);
    }
    replies.extend(present_while_the_database_fails(&stack, &keys[0]).await);

    let postgres = &stack.postgres;
    let mut secrets = postgres.column::<String>("SELECT secret_digest FROM ql3.api_credentials", &[]).await;
    secrets.extend([PEPPER.to_owned(), other_pepper, postgres.cluster.password.clone()]);
    secrets.push(hex::encode(BASE64_URL_SAFE_NO_PAD.decode(PEPPER).unwrap()));
    // A key's id is public.
    secrets.extend(keys.iter().map(|key| key[key.len() - WRONG_SECRET.len()..].to_owned()));
    secrets.extend(jwts.iter().flat_map(|jwt| jwt.split('.').skip(1)).map(String::from));
    secrets.extend(tokens);

    let table =
        async |name: &str| postgres.column::<String>(&format!("SELECT t::text FROM ql3.{name} t"), &[]).await.concat();
    let last_request = replies.last().unwrap().header("x-request-id").unwrap();
    stack.envoy.process.log_line(last_request).await;
    for (place, text, sign_of_life) in [
        ("the gate's log", stack.gate.log(), "DEBUG"),
        ("Envoy's log", stack.envoy.process.log(), USAGE),
        ("PostgreSQL's log", postgres.process().log(), "password authentication failed"),
        ("the metrics", stack.gate.metrics().await, "key_secret_mismatch"),
        ("the audit", table("security_audit_events").await, "pepper_unknown"),
        ("the ledger", table("change_ledger").await, "revoked"),
        ("the replies", format!("{replies:?}"), "x-tollbook-event-id"),
    ] {
        assert!(text.contains(sign_of_life), "{place} lacks {sign_of_life:?}");
        for piece in secrets.iter().flat_map(|secret| secret.as_bytes().chunks_exact(PIECE)) {
            let piece = str::from_utf8(piece).unwrap();
            assert!(!text.contains(piece), "{place}: {:?}", text.lines().find(|line| line.contains(piece)));
        }
    }
}

/// A good one first.
async fn keys(stack: &Stack, other_pepper: &str) -> Vec<String> {
    stack.grant("default", "agent:ci", "operator").await;
    let issue = |id| stack.postgres.tollbook(Role::Admin, &["key", "issue", "agent:ci", "--id", id]);
    let keys = vec![
        issue("good").await.success(),
        issue("revoked").await.success(),
        issue("foreign").env("TOLLBOOK_PEPPER", other_pepper).await.success(),
        format!("ql3c_good_{WRONG_SECRET}"),
        format!("ql3c_unknown_{WRONG_SECRET}"),
        format!("ql3c_{WRONG_SECRET}"),
    ];
    stack.admin(&["key", "revoke", "revoked"]).await;
    keys
}

fn jwts(issuer: &TestIssuer) -> Vec<String> {
    let changes = [
        json!({}),
        json!({"exp": seconds_from_now(-3600)}),
        json!({"aud": "another"}),
        json!({"iss": format!("{}/another", issuer.url)}),
        json!({"groups": null, "roles": ["platform"]}),
    ];
    let forged = ["first", "unpublished"].map(|kid| SigningKey::generate("ES256", kid).sign(&issuer.claims("mallory")));
    changes.map(|changes| issuer.token_with("alice", changes)).into_iter().chain(forged).collect()
}

/// On each kind of route, and in each wrong place where clients put a credential.
async fn present_everywhere(stack: &Stack, bearer: &str) -> Vec<Reply> {
    let mut replies = Vec::new();
    for (method, path) in [
        ("GET", RUNS),
        ("POST", "/api/v3/projects/default/tasks/nightly/runs"),
        ("GET", USAGE),
        ("PUT", "/v1alpha1/policies/spend"),
        ("GET", "/ui/auth/config"),
        ("GET", &format!("{RUNS}?access_token={bearer}")),
        ("GET", &format!("/nowhere?access_token={bearer}")),
    ] {
        replies.push(stack.send(method, path, bearer).await);
    }
    let misplaced =
        || stack.request("GET", USAGE).header("cookie", format!("id={bearer}")).header("x-request-id", bearer);
    replies.push(misplaced().header("authorization", bearer).reply().await);
    replies.push(misplaced().bearer_auth(bearer).bearer_auth(bearer).reply().await);
    replies
}

/// Its rows are refused, and then its password.
async fn present_while_the_database_fails(stack: &Stack, key: &str) -> Vec<Reply> {
    let mut replies = Vec::new();
    for (fault, logged) in [
        ("ALTER TABLE ql3.security_audit_events ADD CHECK (false) NOT VALID", "check"),
        ("ALTER ROLE gate PASSWORD 'another'", "password authentication failed"),
    ] {
        stack.postgres.execute(fault).await;
        eventually(&format!("the gate logs {logged:?}"), async || {
            replies.push(stack.get(RUNS, key).await);
            stack.gate.log().lines().any(|line| line.contains("ERROR") && line.contains(logged))
        })
        .await;
    }
    replies
}
