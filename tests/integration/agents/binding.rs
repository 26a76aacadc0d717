//! An approval binds a request's headers and `_meta`, and its approver sees them.

use serde_json::json;

use super::session_client::*;
use super::*;

#[tokio::test]
async fn an_approval_binds_every_header_and_key_of_meta_but_those_that_vary() {
    let ignores = "project: default, approval_ignores: [X-Attempt, 'cookie:seen_*', '_meta:editor/turn']";
    let stack = Stack::builder().routes(&ROUTES.replace("project: default", ignores)).start().await;
    let agent = operator(&stack, "agent:bot").await;
    let refund = async |key: &str, changed: &[(&str, &str)]| {
        let usual = [("stripe-account", "acct_1"), ("x-api-token", "hunter2"), ("cookie", "sid=crumb; seen_at=1")];
        let headers = usual.iter().filter(|(name, _)| changed.iter().all(|(other, _)| other != name)).chain(changed);
        let request = stack.request("POST", "/restore").bearer_auth(key).body("{}");
        headers.fold(request, |request, (name, value)| request.header(*name, *value)).reply().await
    };

    let id = held(&refund(&agent, &[]).await);
    let text = stack.admin(&["approval", "show", &id]).await;
    for line in ["stripe-account: acct_1", "x-api-token: (bound, but not shown)", "cookie: sid=(bound, but not shown)"]
    {
        assert!(text.contains(line), "{line} is not in {text}");
    }
    let kept: String = stack.postgres.value("SELECT a::text FROM ql3.approvals a", &[]).await;
    assert!(["hunter2", "crumb", "ql3c_", "seen_at"].iter().all(|it| !kept.contains(it)), "{kept}");
    stack.admin(&["approval", "grant", &id]).await;

    for (header, differs) in [
        (("stripe-account", "acct_2"), "stripe-account"),
        (("x-api-token", "hunter3"), "x-api-token"),
        (("cookie", "sid=other"), "cookie:sid"),
        (("cookie", "sid=crumb; seen_at=1,sid=other"), "cookie:seen_at"),
        (("x-dry-run", "false"), "x-dry-run"),
        (("x_attempt", "2"), "x_attempt"),
    ] {
        let reply = refund(&agent, &[header]).await;
        assert_ne!(held(&reply), id);
        assert_eq!(reply.json()["differs"], json!([differs]));
        assert!(shown(&stack, &held(&reply)).await["terms"][0].as_str().unwrap().contains(differs));
    }
    let varying = [
        ("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"),
        ("x-forwarded-for", "192.0.2.1"),
        ("cf-ray", "8a"),
        ("x-stainless-retry-count", "1"),
        ("x-attempt", "2"),
        ("cookie", "seen_at=2; sid=crumb; __Host-tollbook-expires=9"),
    ];
    assert_ran(&refund(&stack.issue_key("agent:bot").await, &varying).await);
    for role in [Role::Runtime, Role::Admin, Role::Auditor] {
        stack.postgres.connect(role).await.batch_execute("SELECT key FROM ql3.hash_key").await.unwrap_err();
    }

    let client = Session { stack: &stack, key: &agent, id: "" };
    let delete = async |meta: Value| client.call_with(json!({"name": "drop_table", "_meta": meta})).await;
    let id = held(&delete(json!({"fastmcp": {"version": "1"}, "progressToken": 1, "a\0": 1})).await);
    let body: Value = serde_json::from_str(shown(&stack, &id).await["body"].as_str().unwrap()).unwrap();
    assert_eq!(body["_meta"], json!({"fastmcp": {"version": "1"}, "a\0": 1}));
    stack.admin(&["approval", "grant", &id]).await;
    let hard = delete(json!({"fastmcp": {"version": "2"}, "a\0": 1})).await;
    assert!(told(&hard).ends_with("these differed: _meta:fastmcp."), "{hard:?}");
    assert_ran(&delete(json!({"fastmcp": {"version": "1"}, "progressToken": 2, "editor/turn": 9, "a\0": 1})).await);
}

#[tokio::test]
async fn a_body_of_a_mebibyte_is_kept_for_its_approver_and_a_longer_one_is_refused_with_the_cause() {
    let routes = ROUTES.replace("project: default", "project: default, max_body: 2MiB");
    let stack = Stack::builder().routes(&routes).start().await;
    let (agent, longest) = (operator(&stack, "agent:bot").await, "a".repeat(1 << 20));

    let id = held(&post(&stack, "/restore", &agent, &longest).await);
    assert!(shown(&stack, &id).await["body"] == longest);
    stack.admin(&["approval", "grant", &id]).await;
    assert_eq!(reason(&stack, &post(&stack, "/restore", &agent, &longest).await).await, "approval_granted");

    let reply = Session { stack: &stack, key: &agent, id: "" }.call("drop_table", json!({"sql": longest})).await;
    assert!(told(&reply).contains("longer than 1 MiB"), "{}", told(&reply));
}
