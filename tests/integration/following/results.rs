//! What the record says happened.

use super::*;

#[tokio::test]
async fn a_result_is_told_filtered_sealed_and_exported_only_on_request() {
    let site = Site::start(Stack::builder()).await;
    let (stack, key) = (&site.stack, site.operator("ci").await);
    let delete = async |code: u16| stack.send("DELETE", &format!("/status/{code}"), &key).await.event_id();
    let tool = async |result: Value| site.tool_call(&key, "echo", result).reply().await.event_id();
    let ask = async || stack.request("POST", "/drop").bearer_auth(&key).body("all").reply().await;

    let failed = delete(500).await;
    assert_eq!(stack.backend.last_request().header("x-tollbook-follow"), None);
    site.admin(&format!("approval grant {}", ask().await.event_id())).await;
    site.answers.add_permits(1);
    let expected = [
        (failed, "failed", 500, Value::Null),
        (delete(404).await, "rejected", 404, Value::Null),
        (delete(204).await, "succeeded", 204, Value::Null),
        (ask().await.event_id(), "succeeded", 200, Value::Null),
        (tool(json!({"content": [{"type": "text", "text": "private words"}]})).await, "succeeded", 200, false.into()),
        (tool(json!({"content": [], "isError": true})).await, "failed", 200, true.into()),
        (tool(json!({"task": {}})).await, "unknown", 200, Value::Null),
    ];
    for (event_id, outcome, status, tool_error) in &expected {
        let result = result_of(stack, *event_id).await;
        assert_eq!(
            json!([result["outcome"], result["status"], result["tool_error"]]),
            json!([outcome, status, tool_error])
        );
        assert!(result["duration_ms"].is_u64(), "{result}");
    }
    assert!(site.admin(&format!("audit show {failed}")).await.contains("It failed (status 500, after "));

    // With no `accept`, this one escapes.
    let unfollowed = Flow::of(stack.request("GET", "/events").bearer_auth(&key)).await;
    let open = site.open("/events", &key).await;
    assert_eq!(shown(stack, unfollowed.event_id).await["result"], Value::Null);
    assert_eq!(shown(stack, open.event_id).await["result"]["outcome"], "unknown");

    let json = async |words: &str| serde_json::from_str::<Value>(&site.admin(words).await).unwrap();
    let listed = async |filter: &str| {
        json(&format!("audit list --key ci {filter} --json")).await["items"].as_array().unwrap().len()
    };
    let counts = [
        listed("--result failed"),
        listed("--result succeeded"),
        listed("--result unknown"),
        listed("--project default"),
    ];
    assert_eq!(futures_util::future::join_all(counts).await, [2, 3, 2, 10]);
    assert_eq!(json("usage --json").await["items"][0]["requests"], 9);
    assert_eq!(json("usage --exclude-failed --json").await["items"][0]["requests"], 7);
    assert_eq!(json("audit summary --enforced --json").await["requests"], 10);

    let (plain, whole) = (site.admin("audit export").await, site.admin("audit export --results").await);
    assert_eq!([&plain, &whole].map(|lines| lines.matches(r#""outcome":"result""#).count()), [0, expected.len()]);
    assert!(!whole.contains("private words"));
    let archivist = async |args: &[&str]| stack.postgres.tollbook(Role::Archivist, args).await;
    archivist(&["audit", "seal"]).await.success();
    archivist(&["audit", "verify"]).await.success();
    let forge = "UPDATE ql3.security_audit_events SET details = jsonb_set(details, '{result,status}', '200') WHERE outcome = 'result'";
    stack.postgres.execute(&format!("SET session_replication_role = replica; {forge}")).await;
    archivist(&["audit", "verify"]).await.failure(3);
}

#[tokio::test]
async fn a_backend_that_is_down_fails_and_a_client_that_leaves_is_unknown() {
    let site = Site::start(Stack::builder()).await;
    let (stack, key) = (&site.stack, site.operator("ci").await);
    site.begin(stack.request("POST", "/slow").bearer_auth(&key)).await.abort();
    let left = stack.backend.last_request().header("x-tollbook-event-id").unwrap().parse().unwrap();
    let result = result_of(stack, left).await;
    assert_eq!((&result["outcome"], &result["status"]), (&json!("unknown"), &Value::Null));

    let nowhere = free_port();
    let envoy = Envoy::builder().variables(&stack.variables).authz(stack.gate.address);
    let envoy = envoy.start(nowhere.address(), nowhere.address()).await;
    let reply = envoy.send("DELETE", "/status/200", &key).await;
    let result = result_of(stack, reply.event_id()).await;
    assert_eq!(json!([reply.status, result["outcome"], result["status"]]), json!([503, "failed", 503]));
}
