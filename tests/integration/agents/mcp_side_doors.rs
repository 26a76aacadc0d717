//! Each way to reach something on an MCP server needs that thing's permission.

use serde_json::json;

use super::mcp::{call, request, verdict};
use super::*;

const ROUTES: &str = "
version: 1
permissions:
  read: {role: viewer, read_only: true}
  use: {role: operator, read_only: true}
  secret: {role: admin, read_only: true}
  drop: {role: operator, approval: agents}
defaults: {project: default}
routes:
  - operation: db
    path: /mcp
    permission: use
    mcp:
      tools: {list: read, drop: drop}
      resources: use
      prompts: secret
      methods: {tasks/get: secret, roots/list: secret}
  - {operation: bare, path: /bare, permission: read, mcp: {tools: {list: read}}}
";

#[tokio::test]
async fn no_message_sidesteps_a_permission() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let mut keys = Vec::new();
    for role in ["viewer", "operator", "admin"] {
        stack.grant("default", &format!("agent:{role}"), role).await;
        keys.push(stack.issue_key(&format!("agent:{role}")).await);
    }
    let [viewer, operator, admin] = &keys[..] else { panic!() };
    assert_eq!(verdict(&stack, viewer, call("list")).await, "200 db:list permission_missing");
    assert_eq!(verdict(&stack, operator, call("list")).await, "200 db:list role_grant");

    let listen = |kinds: Value| request(1, "subscriptions/listen", json!({"notifications": kinds}));
    let complete = |target: Value| request(1, "completion/complete", json!({"ref": target}));
    let roots = json!({"roots": [{"uri": "file:///"}]});
    let answer = json!({"jsonrpc": "2.0", "id": 0, "result": roots}).to_string();
    let in_a_call = request(1, "tools/call", json!({"name": "list", "inputResponses": {"a": roots}}));
    let (missing, granted, unlisted) = ("permission_missing", "role_grant", "mcp_call_unlisted");
    for (body, expected) in [
        (listen(json!({"toolsListChanged": true, "resourceSubscriptions": ["a"]})), [granted, granted]),
        (listen(json!({"taskIds": ["a"]})), [missing, granted]),
        (listen(json!({"task_ids": ["a"], "resourceSubscriptions": ["a"]})), [missing, granted]),
        (listen(json!({"everything": true})), [unlisted, unlisted]),
        (complete(json!({"type": "ref/prompt", "name": "a"})), [missing, granted]),
        (complete(json!({"Type": "ref/prompt", "name": "a"})), ["mcp_message_invalid"; 2]),
        (complete(json!({"type": "ref/resource", "Type": "ref/prompt"})), ["mcp_message_invalid"; 2]),
        (answer.clone(), [missing, granted]),
        (answer.replace("roots", "Roots"), [missing, granted]),
        (in_a_call.clone(), [missing, granted]),
    ] {
        for (key, expected) in [operator, admin].into_iter().zip(expected) {
            let verdict = verdict(&stack, key, body.clone()).await;
            assert!(verdict.starts_with("20") && verdict.ends_with(expected), "{body}: {verdict}");
        }
    }
    for body in [answer, in_a_call, listen(json!({"taskIds": ["a"]}))] {
        assert_eq!(reason(&stack, &post(&stack, "/bare", admin, body).await).await, unlisted);
    }
}

#[tokio::test]
async fn a_token_is_an_agents_unless_its_issuer_states_a_type() {
    let issuer = TestIssuer::start().await;
    let entry = |name: &str, more: &str| {
        format!("{{name: {name}, url: '{}', ca_file: '{}', audiences: [{name}], {more}}}", issuer.url, issuer.ca_file)
    };
    let routes = format!(
        "{ROUTES}  - {{operation: plain, method: POST, path: /plain, permission: drop}}\nissuers: [{}, {}]",
        entry("silent", "tokens: access"),
        entry("stated", "tokens: access, subject_type: user")
    );
    let stack = Stack::builder().routes(&routes).start().await;
    for (name, expected) in [("silent", "agent_action_requires_approval"), ("stated", "role_grant")] {
        let subject = format!("user:{name}:ada");
        stack.grant("default", &subject, "operator").await;
        let token = issuer.token_with("ada", json!({"aud": name}));
        assert_eq!(verdict(&stack, &token, call("drop")).await, format!("200 db:drop {expected}"));
        assert_eq!(post(&stack, "/plain", &token, "{}").await.body, BACKEND_BODY);
        let explain = tollbook(&["explain", "POST", "/mcp", "--tool", "drop", "--as", &subject]);
        let explained = explain.variables(&stack.variables).await.stdout;
        assert!(explained.contains(expected), "{explained}");
    }
    let checked = tollbook(&["routes", "check"]).variables(&stack.variables).await.stderr;
    assert!(checked.contains("no `subject_type` (silent)"), "{checked}");
}
