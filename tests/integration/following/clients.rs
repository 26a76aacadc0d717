//! Real clients and servers, at their defaults, are cut off. `scripts/test-matrix` runs this on each Envoy.

use std::process::Command;

use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use super::*;

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/following/peers.py");
const ROUTES: &str = "
version: 1
permissions: {use: {role: operator, approval: never}}
defaults: {project: default, permission: use}
routes:
  - {operation: socket, method: UPGRADE, path: /socket}
  - {operation: events, method: GET, path: /events}
  - {operation: health, method: POST, path: '/grpc.health.v1.Health/{method}'}
  - {operation: tools, path: /mcp, mcp: {tools: {fine: use, broken: use, endless: use}}}
";

#[tokio::test]
async fn websocket_sse_grpc_and_mcp_clients_are_cut_off_by_a_revocation() {
    let (reporter, health) = tonic_health::server::health_reporter();
    let router = backend(Arc::new(Semaphore::new(0))).route_service("/grpc.health.v1.Health/{method}", health);
    let stack = Stack::builder().routes(ROUTES).backend(router).start().await;
    stack.grant("default", "api_app:ci", "operator").await;
    let key = stack.issue_key_with_id("api_app:ci", "ci").await;
    let start = |name: &str, command: &mut Command| {
        Process::spawn(name, command, &stack.files.path().join(name), Signal::SIGKILL).unwrap()
    };
    let python = |args: &[&str]| {
        // Left alone, FastMCP asks PyPI for a newer version.
        start(
            args[0],
            Command::new(tool("fastmcp-python")).arg(PEERS).args(args).env("FASTMCP_CHECK_FOR_UPDATES", "off"),
        )
    };
    let behind_envoy = async |server: &str| {
        let port = free_port();
        let server = python(&[server, &port.address().port().to_string()]);
        server
            .wait_until("listening", || async { tokio::net::TcpStream::connect(port.address()).await.is_ok() })
            .await
            .unwrap();
        let envoy = Envoy::builder().variables(&stack.variables).authz(stack.gate.address);
        (envoy.start(port.address(), port.address()).await, server, port)
    };
    let (sockets, tools) = tokio::join!(behind_envoy("serve-ws"), behind_envoy("serve-mcp"));

    let clients = [
        python(&["ws", &sockets.0.url("/socket").replace("http:", "ws:"), &key]),
        python(&["mcp", &tools.0.url("/mcp"), &key]),
    ];
    let curl = ["--silent", "--no-buffer", "--header", "accept: text/event-stream", "--oauth2-bearer", &key];
    let curl = start("curl", Command::new("curl").args(curl).arg(stack.envoy.url("/events")));
    let channel = tonic::transport::Endpoint::new(stack.envoy.url("")).unwrap().connect().await.unwrap();
    let ask = |service: &str| {
        let mut request = tonic::Request::new(HealthCheckRequest { service: service.to_owned() });
        request.metadata_mut().insert("authorization", format!("Bearer {key}").parse().unwrap());
        request
    };
    let mut grpc = HealthClient::new(channel);
    grpc.check(ask("")).await.unwrap();
    grpc.check(ask("missing")).await.unwrap_err();
    let mut watch = grpc.watch(ask("")).await.unwrap().into_inner();
    assert!(watch.message().await.unwrap().is_some());
    curl.log_line("tick").await;
    for client in &clients {
        client.log_line("flowing").await;
    }

    stack.admin(&["key", "revoke", "ci"]).await;

    assert!(watch.message().await.is_err());
    assert!(!curl.exited().await.success());
    for client in &clients {
        client.log_line("cut off").await;
    }
    let expected = [
        "events closed 200",
        "health closed 200",
        "health rejected 200 5",
        "health succeeded 200 0",
        "socket closed 101",
        "tools:broken failed 200 true",
        "tools:endless closed 200",
        "tools:fine succeeded 200 false",
    ];
    let sql = "SELECT concat_ws(' ', operation_id, r ->> 'outcome', r ->> 'status', r ->> 'grpc_status', r ->> 'tool_error') \
               FROM ql3.security_audit_events, jsonb_extract_path(details, 'result') r \
               WHERE outcome = 'result' AND operation_id <> 'tools' ORDER BY 1";
    let results = async || stack.postgres.column::<String>(sql, &[]).await;
    eventually("each has its result", async || results().await.len() >= expected.len()).await;
    assert_eq!(results().await, expected);
    drop(reporter);
}
