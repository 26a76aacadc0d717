//! Several services on one host, each under a prefix of its own.

use std::process::Command;

use serde_json::json;
use tokio::net::TcpStream;

use crate::support::*;

const FASTMCP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/envoy/fastmcp_peer.py");
const SDK_SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/guides/agent/server.py");
const PERMISSIONS: &str = "
version: 1
permissions: {read: {role: viewer, read_only: true}, held: {role: viewer, approval: agents}}
defaults: {project: default}";

async fn stack_with(services: &[(&str, &str)], files: &Scratch) -> (Stack, String) {
    for (name, routes) in services {
        files.write(&format!("{name}.yaml"), format!("{PERMISSIONS}\nservice: {name}\nroutes: [{routes}]"));
    }
    let stack = Stack::builder().env("TOLLBOOK_ROUTES", files.path().display()).start().await;
    stack.grant("default", "agent:bot", "viewer").await;
    let key = stack.issue_key("agent:bot").await;
    (stack, key)
}

#[tokio::test]
async fn a_prefix_picks_the_rules_and_the_backend_together_however_it_is_spelt() {
    let a = "{operation: a.root, method: GET, path: /a, access: public},
        {operation: a.any, method: [GET, POST], path: '/a/{*rest}', access: public, path_allows: [encoded_slash, empty_segment]},
        {operation: a.drop, method: POST, path: /a/drop, permission: held}";
    let inner = "{operation: inner.root, method: GET, path: /a/b, permission: read},
        {operation: inner.any, method: GET, path: '/a/b/{*rest}', permission: read}";
    let files = scratch();
    let (stack, key) = stack_with(&[("a", a), ("inner", inner)], &files).await;
    let (a, inner) = tokio::join!(Backend::start(), Backend::start());
    let backends = [format!("a=http://{}", a.address), format!("inner=http://{}/v2", inner.address)];
    let backends = ["--backend", &backends[0], "--backend", &backends[1]];
    let builder = Envoy::builder().authz(stack.gate.address).variables(&stack.variables).args(&backends);
    let envoy = builder.args(&["--prefix", "a=/a/", "--prefix", "inner=/a/b"]).start_as_given().await;

    for (sent, arrives) in [("/a/b", "/v2"), ("/a/b?q=/a", "/v2?q=/a"), ("/a/b/a/b", "/v2/a/b")] {
        envoy.get_anonymously(sent).await.assert_refused(401, "authentication_required");
        assert_eq!(envoy.get(sent, &key).await.status, 200);
        assert_eq!(inner.last_request().path, arrives);
    }
    for (sent, arrives) in [("/a/bc", "/bc"), ("/a/b%2Fx", "/b%2Fx"), ("/a//b/x", "//b/x"), ("/a/B/x", "/B/x")] {
        assert_eq!(envoy.raw("GET", sent, &["x-envoy-original-path: /forged"]).await.status, 200, "{sent}");
        assert_eq!(a.last_request().path, arrives);
    }
    for sent in ["/a", "/ab/x", "/A/x", "/%61/x", "//a/x", "/a;v/x", "/a%2Fx", "/a/../x", "/a/b/..", "/a/b/%2e%2e/x"] {
        assert!(matches!(envoy.raw("GET", sent, &[]).await.status, 400 | 404), "{sent}");
    }
    assert_eq!((a.request_count(), inner.request_count()), (4, 3));
    envoy.process.log_line(r#""path":"/a/bc""#).await;

    let drop = async || envoy.request("POST", "/a/drop").bearer_auth(&key).body("users").reply().await;
    let id = drop().await.header("x-tollbook-approval-id").unwrap().to_owned();
    assert!(stack.admin(&["approval", "show", &id]).await.contains("/a/drop"));
    stack.admin(&["approval", "grant", &id]).await;
    assert_eq!((drop().await.status, a.last_request().path.as_str()), (200, "/drop"));
    // Its body never comes, so only a route that does not wait for one can answer.
    assert_eq!(envoy.raw("POST", "/a/upload", &["transfer-encoding: chunked"]).await.status, 200);

    let misplaced =
        tollbook(&["envoy-config", "--listen", "127.0.0.1:1", "--authz", "127.0.0.1:1", "--out", &files.file("out")]);
    let error = misplaced.args(&backends).args(&["--prefix", "a=/shop"]).variables(&stack.variables).await.failure(1);
    assert!(error.contains("`a.root`") && error.contains("/shop/a"), "{error}");
}

#[tokio::test]
async fn real_mcp_servers_at_their_defaults_share_a_host() {
    let route = |name: &str| {
        let mcp = format!(
            "{{resource: 'https://mcp.test/{name}/mcp', tools: {{greet: read, list_tables: read, drop_table: held}}}}"
        );
        format!("{{operation: {name}, path: /{name}/mcp, permission: read, mcp: {mcp}}}")
    };
    let (files, ports) = (scratch(), [free_port(), free_port()]);
    let [fast, sdk] = ports.each_ref().map(Port::address);
    let serve = |name: &str, mut command: Command| {
        Process::spawn(name, &mut command, &files.path().join(name), Signal::SIGKILL).unwrap()
    };
    let servers = [
        (serve("FastMCP", python(&[FASTMCP, "serve", &fast.port().to_string()])), fast),
        (serve("SDK", python(&[SDK_SERVER, &sdk.to_string()])), sdk),
    ];
    let issuer = TestIssuer::start().await;
    let audiences = ["a", "b", "c"].map(|name| format!("https://mcp.test/{name}/mcp"));
    let trusted = json!({"name": "mcp", "url": issuer.url, "ca_file": issuer.ca_file, "tokens": "access", "subject_type": "agent", "audiences": audiences});
    files.write("issuers.yaml", json!({"version": 1, "issuers": [trusted]}).to_string());
    let (stack, key) = stack_with(&[("a", &route("a")), ("b", &route("b")), ("c", &route("c"))], &files).await;
    let envoy = Envoy::builder()
        .authz(stack.gate.address)
        .variables(&stack.variables)
        .args(&["--backend", &format!("a=http://{fast}"), "--prefix", "a=/a"])
        .args(&["--backend", &format!("b=http://{sdk}/mcp"), "--prefix", "b=/b/mcp"])
        .args(&["--backend", &format!("c={sdk}"), "--prefix", "c=/c"])
        .start_as_given()
        .await;
    for (server, address) in &servers {
        server.wait_until("listening", || async { TcpStream::connect(address).await.is_ok() }).await.unwrap();
    }
    let post = |name: &str, method: &str, params| {
        let request = envoy.request("POST", &format!("/{name}/mcp")).header("host", "mcp.test");
        request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    };

    for (name, tool, answer) in [("a", "greet", "hello from FastMCP"), ("b", "list_tables", "orders, ")] {
        let client = python(&[FASTMCP, "call", &envoy.url(&format!("/{name}/mcp")), &key, tool]);
        let output = tokio::process::Command::from(client).kill_on_drop(true).output().await.unwrap();
        assert!(output.stdout.starts_with(answer.as_bytes()), "{output:?}");

        let challenge = post(name, "ping", json!({})).reply().await;
        let metadata = challenge.header("www-authenticate").unwrap().split("https://mcp.test").nth(1).unwrap();
        let metadata = envoy.get_anonymously(metadata.split('"').next().unwrap()).await;
        assert_eq!(metadata.json()["resource"], format!("https://mcp.test/{name}/mcp"));
        assert_eq!(metadata.json()["authorization_servers"], json!([issuer.url]));
    }
    let held = post("b", "tools/call", json!({"name": "drop_table"})).bearer_auth(&key).reply().await;
    assert!(held.header("x-tollbook-approval-id").is_some(), "{held:?}");

    let client =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}});
    for (name, status) in [("a", 200), ("b", 200), ("c", 421)] {
        let request = post(name, "initialize", client.clone()).header("accept", "application/json, text/event-stream");
        assert_eq!(request.bearer_auth(&key).reply().await.status, status, "{name}");
    }
}

/// It has the MCP SDK too.
fn python(args: &[&str]) -> Command {
    let mut command = Command::new(tool("fastmcp-python"));
    // Left alone, it asks PyPI for a newer version.
    command.args(args).env("FASTMCP_CHECK_FOR_UPDATES", "off");
    command
}
