//! Every kind of caller against every route, so that widened access shows in a diff.

use std::fmt::Write;

use futures_util::future::join_all;

use super::*;

const TABLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/portal/matrix.txt");

const WORKER: &str = "worker:spiffe://cluster.local/ns/shop/sa/orders";

const INTRODUCTION: &str = "\
Who may call the portal. Written by matrix.rs, from requests through Envoy and to the portal's own port.
Y passes, and a dot is refused. Roles are in the project that the path names, which is active unless said.
";

#[tokio::test]
async fn the_gate_and_the_portal_each_admit_whom_the_committed_table_says() {
    let site = Site::start().await;
    let (stack, issuer) = (&site.stack, &site.issuer);
    for (grantee, role) in [("user:sso:vic", "viewer"), ("user:sso:opal", "operator"), ("group:sso:leads", "admin")] {
        site.grant("shop", grantee, role).await;
    }
    let program = site.issue(&site.olga, "shop", "api_app:deploy").await.token;
    let agent = site.issue(&site.olga, "shop", "agent:bot").await.token;
    let client = site.issue(&site.olga, "shop", "mcp_client:editor").await.token;
    let elsewhere = site.issue(&site.bea, "bank", "api_app:teller").await.token;
    for subject in ["api_app:deploy", "agent:bot", "mcp_client:editor", "api_app:teller", WORKER] {
        stack.grant("shop", subject, "owner").await;
    }
    stack.admin(&["project", "create", "past"]).await;
    site.grant("past", "user:sso:olga", "owner").await;
    stack.admin(&["project", "archive", "past"]).await;
    stack.admin(&["subject", "disable", "user:sso:gone"]).await;
    let callers = [
        ("a wrong key", "shop", format!("{}AAAAA", &program[..program.len() - 5])),
        ("the static token", "shop", STATIC_TOKEN.to_owned()),
        ("a disabled portal administrator", "shop", issuer.token_with("gone", json!({"groups": [ADMINS]}))),
        ("the owner of another project", "shop", site.bea.clone()),
        ("an owner, with a key of another project", "shop", elsewhere),
        ("a viewer", "shop", issuer.token("vic")),
        ("an operator", "shop", issuer.token("opal")),
        ("an admin", "shop", site.ada.clone()),
        ("an admin through a group", "shop", issuer.token_with("lee", json!({"groups": ["leads"]}))),
        ("an admin, with a pasted key", "shop", stack.issue_key("user:sso:ada").await),
        ("an owner", "shop", site.olga.clone()),
        ("an owner, of an archived project", "past", site.olga.clone()),
        ("an api_app that is an owner", "shop", program),
        ("an agent that is an owner", "shop", agent),
        ("an mcp_client that is an owner", "shop", client),
        ("a worker that is an owner, by its certificate", "shop", WORKER.to_owned()),
        ("a portal administrator", "shop", site.root.clone()),
    ];

    let mut table = format!("{INTRODUCTION}\n");
    for (letter, (name, ..)) in ('a'..).zip(&callers) {
        writeln!(table, "{letter}  {name}").unwrap();
    }
    writeln!(table, "\n{}", ('a'..).take(callers.len()).map(String::from).collect::<Vec<_>>().join(" ")).unwrap();
    for (method, path) in described_routes(&site).await {
        let marks = callers.iter().map(|(_, project, bearer)| mark(&site, &method, &path, project, bearer));
        writeln!(table, "{}  {method:<6} {path}", join_all(marks).await.join(" ")).unwrap();
    }

    if std::env::var_os("UPDATE_ACCESS_MATRIX").is_some() {
        std::fs::write(TABLE, &table).unwrap();
        panic!("the table was rewritten; review its diff, and run again without UPDATE_ACCESS_MATRIX");
    }
    let committed = std::fs::read_to_string(TABLE).unwrap();
    let hint = "access changed; if that is meant, run this test with UPDATE_ACCESS_MATRIX=1";
    table.lines().zip(committed.lines()).for_each(|(now, before)| assert_eq!(now, before, "{hint}"));
    assert_eq!(table.lines().count(), committed.lines().count(), "{hint}");
}

/// The unknown query name is refused only once the caller has passed, so nothing is changed.
async fn mark(site: &Site, method: &str, path: &str, project: &str, bearer: &str) -> &'static str {
    let path =
        path.replace("{project}", project).replace("{id}", "1").replace("{role}", "x").replace("{subject}", "user:x");
    let target = format!("/tollbook/v1{path}?unknown");
    if let Some(name) = bearer.strip_prefix("worker:") {
        let mut check = check_request(method, &target, &[]);
        check.attributes.as_mut().unwrap().source.get_or_insert_default().principal = name.to_owned();
        assert_eq!(http_status(&site.stack.gate.check(check).await), 401, "{method} {target}");
        return ".";
    }
    let through_gate = site.stack.send(method, &target, bearer).await;
    let direct = site.direct(method, &target).bearer_auth(bearer).reply().await;
    assert_eq!(through_gate.status, direct.status, "{method} {target}: {through_gate:?} {direct:?}");
    match direct.status {
        400 => {
            assert_eq!(through_gate.body, direct.body);
            "Y"
        }
        401 | 403 => {
            assert!(through_gate.json().get("message").is_none(), "the gate passed {method} {target}");
            "."
        }
        _ => panic!("{method} {target}: {direct:?}"),
    }
}

/// From the OpenAPI description, which must name exactly the gate's protected routes.
async fn described_routes(site: &Site) -> Vec<(String, String)> {
    let description = successful(site.stack.envoy.get_anonymously("/tollbook/v1/openapi.json").await);
    let (mut routes, mut described) = (Vec::new(), Vec::new());
    for (path, methods) in description["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            routes.push((method.to_uppercase(), path.clone()));
            described.push([text(&operation["operationId"]), method.to_uppercase(), format!("/tollbook/v1{path}")]);
        }
    }
    let listed = tollbook(&["routes", "list", "--json"]).variables(&site.stack.variables).await.success();
    let listed: Vec<Value> = serde_json::from_str(&listed).unwrap();
    let of_portal = listed.iter().filter(|route| route["access"] == "portal");
    let mut in_gate: Vec<_> = of_portal.map(|it| ["operation", "method", "path"].map(|name| text(&it[name]))).collect();
    in_gate.sort();
    described.sort();
    assert_eq!(described, in_gate);
    routes
}
