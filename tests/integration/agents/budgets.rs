//! A permission's `limit`: a count or an exact sum, for each subject, across gates.

use futures_util::future::join_all;
use serde_json::json;

use super::mcp::request;
use super::*;

const ROUTES: &str = r#"
version: 1
permissions:
  connect: {role: viewer, read_only: true, limit: {rates: [1/mo]}}
  export: {role: operator, approval: never, limit: {rates: [5/mo], message: Five exports a month.}}
  tip: {role: operator, approval: never, limit: {amount: args.amount, rates: [3/mo]}}
  refund:
    role: operator
    require: "args.currency == 'EUR'"
    approval: agents
    approval_unless: "args.amount <= 100"
    limit: {amount: "args.amount", rates: [2000/mo]}
defaults: {project: default}
routes:
  - {operation: export, method: GET, path: /export, permission: export}
  - {operation: tip, method: POST, path: /tips, permission: tip}
  - {operation: refund, method: POST, path: /refunds, permission: refund}
  - {operation: refund.old, method: POST, path: /old/refunds, permission: refund, mode: shadow}
  - {operation: shop, path: /mcp, permission: connect, mcp: {tools: {refund: refund}}}
"#;

async fn refund(stack: &Stack, key: &str, amount: &str) -> Reply {
    post(stack, "/refunds", key, format!(r#"{{"currency":"EUR","amount":{amount}}}"#)).await
}

async fn spent(stack: &Stack, budget: &str) -> String {
    let sql = "SELECT trim_scale(admitted[5])::text FROM ql3.limit_usage WHERE subject_id = 'bot' AND budget = $1";
    stack.postgres.value(sql, &[&budget]).await
}

async fn details(stack: &Stack, reply: &Reply) -> Value {
    stack
        .postgres
        .value("SELECT details FROM ql3.security_audit_events WHERE event_id = $1", &[&reply.event_id()])
        .await
}

fn admitted(replies: &[Reply]) -> usize {
    assert!(replies.iter().all(|reply| [200, 429].contains(&reply.status)), "{replies:?}");
    replies.iter().filter(|reply| reply.status == 200).count()
}

#[tokio::test]
async fn a_count_and_a_sum_are_exact_on_two_gates() {
    let stack = Stack::builder().routes(ROUTES).replicas(2).start().await;
    let (bot, other) = (operator(&stack, "agent:bot").await, operator(&stack, "agent:other").await);

    let exports = join_all((0..30).map(|_| stack.get("/export", &bot))).await;
    assert_eq!(admitted(&exports), 5);
    let over = exports.iter().find(|reply| reply.status == 429).unwrap();
    assert_eq!(
        over.json(),
        json!({"error": "rate_limited", "rule": "export.limit", "message": "Five exports a month."})
    );
    assert!(over.header("ratelimit").unwrap().starts_with(r#""export.limit-mo";r=0;"#), "{over:?}");
    assert_eq!(stack.get("/export", &other).await.status, 200, "each subject has its own");

    // As doubles, thirty of these come to more than 3.
    let tips = join_all((0..60).map(|_| post(&stack, "/tips", &bot, r#"{"amount":0.1}"#))).await;
    assert_eq!((admitted(&tips), spent(&stack, "tip#amount").await.as_str()), (30, "3"));
    assert_eq!(post(&stack, "/tips", &bot, r#"{"amount":0}"#).await.status, 200);
    assert_eq!(post(&stack, "/tips", &bot, r#"{"amount":1e-30}"#).await.status, 429);

    for (amount, why) in [
        ("-1", "negative"),
        (r#""1""#, "not a number"),
        ("null", "not a number"),
        ("[1]", "not a number"),
        ("1.00000000000000000001", "too long"),
        ("1e400", "too large"),
        (r#"1,"amount":2"#, "given twice"),
        (r#"1,"Amount":2"#, "could be taken for"),
    ] {
        let reply = post(&stack, "/tips", &other, format!(r#"{{"amount":{amount}}}"#)).await;
        assert_eq!((reply.status, &reply.json()["rule"]), (403, &json!("tip.limit.amount")), "{amount}");
        assert!(reply.body.contains(why), "{amount}: {reply:?}");
    }
    assert_eq!(post(&stack, "/tips", &other, "{}").await.status, 403);
    let huge = post(&stack, "/tips", &other, r#"{"amount":1e15}"#).await;
    assert!(huge.status == 429 && huge.body.contains("more than the whole of the limit tip.limit, 3/mo"), "{huge:?}");
    // A gate that refuses a large amount from memory still lets a small one pass.
    assert_eq!(admitted(&join_all((0..12).map(|_| post(&stack, "/tips", &other, r#"{"amount":4}"#))).await), 0);
    assert_eq!(post(&stack, "/tips", &other, r#"{"amount":3}"#).await.status, 200, "the refusals spent nothing");
}

#[tokio::test]
async fn an_approval_does_not_lift_a_limit_and_a_refused_call_spends_neither() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let bot = operator(&stack, "agent:bot").await;
    stack.admin(&["limit", "set", "agent:bot", "100/mo"]).await;

    let small = refund(&stack, &bot, "19.99").await;
    let policy = small.header("ratelimit-policy").unwrap();
    assert!(small.status == 200 && policy.contains(r#""refund.limit-mo";q=2000;qu="amount";"#), "{small:?}");
    assert_eq!(post(&stack, "/refunds", &bot, r#"{"currency":"USD","amount":5}"#).await.status, 403);
    let [first, second] = [held(&refund(&stack, &bot, "1500").await), held(&refund(&stack, &bot, "1234.56").await)];
    assert_eq!([spent(&stack, "refund#amount").await, spent(&stack, "").await], ["19.99", "1"]);
    for id in [&first, &second] {
        stack.admin(&["approval", "grant", id]).await;
    }

    assert_eq!(refund(&stack, &bot, "1500").await.status, 200);
    let over = refund(&stack, &bot, "1234.56").await;
    let words = "The amount is more than is left of the limit refund.limit: 480.01 of 2000/mo.";
    assert_eq!(over.json(), json!({"error": "rate_limited", "rule": "refund.limit", "message": words}));
    let noted = details(&stack, &over).await;
    assert_eq!((reason(&stack, &over).await.as_str(), &noted["rule"]), ("limit_reached", &json!("refund.limit")));
    assert!(!noted.to_string().contains("1234"), "{noted}");
    assert_eq!(shown(&stack, &second).await["state"], "granted");
    assert_eq!([spent(&stack, "refund#amount").await, spent(&stack, "").await], ["1519.99", "2"]);
    let unasked = refund(&stack, &bot, "481").await;
    assert_eq!((unasked.status, unasked.header("x-tollbook-approval-id")), (429, None), "nobody is asked in vain");

    // A tool draws on the same sum. Connecting draws on none.
    for _ in 0..2 {
        assert_eq!(post(&stack, "/mcp", &bot, request(1, "ping", json!({}))).await.body, BACKEND_BODY);
    }
    let call = |amount: u32| {
        request(1, "tools/call", json!({"name": "refund", "arguments": {"currency": "EUR", "amount": amount}}))
    };
    assert_eq!(post(&stack, "/mcp", &bot, call(80)).await.body, BACKEND_BODY);
    let told = post(&stack, "/mcp", &bot, call(401)).await.json();
    assert!(told["result"]["isError"] == true && told.to_string().contains("400.01 of 2000/mo"), "{told}");

    let explain = async |amount: u32| {
        let body = stack.files.write("body.json", json!({"currency": "EUR", "amount": amount}).to_string());
        let command = stack.postgres.tollbook(Role::Runtime, &["explain", "POST", "/refunds", "--as", "agent:bot"]);
        command.args(&["--body", &body]).env("TOLLBOOK_ROUTES", stack.files.file("routes.yaml")).await.stdout
    };
    let (fits, too_much) = (explain(50).await, explain(401).await);
    assert!(fits.contains("refund.limit: used 1599.99 of 2000/mo") && !fits.contains("429"), "{fits}");
    assert!(too_much.contains("429 rate_limited") && too_much.contains("raise `refund.limit`"), "{too_much}");

    // In shadow mode it passes, and its row says what enforcing would do. A refusal by another limit spends none of this.
    stack.admin(&["limit", "set", "agent:bot", "3/mo"]).await;
    let shadowed = post(&stack, "/old/refunds", &bot, r#"{"currency":"EUR","amount":1}"#).await;
    assert_eq!((shadowed.status, reason(&stack, &shadowed).await.as_str()), (200, "limit_reached"));
    assert_eq!(spent(&stack, "refund#amount").await, "1599.99");

    stack.admin(&["limit", "remove", "agent:bot"]).await;
    stack.postgres.execute("UPDATE ql3.limit_usage SET counted_at = counted_at - interval '32 days'").await;
    eventually("the next window has room", async || refund(&stack, &bot, "1234.56").await.status == 200).await;
    assert_eq!(shown(&stack, &second).await["state"], "used");
    assert_eq!(spent(&stack, "refund#amount").await, "1234.56");
}
