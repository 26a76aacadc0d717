//! Editing the routes of a running installation.

use std::cell::Cell;

use tokio::io::AsyncWriteExt;

use super::*;

const PLAIN: &str = "
version: 1
permissions: { use: { role: viewer } }
routes:
  - { operation: mcp, method: POST, path: /mcp, permission: use, project: default }
";
const READS_BODIES: &str = "
version: 1
permissions: { use: { role: viewer } }
routes:
  - { operation: mcp, path: /mcp, permission: use, project: default, mcp: { tools: { look: use } } }
";

#[tokio::test]
async fn edits_that_change_envoy_fail_no_request_and_close_no_connection() {
    let seen_by = axum::Router::new().fallback(async |body: String| body);
    let (user, backend) = (User::new(), Backend::serving(seen_by).await);
    let routes = user.home.write("mine.yaml", PLAIN);
    let up = Up::start(user.up(&format!("--backend http://{} --routes mine.yaml", backend.address))).await;
    let key = up.owners_key().unwrap();
    // One connection throughout, which no client library would promise.
    let stream = tokio::net::TcpStream::connect(user.port.address()).await.unwrap();
    let connection = tokio::sync::Mutex::new(tokio::io::BufReader::new(stream));
    let call = async |tool: &str| {
        let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"{tool}"}}}}"#);
        let head =
            format!("POST /mcp HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {key}\r\ncontent-type: application/json");
        let mut connection = connection.lock().await;
        connection
            .write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .await
            .unwrap();
        read_reply(&mut connection, true).await.body == body
    };
    let edit = async |text: &str, answer: &str| {
        let before = up.process.log().matches(answer).count();
        fs::write(&routes, text).unwrap();
        eventually(answer, async || up.process.log().matches(answer).count() > before).await;
    };
    let is_done = Cell::new(false);

    let calling = async {
        while !is_done.get() {
            assert!(call("look").await);
        }
    };
    let editing = async {
        assert!(call("drop").await);
        edit(READS_BODIES, "is in force").await;
        assert!(!call("drop").await);
        edit(&PLAIN.replace("viewer", "veiwer"), "mine.yaml:3:").await;
        edit(&PLAIN.replace("default }", "default, backend: { authorization_file: secret } }"), "the gate refused")
            .await;
        assert!(!call("drop").await);
        edit(PLAIN, "is in force").await;
        assert!(call("drop").await);
        is_done.set(true);
    };
    tokio::join!(calling, editing);

    let reloads = user.tollbook("audit export --operation admin.registry.reload").await.success();
    assert_eq!(reloads.lines().count(), 2);
}
