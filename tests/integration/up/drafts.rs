//! The routes that the first run writes.

use serde_json::json;

use super::*;

#[tokio::test]
async fn viewers_read_and_operators_do_everything_else() {
    let (user, backend) = (User::new(), Backend::start().await);
    let up = user.protect(backend.address).await;
    let (viewer, operator) = (user.key("api_app:v", "viewer").await, user.key("api_app:o", "operator").await);

    for (method, path, for_viewer) in [
        (Method::GET, "/", 200),
        (Method::HEAD, "/a/b/", 200),
        (Method::GET, "/a%20b.txt?c=d", 200),
        (Method::POST, "/", 403),
        (Method::DELETE, "/a/b", 403),
        (Method::from_bytes(b"MKCOL").unwrap(), "/a", 403),
    ] {
        assert_eq!(user.status(method.clone(), path, &viewer).await, for_viewer, "{method} {path}");
        assert_eq!(user.status(method.clone(), path, &operator).await, 200, "{method} {path}");
    }
    let before = backend.request_count();
    for (key, reached) in [(&viewer, 0), (&operator, 1)] {
        let upgrade = "connection: upgrade\r\nupgrade: WebSocket\r\nsec-websocket-version: 13";
        let request = format!("GET /kernel HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {key}\r\n{upgrade}\r\n\r\n");
        let reply = send_raw(user.port.address(), request).await;
        assert_eq!((reply.status == 403, backend.request_count() - before), (reached == 0, reached));
    }

    let added = "  - { operation: admin, method: GET, path: /admin, permission: write }\n";
    fs::write(user.file("routes.yaml"), fs::read_to_string(user.file("routes.yaml")).unwrap() + added).unwrap();
    up.process.log_line("is in force").await;
    for (path, for_viewer) in [("/admin", 403), ("/admin/", 400), ("/other/", 200)] {
        assert_eq!(user.status(Method::GET, path, &viewer).await, for_viewer, "{path}");
    }
}

#[tokio::test]
async fn a_revocation_ends_an_answer_that_no_header_announced() {
    let (user, backend) = (User::new(), Backend::serving(axum::Router::new().fallback(endless_events)).await);
    let _up = user.protect(backend.address).await;
    let key = user.key("api_app:o", "operator").await;
    let request = http_client().build().unwrap().post(user.url("/api/generate")).bearer_auth(key);
    let answer = request.json(&json!({"stream": true})).timeout(std::time::Duration::from_secs(300));
    let answer = tokio::spawn(answer.send().await.unwrap().error_for_status().unwrap().bytes());

    user.tollbook("subject disable api_app:o").await.success();

    eventually("the answer is cut", async || answer.is_finished()).await;
}

#[tokio::test]
async fn fastmcp_at_its_defaults_gets_its_own_draft_beside_another_service() {
    const SERVER: &str = "
import sys, fastmcp
server = fastmcp.FastMCP('db')
@server.tool(annotations={'readOnlyHint': True})
def look() -> str: return 'looked'
@server.tool
def drop() -> str: return 'dropped'
server.run('http', port=int(sys.argv[1]), show_banner=False)
";
    let (user, backend, port) = (User::new(), Backend::start().await, free_port());
    let mut python = Command::new(tool("fastmcp-python"));
    python.args(["-c", SERVER, &port.address().port().to_string()]);
    let server = Process::spawn("FastMCP", &mut python, &user.home.path().join("log"), Signal::SIGKILL).unwrap();
    server.log_line("Uvicorn running").await;
    let flags =
        format!("--mcp db=http://{}/mcp --prefix db=/db --backend web=http://{}", port.address(), backend.address);
    let up = Up::start(user.up(&flags)).await;
    let key = up.owners_key().unwrap();
    let client = http_client().build().unwrap();
    let call = async |tool: &str| {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let call =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": tool, "_meta": meta } });
        let request = client.post(user.url("/db/mcp")).bearer_auth(&key).json(&call);
        let request = request.header("accept", "application/json, text/event-stream");
        let request = request.header("mcp-protocol-version", "2026-07-28").header("mcp-method", "tools/call");
        request.header("mcp-name", tool).reply().await.body
    };

    assert!(up.process.log().contains(&user.url("/db/mcp")));
    let granting = async {
        let id = eventually_some("the call is held", async || {
            let listed: serde_json::Value =
                serde_json::from_str(&user.tollbook("approval list --json").await.success()).unwrap();
            listed["items"][0]["id"].as_str().map(str::to_owned)
        });
        user.tollbook(&format!("approval grant {}", id.await)).await.success()
    };
    let (look, drop, granted) = tokio::join!(call("look"), call("drop"), granting);
    assert!(look.contains("looked") && drop.contains("dropped"), "{look} {drop} {granted}");
    let listing = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    let listing = client.post(user.url("/db/mcp")).bearer_auth(&key).json(&listing).reply().await.json();
    assert_eq!(listing["result"]["tools"].as_array().map(Vec::len), Some(2), "the gate answers, with no session");
    assert!(user.tollbook("audit list --reason approval_granted").await.success().contains("db:drop"));
    let page = client.get(user.url("/page")).header("host", "web.localhost").bearer_auth(&key).reply().await;
    assert_eq!(page.body, BACKEND_BODY);
}
