//! `used`: what a subject was lately admitted to, on any gate, and before the rule was loaded too.

use futures_util::future::join_all;
use serde_json::json;

use super::mcp::{call, request};
use super::*;

/// With `RULE` to be filled in.
const ROUTES: &str = r#"
version: 1
permissions:
  customers.read: {role: viewer, read_only: true}
  mail.send: {role: operator, approval: agents RULE}
  terms.read: {role: viewer, read_only: true}
  order: {role: operator, approval: never, require: "used('terms.read', duration('10m'))"}
  once: {role: operator, approval: never, require: "!used('once', duration('1h'))"}
defaults: {project: default, method: GET}
routes:
  - {operation: customers, path: /customers, permission: customers.read}
  - {operation: send, method: POST, path: /send, permission: mail.send}
  - {operation: terms, path: /terms, permission: terms.read}
  - {operation: order, path: /order, permission: order}
  - {operation: once, path: /once, permission: once}
  - {operation: crm, method: POST, path: /mcp, permission: customers.read, mcp: {tools: {find: customers.read}}}
"#;

fn with_rule() -> String {
    ROUTES.replace(" RULE", r#", approval_unless: "!used('customers.read', duration('1h'))""#)
}

async fn send(stack: &Stack, key: &str) -> Reply {
    post(stack, "/send", key, "{}").await
}

async fn age(stack: &Stack, by: &str) {
    stack.postgres.execute(&format!("UPDATE ql3.permission_uses SET used_at = used_at - interval '{by}'")).await;
}

async fn check(gate: &Gate, path: &str, key: &str) -> i32 {
    http_status(&gate.check(check_request("GET", path, &[("authorization", &format!("Bearer {key}"))])).await)
}

#[tokio::test]
async fn an_agent_that_has_read_needs_a_person_before_it_sends() {
    let stack = Stack::builder().routes(&with_rule()).replicas(2).env("TOLLBOOK_FAILURES_PER_SOURCE", 3).start().await;
    let (bot, other) = (operator(&stack, "agent:bot").await, operator(&stack, "agent:other").await);
    let second_key = stack.issue_key("agent:bot").await;
    eventually("the audit has been read", async || stack.get("/once", &other).await.status == 200).await;

    // To connect is no use, and neither is a refusal.
    assert_eq!(post(&stack, "/mcp", &bot, request(1, "initialize", json!({}))).await.body, BACKEND_BODY);
    assert_ne!(post(&stack, "/mcp", &bot, call("unlisted")).await.body, BACKEND_BODY);
    assert!(join_all((0..4).map(|_| send(&stack, &bot))).await.iter().all(|reply| reply.status == 200));

    assert_eq!(post(&stack, "/mcp", &bot, call("find")).await.body, BACKEND_BODY);
    let replies = join_all((0..8).map(|_| send(&stack, &second_key))).await;
    let id = held(&replies[0]);
    assert!(replies.iter().all(|reply| held(reply) == id && reply.json()["rule"] == "mail.send.approval_unless"));
    assert_eq!(send(&stack, &other).await.status, 200);
    let explain = stack.postgres.tollbook(Role::Runtime, &["explain", "POST", "/send", "--as", "agent:bot"]);
    let explained = explain.env("TOLLBOOK_ROUTES", stack.files.file("routes.yaml")).await.stdout;
    assert!(explained.contains("duration('1h'))`: false") && explained.contains("approval_required"), "{explained}");
    stack.admin(&["approval", "grant", &id]).await;
    assert_eq!(send(&stack, &second_key).await.status, 200);
    age(&stack, "59 minutes").await;
    held(&send(&stack, &bot).await);
    age(&stack, "1 minute").await;
    assert_eq!(send(&stack, &bot).await.status, 200);

    // A refusal is confirmed too, also once it has no row.
    for _ in 0..10 {
        assert_eq!(stack.get("/order", &bot).await.status, 403);
    }
    assert_eq!(check(&stack.gate, "/terms", &bot).await, 200);
    for gate in [&stack.other_gates[0], &stack.gate] {
        assert_eq!(check(gate, "/order", &bot).await, 200);
    }
    age(&stack, "10 minutes").await;
    assert_eq!(check(&stack.gate, "/order", &bot).await, 403, "what a gate remembers admits nobody");

    let racing = join_all((0..40).map(|_| stack.get("/once", &bot))).await;
    let count = |status| racing.iter().filter(|reply| reply.status == status).count();
    assert_eq!((count(200), count(403)), (1, 39));
}

#[tokio::test]
async fn a_use_counts_from_before_the_rule_and_on_a_gate_that_lacks_it() {
    let without_rule = ROUTES.replace(" RULE", "") + "  - {operation: gone, path: /gone, permission: customers.read}\n";
    let stack = Stack::builder().routes(&without_rule).start().await;
    let mut keys = Vec::new();
    for name in ["early", "long-ago", "renamed", "late", "clean"] {
        keys.push(operator(&stack, &format!("agent:{name}")).await);
    }
    let [early, long_ago, renamed, late, clean] = keys.try_into().unwrap();
    for (path, key) in [("/customers", &long_ago), ("/customers", &early), ("/gone", &renamed), ("/terms", &clean)] {
        assert_eq!(stack.get(path, key).await.status, 200);
    }
    // The uses lie behind more rows than one stretch has.
    let history = "
        UPDATE ql3.security_audit_events SET occurred_at = occurred_at - interval '61 minutes'
        WHERE subject_id = 'long-ago' AND operation_id = 'customers';
        INSERT INTO ql3.security_audit_events
            (event_id, request_id, operation_id, subject_type, subject_id, authentication_id, outcome, reasons, binding_version)
        SELECT gen_random_uuid(), 'r', 'terms', 'agent', 'clean', 'k', 'allowed', '{role_grant}', 1 FROM generate_series(1, 12000)";
    stack.postgres.execute(history).await;
    // A commit that began before the watch may still write a use.
    let writer = stack.postgres.connect(Role::Superuser).await;
    writer.batch_execute("BEGIN; LOCK ONLY ql3.security_audit_events IN ROW EXCLUSIVE MODE").await.unwrap();

    let refusing = with_rule().replace("approval: agents, approval_unless", "approval: never, require");
    let routes = stack.files.write("new.yaml", refusing.replace("method: POST, path: /send", "path: /send"));
    let new_gate = Gate::start(&stack.variables.clone().with("TOLLBOOK_ROUTES", routes)).await;

    assert_eq!(check(&new_gate, "/send", &clean).await, 403, "with no answer, it is the safe one");
    eventually("the metric says why", async || new_gate.metric("tollbook_earlier_uses_unread", &[]).await == 1.0).await;
    writer.batch_execute("ROLLBACK").await.unwrap();
    eventually("the audit has been read", async || check(&new_gate, "/send", &clean).await == 200).await;
    assert_eq!(check(&new_gate, "/send", &late).await, 200);
    assert_eq!(stack.get("/customers", &late).await.status, 200);
    for (key, status) in [(&early, 403), (&long_ago, 200), (&renamed, 403), (&late, 403)] {
        assert_eq!(check(&new_gate, "/send", key).await, status);
    }
    let verdicts = "SELECT DISTINCT ON (subject_id) subject_id || ' ' || (details #>> '{conditions,require,0}')
                    FROM ql3.security_audit_events WHERE operation_id = 'send' ORDER BY subject_id, occurred_at DESC";
    let expected = ["clean true", "early false", "late false", "long-ago true", "renamed error"];
    assert_eq!(stack.postgres.column::<String>(verdicts, &[]).await, expected);

    // A watch that has lapsed, or that a failover has lost, begins anew.
    stack.postgres.execute("TRUNCATE ql3.permission_uses; UPDATE ql3.watched_operations SET until = now()").await;
    assert_eq!(check(&new_gate, "/send", &late).await, 403);
    eventually("the audit has been read again", async || check(&new_gate, "/send", &clean).await == 200).await;
    assert_eq!(check(&new_gate, "/send", &early).await, 403);
}

#[tokio::test]
async fn no_use_is_missed_while_gates_know_a_permission_by_two_names() {
    let routes = with_rule()
        .replace("approval: agents, approval_unless", "approval: never, require")
        .replace("method: POST, path: /send", "path: /send");
    let stack = Stack::builder().routes(&routes).start().await;
    let renamed = stack.files.write("new.yaml", routes.replace("customers.read", "crm.read"));
    let new_gate = Gate::start(&stack.variables.clone().with("TOLLBOOK_ROUTES", renamed)).await;

    for (name, reads_at, sends_at) in [("agent:a", &stack.gate, &new_gate), ("agent:b", &new_gate, &stack.gate)] {
        let key = operator(&stack, name).await;
        eventually("the audit has been read", async || check(sends_at, "/send", &key).await == 200).await;
        assert_eq!(check(reads_at, "/customers", &key).await, 200);
        assert_eq!((check(sends_at, "/send", &key).await, check(reads_at, "/send", &key).await), (403, 403), "{name}");
    }
}
