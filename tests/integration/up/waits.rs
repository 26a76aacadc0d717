//! A running installation takes up `approval_wait`.

use super::*;

const HELD: &str = "
version: 1
permissions: { drop: { role: viewer, approval: agents } }
routes:
  - { operation: drop, method: DELETE, path: /orders, permission: drop, project: default }
";

#[tokio::test]
async fn a_wait_that_is_edited_in_reaches_envoy_and_the_gate() {
    let (user, backend) = (User::new(), Backend::start().await);
    let routes = user.home.write("mine.yaml", HELD);
    let up = Up::start(user.up(&format!("--backend http://{} --routes mine.yaml", backend.address))).await;
    let key = user.key("agent:bot", "viewer").await;
    fs::write(&routes, HELD.replace("agents", "agents, approval_wait: 80s")).unwrap();
    up.process.log_line("is in force").await;

    let (status, _) = tokio::join!(user.status(Method::DELETE, "/orders", &key), async {
        let id = eventually_some("the request is held", async || {
            let listed: serde_json::Value =
                serde_json::from_str(&user.tollbook("approval list --json").await.success()).unwrap();
            listed["items"][0]["id"].as_str().map(str::to_owned)
        });
        user.tollbook(&format!("approval grant {}", id.await)).await.success()
    });

    assert_eq!(status, 200);
    assert!(!fs::read_to_string(user.file("state/logs/gate.log")).unwrap().contains("cuts a wait"));
}
