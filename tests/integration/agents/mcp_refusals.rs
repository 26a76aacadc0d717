//! A refusal reaches an MCP client in a form that leaves its session open.

use futures_util::{StreamExt, stream};
use serde_json::json;

use super::mcp::{call, request, verdict};
use super::*;

/// The text of a refusal that was answered with 200, as a tool's result or as an error.
#[track_caller]
pub(super) fn told(reply: &Reply, kind: &str) -> String {
    let answer = reply.json();
    assert_eq!((reply.status, &answer["id"]), (200, &json!(1)), "{reply:?}");
    let text = if kind == "result" { &answer["result"]["content"][0]["text"] } else { &answer["error"]["message"] };
    assert_eq!(answer["result"]["isError"] == true, kind == "result", "{reply:?}");
    text.as_str().unwrap().to_owned()
}

pub(super) fn call_with(tool: &str, arguments: Value) -> String {
    request(1, "tools/call", json!({"name": tool, "arguments": arguments}))
}

#[tokio::test]
async fn whatever_has_an_id_is_answered_with_200_and_the_cause() {
    let reading_bodies = axum::Router::new().fallback(async |_body: String| BACKEND_BODY);
    let stack = Stack::builder().routes(ROUTES).backend(reading_bodies).start().await;
    let (agent, stranger) = (operator(&stack, "agent:bot").await, stack.issue_key("agent:new").await);
    let send = async |body: String| post(&stack, "/mcp", &agent, body).await;

    let unbound = post(&stack, "/mcp", &stranger, request(1, "initialize", json!({}))).await;
    assert!(told(&unbound, "error").contains("you do not have permission"));
    assert!(!(-32_768..=-32_000).contains(&unbound.json()["error"]["code"].as_i64().unwrap()));
    assert!(told(&send(call("vacuum")).await, "result").contains("not open to agents"));
    let as_task = send(request(1, "tools/call", json!({"name": "drop_table", "task": {"ttl": 1000}}))).await;
    assert!(told(&as_task, "error").contains(&held(&as_task)));

    // The SDKs write the id last.
    let twice = r#"{"method":"tools/call","params":{"name":"a","name":"b"},"jsonrpc":"2.0","id":1}"#;
    assert!(told(&send(twice.to_owned()).await, "result").contains("a key twice"));
    let as_task = twice.replace(r#""name":"a""#, r#""task":{},"name":"a""#);
    assert!(told(&send(as_task).await, "error").contains("a key twice"));
    let rows = Value::from(vec![json!({"id": 5, "text": "a".repeat(999)}); 3_000]);
    let too_long =
        twice.replace(r#""name":"b""#, &format!(r#""arguments":{{"rows":{rows},"more":[["{}"]]}}"#, "b".repeat(999)));
    assert!(told(&send(too_long).await, "result").contains("max_body"));
    let as_text = stack.request("POST", "/mcp").bearer_auth(&agent).body(request(1, "ping", json!({})));
    assert!(told(&as_text.reply().await, "error").contains("content-type"));

    for one_way in [r#"{"jsonrpc":"2.0","method":"notifications/new"}"#, r#"{"id":1,"result":{"a":1,"a":2}}"#] {
        let reply = send(one_way.to_owned()).await;
        assert_eq!((reply.status, &reply.json()["id"]), (202, &Value::Null), "{reply:?}");
    }
    let batch = send(format!("[{}]", call("list_tables"))).await;
    assert_eq!((batch.status, &batch.json()["error"]["code"]), (400, &json!(-32_600)));
    assert_eq!(stack.backend.request_count(), 0);

    let environment = json!({"env": {"http_proxy": "a", "HTTP_PROXY": "a"}, "x": 1, "X": 2});
    assert_eq!(verdict(&stack, &agent, call_with("list_tables", environment)).await, "200 db:list_tables role_grant");

    let long = "a".repeat(600_000);
    let sampled = json!({"jsonrpc": "2.0", "id": 0, "result": {"role": "assistant", "content": {"text": long}}});
    assert_eq!(send(sampled.to_string()).await.body, BACKEND_BODY);
    let long_call = call_with("drop_table", json!({"name": long}));
    stack.admin(&["approval", "grant", &held(&send(long_call.clone()).await)]).await;
    assert_eq!(send(long_call).await.body, BACKEND_BODY);

    for table in 1..20 {
        held(&send(call_with("drop_table", json!({"name": table}))).await);
    }
    let text = told(&send(call("drop_table")).await, "result");
    assert!(text.contains("Wait until") && !text.contains("Do not retry"), "{text}");
}

#[tokio::test]
async fn handshakes_spend_no_limit_and_have_a_rate_of_their_own() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let agent = operator(&stack, "agent:bot").await;
    stack.admin(&["limit", "set", "agent:bot", "2/mo"]).await;
    let send = async |body: String| post(&stack, "/mcp", &agent, body).await;
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});

    for has_room in [true, true, false, false] {
        for method in ["initialize", "ping", "tools/list"] {
            assert_eq!(send(request(1, method, json!({}))).await.body, BACKEND_BODY);
        }
        let reply = send(call("list_tables")).await;
        assert!(if has_room { reply.body == BACKEND_BODY } else { told(&reply, "result").contains("rate_limited") });
        assert_eq!(send(cancel.to_string()).await.body, BACKEND_BODY);
        for method in ["GET", "DELETE"] {
            assert_eq!(stack.send(method, "/mcp", &agent).await.body, BACKEND_BODY);
        }
    }
    assert!(told(&send(request(1, "prompts/get", json!({"name": "a"}))).await, "error").contains("rate_limited"));

    let pings = stream::iter(0..20_000).map(|_| send(request(1, "ping", json!({})))).buffer_unordered(24);
    let refusals =
        pings.enumerate().filter(|(_, reply)| std::future::ready(reply.status == 200 && reply.body != BACKEND_BODY));
    let (sent, refusal) = std::pin::pin!(refusals).next().await.unwrap();
    assert!(sent > 2_900 && told(&refusal, "error").contains("too often"), "{sent}");
}
