//! The manual's entries for identity providers, each given a token with the claims that its provider documents.

use super::*;
use crate::chart::service_account_tokens::entries;

const API: &str = "https://api.example.com";

/// The entries as they stand, but for where their keys are. Kubernetes and `acts_for` have tests of their own.
fn issuers(keys_file: &str) -> String {
    let entries = entries().filter(|entry| !entry.contains("name: k8s") && !entry.contains("acts_for"));
    let lines = entries.flat_map(|entry| entry.lines().skip(1)).filter(|line| !line.contains("jwks_url"));
    let text: String = lines.map(|line| format!("{line}\n")).collect();
    format!("issuers:\n{}", text.replace("    audiences:", &format!("    jwks_file: {keys_file}\n    audiences:")))
}

#[tokio::test]
async fn each_providers_token_passes_through_both_proxies() {
    let files = scratch();
    let [first, second, edwards] =
        [("ES256", "a"), ("ES256", "b"), ("Ed25519", "c")].map(|(algorithm, kid)| SigningKey::generate(algorithm, kid));
    let keys = files.write("keys.json", json!({ "keys": [first.jwk(), second.jwk(), edwards.jwk()] }).to_string());
    let stack = Stack::builder().routes(&(registry(&["orders"]) + &issuers(&keys))).start().await;
    let sidecar = sidecar(&stack, |_| {}).await;
    let through_both = async |token: &str, expected: &str, case: &str| {
        for envoy in [&stack.envoy, &sidecar.http] {
            assert_eq!(verdict(&stack, &envoy.get("/orders", token).await).await, expected, "{case}");
        }
    };
    let dated = |claims| merged(json!({ "sub": "7", "exp": seconds_from_now(600) }), claims);

    let keycloak = json!({
        "iss": "https://id.example.com/realms/acme", "aud": ["orders-api", "account"], "typ": "Bearer",
        "azp": "billing", "client_id": "billing",
    });
    let cognito = json!({
        "iss": "https://cognito-idp.eu-west-1.amazonaws.com/eu-west-1_EXAMPLE", "client_id": "APP-CLIENT-ID",
        "token_use": "access", "cognito:groups": ["ops"],
    });
    let entra = json!({ "iss": "https://login.microsoftonline.com/TENANT-ID/v2.0", "aud": "API-CLIENT-ID", "azp": "c", "oid": "o" });
    let auth0 = json!({
        "iss": "https://acme.eu.auth0.com/", "aud": [API, "https://acme.eu.auth0.com/userinfo"], "azp": "c",
        "https://example.com/roles": ["ops"],
    });
    let zitadel = json!({
        "iss": "https://acme.zitadel.cloud", "aud": ["c", "PROJECT-ID"],
        "urn:zitadel:iam:org:project:PROJECT-ID:roles": { "ops": { "1": "acme.zitadel.cloud" } },
    });
    let job = "repo:acme@1234/shop@5678:ref:refs/heads/main";
    let web_client = "CLIENT-ID.apps.googleusercontent.com";
    for (claims, grantee) in [
        (keycloak.clone(), "api_app:machines:billing"),
        (entra.clone(), "user:entra:o"),
        (
            json!({ "iss": "https://acme.okta.com/oauth2/default", "aud": "api://default", "cid": "c", "uid": "00u" }),
            "user:okta:7",
        ),
        (auth0, "group:auth0:ops"),
        (json!({ "iss": "https://accounts.google.com", "aud": API, "azp": "7" }), "api_app:gcp:7"),
        (json!({ "iss": "accounts.google.com", "aud": web_client, "azp": web_client }), "user:google:7"),
        (cognito.clone(), "group:cognito:ops"),
        (json!({ "iss": "https://dex.example.com", "aud": "orders-cli", "groups": ["ops"] }), "group:dex:ops"),
        (zitadel, "group:zitadel:ops"),
        (
            json!({ "iss": "https://token.actions.githubusercontent.com", "aud": API, "sub": job }),
            &format!("api_app:ci:{job}"),
        ),
    ] {
        stack.admin(&["role", "grant", "default", grantee, "viewer"]).await;
        through_both(&first.sign(&dated(claims)), "200 role_grant", grantee).await;
    }

    let (machine, allowed) = (dated(keycloak), "200 role_grant");
    let changed = |claims: &serde_json::Value, changes| first.sign(&merged(dated(claims.clone()), changes));
    let groups: Vec<_> = (0..400).map(|number| uuid::Uuid::from_u128(number).to_string()).collect();
    for (case, token, expected) in [
        ("no sub", changed(&machine, json!({ "sub": null })), allowed),
        ("no kid", second.sign_with_header(json!({ "kid": null }), &machine), allowed),
        ("Ed25519", edwards.sign(&machine), allowed),
        ("over 16 KiB", changed(&entra, json!({ "groups": groups })), allowed),
        ("no mapper", changed(&machine, json!({ "aud": "account" })), "401 token_audience_mismatch"),
        (
            "an ID token",
            changed(&cognito, json!({ "aud": "APP-CLIENT-ID", "token_use": "id" })),
            "401 token_is_id_token",
        ),
        ("bound", changed(&machine, json!({ "cnf": { "jkt": "x" } })), "401 token_sender_bound"),
    ] {
        through_both(&token, expected, case).await;
    }

    let unpublished = SigningKey::generate("ES256", "unpublished").sign(&machine);
    through_both(&unpublished, "401 token_key_unknown", "unpublished").await;
    let told = tollbook(&["explain", "GET", "/orders"]).variables(&stack.variables).stdin(unpublished).await;
    assert!(told.stdout.contains("a new one fares no better"), "{told:?}");
}
