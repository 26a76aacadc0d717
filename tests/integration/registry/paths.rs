//! Paths that real clients send, through the shipped Envoy configuration and one set up as Istio's.

use serde_json::json;

use crate::chart::istio::Sidecar;
use crate::support::*;

const ROUTES: &str = "
version: 1
permissions: { read: { role: viewer, read_only: true }, secrets: { role: viewer } }
defaults: { method: GET, permission: read, project: default, path_allows: ALLOWS }
routes:
  - { operation: item, path: '/items/{id}', audit: { params: [id] } }
  - { operation: secrets, path: '/items/{id}/secrets', permission: secrets }
  - { operation: part, path: '/items/{id}/{part}' }
  - { operation: file, path: '/files/{*key}' }
  - { operation: orders, path: /orders }
  - { operation: find, path: /find, query: ['filter[*]'] }
";

/// The target, its status by default, and its operation when everything is allowed.
const CASES: &[(&str, u16, Option<&str>)] = &[
    ("/files/50%25-off.pdf", 200, Some("file")),
    ("/items/my%2Eapp", 200, Some("item")),
    ("/find?filter[name]=x", 200, Some("find")),
    ("/items/team%2Fapp", 400, Some("item")),
    ("/items/@acme%2fwidget", 400, Some("item")),
    ("/items/domain%5Cuser", 400, Some("item")),
    ("/items/team%252Fapp", 400, Some("item")),
    ("/files/a//b.txt", 400, Some("file")),
    ("/orders;jsessionid=AB12", 400, Some("orders")),
    ("/find?filter[id]=1;2", 400, Some("find")),
    ("/orders/", 404, Some("orders")),
    ("/items/..%2Fadmin", 400, None),
    ("/items/7%2Fsecrets", 400, None),
    ("/items/7%252Fsecrets", 400, None),
    ("/items/7/SECRETS", 400, None),
    ("/items/7%2FSecrets", 400, None),
    ("/find?sort=name", 400, None),
];

#[tokio::test]
async fn real_paths_pass_unchanged_where_they_are_allowed() {
    let stack = Stack::builder().routes(&ROUTES.replace("ALLOWS", "[]")).start().await;
    let provider = json!({ "envoyExtAuthzGrpc":
        { "service": "tollbook", "port": 9191, "timeout": "5s", "statusOnError": "503", "failOpen": false } });
    let sidecar = Sidecar::start(&provider, stack.gate.address, stack.backend.address).await;
    stack.grant("default", "api_app:ci", "viewer").await;
    let bearer = format!("authorization: Bearer {}", stack.issue_key("api_app:ci").await);

    for envoy in [&stack.envoy, &sidecar.http] {
        for (target, status, _) in CASES {
            assert_eq!(envoy.raw("GET", target, &[&bearer]).await.status, *status, "{target}");
        }
    }
    let explained = tollbook(&["explain", "GET", "/orders/;a", "--as", "api_app:ci"]).variables(&stack.variables).await;
    assert!(explained.stdout.contains("`path_allows: [semicolon, trailing_slash]`"), "{explained:?}");

    let explained = tollbook(&["explain", "GET", "/items/7/Secrets"]).variables(&stack.variables).await.stdout;
    assert!(explained.contains("if you meant secrets (") && explained.contains("[letter_case]"), "{explained}");
    let explained = tollbook(&["explain", "GET", "/items/7/Secrets;a"]).variables(&stack.variables).await.stdout;
    assert!(explained.contains("`path_allows: [semicolon, letter_case]`"), "{explained}");

    let all = "[encoded_slash, semicolon, empty_segment, trailing_slash]";
    let routes = stack.files.write("routes.yaml", ROUTES.replace("ALLOWS", all));
    assert!(tollbook(&["routes", "list", &routes]).await.success().contains(&format!("path_allows: {all}")));
    stack.gate.restart().await;

    for (envoy, normalises) in [(&stack.envoy, false), (&sidecar.http, true)] {
        eventually("Envoy finds the gate again", async || envoy.get_anonymously("/").await.status == 404).await;
        for (target, _, operation) in CASES {
            let reply = envoy.raw("GET", target, &[&bearer]).await;
            if operation.is_none() {
                reply.assert_refused(400, "invalid_request");
                continue;
            }
            assert_eq!(reply.status, 200, "{target}");
            let seen = stack.backend.last_request();
            let forwarded = if normalises { target.replace("%2E", ".") } else { (*target).to_owned() };
            assert_eq!((&seen.path, seen.header("x-tollbook-operation")), (&forwarded, *operation));
        }
    }
}

#[tokio::test]
async fn the_tools_name_the_routes_that_only_letter_case_tells_apart() {
    let files = scratch();
    let [strict, minding] =
        ["[]", "[letter_case]"].map(|it| files.write(&format!("{}.yaml", it.len()), ROUTES.replace("ALLOWS", it)));
    let pair = "GET /items/*/SECRETS gets 400: it is for part, but without its letter case for secrets";
    let mend = "add `path_allows: [letter_case]` to";

    let checked = tollbook(&["routes", "check", &strict]).await;
    assert!(checked.stderr.contains(pair) && checked.stderr.contains(mend), "{checked:?}");
    assert_eq!(tollbook(&["routes", "check", &minding]).await.stderr, "");
    let examined = tollbook(&["doctor"]).env("TOLLBOOK_ROUTES", &strict).await.stdout;
    assert!(examined.contains(pair) && examined.contains(mend), "{examined}");
    let compared = tollbook(&["routes", "diff", &strict, &minding]).await.stdout;
    assert!(compared.contains("widens") && compared.contains("path_allows: [] -> [letter_case]"), "{compared}");
}
