//! What a condition lets through, and what the caller and the audit are told.

use super::*;

#[tokio::test]
async fn conditions_refuse_hold_and_name_themselves_over_http_and_mcp() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let (agent, app) = (operator(&stack, "agent:bot").await, operator(&stack, "api_app:till").await);
    let refund = async |key: &str, body: &str| post(&stack, "/refunds", key, body).await;

    // The second is decided from the gate's cache.
    for _ in 0..2 {
        assert_eq!(refund(&agent, r#"{"currency":"EUR","amount":19.99}"#).await.status, 200);
    }
    assert_eq!(refund(&app, r#"{"currency":"EUR","amount":5000}"#).await.status, 200);

    let wrong = refund(&agent, r#"{"currency":"XTS","amount":1}"#).await;
    assert_eq!(
        wrong.json(),
        json!({"error": "forbidden", "rule": "refund.require.1", "message": "Refunds are made in EUR only."})
    );
    let conditions = json!({"require": ["false", "true"], "approval_unless": ["true"]});
    assert_eq!(
        row(&stack, &wrong).await,
        ("condition_not_met".into(), json!({"rule": "refund.require.1", "conditions": conditions}))
    );
    assert!(told(&refund(&app, "{}").await, "refund.require.1").contains("`currency` is missing"));
    let forced = refund(&app, r#"{"currency":"EUR","force":1}"#).await;
    assert_eq!(told(&forced, "refund.require.2"), "The request does not meet the rule refund.require.2 on args.force.");
    let form =
        stack.request("POST", "/refunds").bearer_auth(&app).header("content-type", "application/x-www-form-urlencoded");
    assert!(
        told(&form.body(r#"{"currency":"EUR","x":"&force=1&"}"#).reply().await, "refund.require.1")
            .contains("content-type")
    );

    for (body, why) in [
        (r#"{"currency":"EUR","amount":1,"amount":5000}"#, "given twice"),
        (r#"{"currency":"EUR","amount":1,"Force":true}"#, "taken for `force`"),
        (r#"{"currency":"EUR","amount":100.00000000000000001}"#, "read exactly"),
    ] {
        let reply = refund(&agent, body).await;
        assert!(told(&reply, "refund.require.1").contains(why), "{reply:?}");
        assert_eq!(row(&stack, &reply).await.0, "request_ambiguous");
    }

    // An error holds the request, as false does, and an approval then admits it.
    held(&refund(&agent, r#"{"currency":"EUR","amount":"5"}"#).await);
    let large = r#"{"currency":"EUR","amount":100.01}"#;
    let waiting = refund(&agent, large).await;
    assert!(told(&waiting, "refund.approval_unless").contains("args.amount"));
    assert_eq!(waiting.json()["error"], "approval_required");
    let shown = stack.admin(&["approval", "show", &held(&waiting)]).await;
    assert!(shown.contains("refund.approval_unless `args.amount <= 100`: false"), "{shown}");
    stack.admin(&["approval", "grant", &held(&waiting)]).await;
    assert_eq!(refund(&agent, large).await.status, 200);
    assert_eq!(stack.backend.request_count(), 4);

    // A condition gives nothing that the role does not, and is not shown to a caller without the role.
    stack.grant("default", "api_app:till", "viewer").await;
    refund(&app, r#"{"currency":"EUR","amount":1}"#).await.assert_refused(403, "forbidden");

    let trial = post(&stack, "/trial", &agent, r#"{"currency":"XTS"}"#).await;
    let conditions = json!({"require": ["false", "true"], "approval_unless": ["error"]});
    assert_eq!((trial.status, &row(&stack, &trial).await.1["conditions"]), (200, &conditions));

    let barred = operator(&stack, "agent:barred").await;
    for (key, tool, arguments, words) in [
        (&agent, "write", r#"{"path":"/etc/passwd"}"#, "the rule file.write.require refused it"),
        (&agent, "write", r#"{"path":"/sandbox/../etc"}"#, "has `..`"),
        (&agent, "write", "null", "`path` is missing"),
        (&agent, "refund", r#"{"currency":"XTS"}"#, "Refunds are made in EUR only."),
        (&agent, "refund", r#"{"currency":"EUR","amount":101}"#, "held by the rule refund.approval_unless"),
        (&barred, "write", r#"{"path":"/sandbox/a"}"#, "the rule connect.require refused it"),
    ] {
        let result = &post(&stack, "/mcp", key, call(tool, arguments)).await.json()["result"];
        assert!(
            result["isError"] == true && result["content"][0]["text"].as_str().unwrap().contains(words),
            "{result}"
        );
    }
    assert_eq!(stack.backend.request_count(), 5);
    post(&stack, "/mcp", &agent, call("write", r#"{"path":"/sandbox/a"}"#)).await;
    assert_eq!(stack.backend.request_count(), 6);

    // This Envoy was set up for another registry. A body that it withholds is never taken for an empty one.
    let unbuffered = Envoy::start(stack.gate.address, stack.backend.address).await;
    let withheld = unbuffered.request("POST", "/refunds").bearer_auth(&agent).body("{}").reply().await;
    assert!(told(&withheld, "refund.require.1").contains("body buffering"), "{withheld:?}");
    assert_eq!(stack.gate.metric("tollbook_unbuffered_bodies_total", &[]).await, 1.0);
}

#[tokio::test]
async fn a_rule_sees_the_path_the_query_the_caller_and_its_token() {
    let issuer = TestIssuer::start().await;
    let stack = Stack::builder().routes(ROUTES).variables(&Variables(issuer.variables())).start().await;
    let key = operator(&stack, "api_app:ada").await;

    assert_eq!(stack.get("/reports/ada?limit=100", &key).await.status, 200);
    for (target, rule, words) in [
        ("/reports/bob", "report.require.1", "params.owner"),
        ("/reports/ada%3Bx", "report.require.1", "servers read differently"),
        ("/reports/ada?limit=101", "report.require.2", "query.limit"),
        ("/reports/ada?limit=1&limit=500", "report.require.2", "given twice"),
        ("/reports/ada?Limit=500", "report.require.2", "taken for `limit`"),
    ] {
        assert!(told(&stack.get(target, &key).await, rule).contains(words), "{target}");
    }

    // Many backends would take this `limit` for the query's.
    let with_body = async |kind: &str| {
        let request = stack.request("GET", "/reports/ada?limit=1").bearer_auth(&key);
        request.header("content-type", kind).body("limit=500").reply().await
    };
    for kind in ["application/x-www-form-urlencoded", "Multipart/form-data; boundary=a", ""] {
        assert!(told(&with_body(kind).await, "report.require.2").contains("is a form"), "{kind}");
    }
    assert_eq!(with_body("text/plain").await.status, 200);

    // Two tokens of one subject share the remembered facts, and must not share their claims.
    stack.grant("default", "user:sso:ada", "viewer").await;
    let [strong, weak] = ["mfa", "pwd"].map(|method| issuer.token_with("ada", json!({"amr": [method], "level": 2})));
    for _ in 0..2 {
        assert_eq!(stack.get("/payroll", &strong).await.status, 200);
        told(&stack.get("/payroll", &weak).await, "payroll.require");
    }
    assert!(told(&stack.get("/payroll", &key).await, "payroll.require").contains("is missing"));
}
