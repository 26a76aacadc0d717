//! One gate for several services, told apart by what the proxy says of each check.

use futures_util::future::join_all;
use rcgen::{CertificateParams, SanType};
use serde_json::{Value, json};

use crate::support::*;

const STOCK: &str = "spiffe://cluster.local/ns/shop/sa/stock";

fn team(name: &str, head: &str, role: &str) -> String {
    format!(
        "version: 1\n{head}\npermissions: {{ read: {{ role: {role} }} }}
routes: [{{ operation: {name}.metrics, method: GET, path: /metrics, permission: read, project: default }}]"
    )
}

/// Leaves one route, to the backend, with these context extensions.
fn route_with(config: &mut EnvoyConfig, extensions: Value) {
    let per_route = json!({
        "@type": "type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute",
        "check_settings": { "context_extensions": extensions },
    });
    config.connection_manager()["route_config"]["virtual_hosts"] = json!([{
        "name": "all",
        "domains": ["*"],
        "routes": [{ "match": { "prefix": "/" }, "route": { "cluster": "api_backend" } }],
        "typed_per_filter_config": { "envoy.filters.http.ext_authz": per_route },
    }]);
}

#[tokio::test]
async fn the_proxy_chooses_the_service_and_the_client_cannot() {
    let teams = scratch();
    teams.write("orders.yaml", team("orders", "service: orders", "viewer"));
    teams.write("stock.yaml", team("stock", &format!("service: stock\ndestinations: [{STOCK}]"), "admin"));
    teams.write("rest.yaml", team("rest", "", "viewer"));
    let directory = teams.path().to_str().unwrap();
    let unnamed = Stack::builder().env("TOLLBOOK_ROUTES", directory).patch_envoy(|it| route_with(it, json!({})));
    let stack = unnamed.start().await;
    stack.grant("default", "api_app:ci", "viewer").await;
    let key = stack.issue_key("api_app:ci").await;
    let (envoy, backend) = (|| Envoy::builder().authz(stack.gate.address), stack.backend.address);
    let operation = async |reply: Reply| (reply.status, stack.audit_row(reply.event_id()).await.operation_id);

    let claimed = stack.request("GET", "/metrics?service=orders").header("service", "orders").header("host", "orders");
    assert_eq!(operation(claimed.bearer_auth(&key).reply().await).await, (200, "rest.metrics".into()));

    let orders = envoy().patch(|it| route_with(it, json!({ "service": "orders" }))).start(backend, backend).await;
    assert_eq!(operation(orders.get("/metrics", &key).await).await, (200, "orders.metrics".into()));

    // Envoy takes `destination.principal` from its own certificate, as a sidecar does.
    let (authority, mut names) = (Certificates::new(), CertificateParams::new(["127.0.0.1".to_owned()]).unwrap());
    names.subject_alt_names.push(SanType::URI(STOCK.try_into().unwrap()));
    let leaf = authority.sign(&names);
    let with_tls = envoy().args(&["--tls-cert", &leaf.certificate_file, "--tls-key", &leaf.key_file]);
    let stock = with_tls.patch(|it| route_with(it, json!({}))).start(backend, backend).await;
    let roots = [reqwest::Certificate::from_pem(authority.ca_pem.as_bytes()).unwrap()];
    let client = http_client().tls_certs_only(roots).build().unwrap();
    let reply = client.get(format!("https://{}/metrics", stock.address)).bearer_auth(&key).reply().await;
    assert_eq!(operation(reply).await, (403, "stock.metrics".into()));

    for (flags, expected) in [(["--service", "orders"], "orders.metrics"), (["--destination", STOCK], "stock.metrics")]
    {
        let explain = tollbook(&["explain", "GET", "/metrics", "--as", "api_app:ci", "--json"]).args(&flags);
        let told: Value = serde_json::from_str(&explain.variables(&stack.variables).await.stdout).unwrap();
        assert_eq!(told["operation"], expected);
    }
    assert!(tollbook(&["routes", "check", directory]).await.success().ends_with("Services: 2."));
    assert!(tollbook(&["routes", "list", directory]).await.success().starts_with("SERVICE"));
    let listed: Value = serde_json::from_str(&tollbook(&["routes", "list", directory, "--json"]).await.stdout).unwrap();
    assert_eq!((&listed[2]["service"], &listed[2]["destinations"]), (&json!("stock"), &json!([STOCK])));
}

#[tokio::test]
async fn a_service_that_no_file_has_sees_no_route_unless_no_file_has_any() {
    let teams = scratch();
    let rest = "version: 1
permissions: { read: { role: viewer } }
issuers: [{ name: mcp, url: 'https://127.0.0.1:1', audiences: ['https://a.test/mcp'] }]
routes:
  - { operation: open, method: GET, path: /open, access: public }
  - { operation: tools, method: POST, path: /mcp, permission: read, project: default,
      mcp: { resource: 'https://a.test/mcp', tools: { find: read } } }";
    teams.write("rest.yaml", rest);
    let misspelt = format!("order\n\u{202e}{}", "s".repeat(500));
    let stack = Stack::builder().env("TOLLBOOK_ROUTES", teams.path().display());
    let stack = stack.env("TOLLBOOK_PORTAL_LISTEN", "127.0.0.1:9194");
    let stack = stack.patch_envoy(move |it| route_with(it, json!({ "service": misspelt }))).start().await;
    let statuses = async || {
        let paths = ["/open", "/.well-known/oauth-protected-resource/mcp", "/tollbook/v1/me"];
        join_all(paths.map(async |path| stack.request("GET", path).reply().await.status)).await
    };
    assert_eq!(statuses().await, [200, 200, 401]);

    let mapping = "service: orders\ndefaults: { backend: { headers: { x-user: subject } } }";
    teams.write("orders.yaml", team("orders", mapping, "viewer"));
    stack.gate.signal(Signal::SIGHUP);
    eventually("the service is refused", async || statuses().await == [404; 3]).await;
    let line = stack.gate.log_line("a service that no registry file has").await;
    assert!(line.contains("order") && line.contains("u{202e}") && !line.contains(&"s".repeat(200)), "{line}");
    let told = tollbook(&["explain", "GET", "/open", "--service", "order"]).variables(&stack.variables).await;
    assert!(told.code == 3 && told.stdout.contains("name one of these: orders"), "{told:?}");

    // Shadow mode passes it with no forged name, and counts it under its cause.
    let shadow = Gate::start(&stack.variables.clone().with("TOLLBOOK_MODE", "shadow")).await;
    let envoy = Envoy::builder().authz(shadow.address).patch(|it| route_with(it, json!({ "service": "order" })));
    let envoy = envoy.start(stack.backend.address, stack.backend.address).await;
    assert_eq!(envoy.request("GET", "/open").header("x-user", "root").reply().await.status, 200);
    assert_eq!(stack.backend.last_request().header("x-user"), None);
    shadow.terminate().await;
    let summary = stack.postgres.tollbook(Role::Auditor, &["audit", "summary"]).await.success();
    assert!(summary.contains("(service order)") && summary.contains("no registry file has"), "{summary}");
}
