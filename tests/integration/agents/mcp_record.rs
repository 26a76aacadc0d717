//! What the audit says of MCP messages.

use serde_json::json;

use super::mcp::{request, verdict};
use super::mcp_refusals::call_with;
use super::*;

#[tokio::test]
async fn rows_name_the_method_and_the_chosen_arguments_and_calls_are_found_among_handshakes() {
    let routes = ROUTES.replace("    mcp:", "    audit: {args: [sql, limit]}\n    mcp:");
    let stack = Stack::builder().routes(&routes).start().await;
    let (agent, stranger) = (operator(&stack, "agent:bot").await, stack.issue_key("agent:new").await);
    for method in ["initialize", "tools/list", "made/up"] {
        post(&stack, "/mcp", &agent, request(1, method, json!({}))).await;
    }
    stack.send("DELETE", "/mcp", &agent).await;
    post(&stack, "/mcp", &stranger, request(1, "initialize", json!({}))).await;
    for sql in ["SELECT 1\nFROM t".to_owned(), "\0\"é".repeat(5_000)] {
        let call = call_with("list_tables", json!({"sql": sql, "limit": {"rows": 1.5}, "password": "hunter2"}));
        assert_eq!(post(&stack, "/mcp", &agent, call).await.body, BACKEND_BODY);
    }

    let listed = async |flags: &[&str]| {
        let page = stack.admin(&[&["audit", "list", "--json"], flags].concat()).await;
        assert!(!page.contains("hunter2") && !page.contains("made/up"), "{page}");
        let events = serde_json::from_str::<Value>(&page).unwrap()["items"].as_array().unwrap().clone();
        Vec::from_iter(events.into_iter().rev().map(|it| it["details"].clone()).filter(|it| it["mcp"].is_object()))
    };
    let methods = async |flags| Value::from_iter(listed(flags).await.iter().map(|it| it["mcp"]["method"].clone()));
    let (call, unknown) = ("tools/call", "unknown_method");
    assert_eq!(methods(&[]).await, json!(["initialize", "tools/list", unknown, "DELETE", "initialize", call, call]));
    assert_eq!(methods(&["--no-handshakes"]).await, json!([unknown, "initialize", call, call]));
    let calls = listed(&["--mcp-method", call]).await;
    assert_eq!(calls[0]["args"], json!({"sql": "SELECT 1 FROM t", "limit": r#"{"rows":1.5}"#}));
    let long = calls[1]["args"]["sql"].as_str().unwrap();
    assert!(long.ends_with('…') && (1_000..2_100).contains(&long.len()), "{long}");
    assert!(stack.admin(&["audit", "list"]).await.contains("db (tools/list)"));
    let summary = stack.admin(&["audit", "summary", "--enforced"]).await;
    assert!(summary.starts_with("Of 7 requests (3 MCP handshakes among them)"), "{summary}");

    // A server that ignores letter case would run what the row does not show.
    let hidden = call_with("list_tables", json!({"sql": "SELECT 1", "SQL": "DROP TABLE t"}));
    assert_eq!(verdict(&stack, &agent, hidden).await, "200 db:list_tables mcp_message_invalid");
}
