//! `credentials:`

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};

use super::*;

const PROTOCOLS: &str = "sec-websocket-protocol";
const ALL: &str = "credentials: [bearer, {header: X-Api-Key}, basic, websocket_protocol, {scheme: Token}, bare]";

type Sent<'a> = &'a [(&'a str, &'a str)];

fn basic(pair: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}

#[tokio::test]
async fn a_credential_counts_only_where_its_route_looks_and_never_reaches_the_backend() {
    let routes = registry(&[&format!("any, {ALL}"), "plain", &format!("watched, mode: shadow, {ALL}")]);
    let stack = Stack::builder().routes(&routes).start().await;
    // Basic parts its pair at a colon, and a subprotocol's name may hold none.
    let (key, other) = (viewers_key(&stack, "ci:eu").await, viewers_key(&stack, "other").await);
    let (bearer, password) = (format!("Bearer {key}"), basic(&format!("git:{key}")));
    let entry = format!("tollbook.bearer.{}", BASE64_URL_SAFE_NO_PAD.encode(&key));
    let (with_chat, alone) = (format!("chat, {entry}, v2"), format!("tollbook, {entry}"));
    let (as_user, no_colon) = (basic(&format!("{key}:")), basic(&other));
    let (as_github, token, api_key) =
        (basic(&format!("{other}:x-oauth-basic")), format!("token {key}"), format!("ApiKey {key}"));
    let cases: &[(&str, Sent<'_>, &str)] = &[
        ("/any", &[("authorization", &bearer)], "200 role_grant"),
        ("/any", &[("x-api-key", &key)], "200 role_grant"),
        ("/any", &[("authorization", &password)], "200 role_grant"),
        ("/any", &[(PROTOCOLS, &with_chat)], "200 role_grant"),
        ("/any", &[(PROTOCOLS, &alone)], "200 role_grant"),
        ("/any", &[("authorization", &password), ("x-api-key", &key), ("x-api-key", &key)], "200 role_grant"),
        ("/any", &[("x-api-key", STATIC_TOKEN)], "403 credential_kind_refused"),
        ("/any", &[("authorization", &bearer), ("x-api-key", &other)], "401 credentials_conflict"),
        ("/any", &[("x-api-key", &key), ("x-api-key", "wrong")], "401 credentials_conflict"),
        ("/any", &[("x-api-key", &other), (PROTOCOLS, &alone)], "401 credentials_conflict"),
        ("/any", &[("authorization", &as_user)], "200 role_grant"),
        ("/any", &[("authorization", &as_github)], "200 role_grant"),
        ("/any", &[("authorization", &token)], "200 role_grant"),
        ("/any", &[("authorization", &key)], "200 role_grant"),
        ("/any", &[("authorization", &api_key)], "401 credential_malformed"),
        ("/any", &[("authorization", "Token")], "401 credential_malformed"),
        ("/plain", &[("authorization", &token)], "401 credential_malformed"),
        ("/plain", &[("authorization", &key)], "401 credential_malformed"),
        ("/any", &[("authorization", &no_colon)], "401 credential_malformed"),
        ("/any", &[("authorization", "Basic !"), ("x-api-key", &key)], "401 credential_malformed"),
        ("/any", &[(PROTOCOLS, "chat")], "401 credential_missing"),
        ("/plain", &[("x-api-key", &key), (PROTOCOLS, &alone)], "401 credential_missing"),
        ("/plain", &[("authorization", &password)], "401 credential_malformed"),
    ];
    let sidecar = sidecar(&stack, |_| {}).await;
    let raw = Envoy::builder().authz(stack.gate.address).patch(|it| it.ext_authz()["encode_raw_headers"] = true.into());
    let raw = raw.start(stack.backend.address, stack.backend.address).await;

    for envoy in [&stack.envoy, &sidecar.http, &raw] {
        for (place, (path, headers, expected)) in cases.iter().enumerate() {
            assert_eq!(verdict(&stack, &get_with(envoy, path, headers).await).await, *expected, "case {place}");
        }
    }
    let seen = stack.backend.requests();
    assert!(seen.iter().all(|it| it.header("authorization").or(it.header("x-api-key")).is_none()));
    assert_eq!(seen.iter().filter_map(|it| it.header(PROTOCOLS)).collect::<Vec<_>>(), ["chat, v2"; 3]);

    // A backend that still checks its own keys gets them in shadow mode.
    get_with(&stack.envoy, "/watched", &[("x-api-key", "its-own")]).await;
    assert_eq!(stack.backend.last_request().header("x-api-key"), Some("its-own"));
}

#[tokio::test]
async fn the_fields_are_checked_and_listed() {
    let files = scratch();
    let routes = |command: &str, fields: &str| {
        tollbook(&["routes", command, &files.write("routes.yaml", registry(&[&format!("a, {fields}")]))])
    };
    let listed = routes("list", "credentials: [basic, {header: X-Key}], cors_origins: ['https://App.example:443/']");
    let listed = listed.await.success();
    assert!(listed.contains("credentials: [basic, {header: x-key}]; cors_origins: [https://app.example]"), "{listed}");

    for (fields, problem) in [
        ("credentials: []", "lists 1 to 8"),
        ("credentials: [cookie]", "is bearer, basic"),
        ("credentials: [{scheme: Bearer}]", "write just `bearer`"),
        ("credentials: [{scheme: 'Token KEY'}]", "one word"),
        ("credentials: [peer, peer]", "there twice"),
        ("credentials: [{header: Host}]", "another job"),
        ("credentials: [{header: x_tollbook_role}]", "another job"),
        ("credentials: [{header: 'a b'}]", "a header's name"),
        ("cors_origins: ['https://app.example/page']", "an origin is"),
        ("cors_origins: ['https://*.example']", "an origin is"),
    ] {
        let output = routes("check", fields).await;
        assert!(output.code == 3 && format!("{}{}", output.stdout, output.stderr).contains(problem), "{output:?}");
    }
}
