//! A permission's conditions.

mod bodies;
mod conditions;
mod limits;
mod tools;

use serde_json::{Value, json};

use crate::agents::{held, operator, post};
use crate::support::*;

const ROUTES: &str = r#"
version: 1
permissions:
  connect: {role: viewer, read_only: true, require: "subject != 'agent:barred'"}
  refund:
    role: operator
    require:
      - {rule: "args.currency == 'EUR'", message: Refunds are made in EUR only.}
      - "!has(args.force)"
    approval: agents
    approval_unless: "args.amount <= 100"
  file.write: {role: operator, approval: never, require: "path_within(args.path, '/sandbox')"}
  report:
    role: viewer
    read_only: true
    require:
      - "params.owner == subject.split(':')[1] && project == 'default' && role == 'operator'"
      - "int(query.?limit.orValue('10')) <= 100"
      - "cidr('127.0.0.0/8').containsIP(source_ip) && now > timestamp('2025-01-01T00:00:00Z')"
  payroll: {role: viewer, require: "claims.amr.exists(it, it == 'mfa') && claims.level >= 2"}
defaults: {project: default}
routes:
  - {operation: refund, method: POST, path: /refunds, permission: refund}
  - {operation: trial, method: POST, path: /trial, permission: refund, mode: shadow}
  - {operation: report, method: GET, path: '/reports/{owner}', permission: report}
  - {operation: payroll, method: GET, path: /payroll, permission: payroll}
  - {operation: shop, path: /mcp, permission: connect, mcp: {tools: {refund: refund, write: file.write}}}
"#;

fn call(tool: &str, arguments: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}}}}"#)
}

/// The message of a refusal by this rule.
#[track_caller]
fn told(reply: &Reply, rule: &str) -> String {
    let body = reply.json();
    assert_eq!((reply.status, body["rule"].as_str()), (403, Some(rule)), "{reply:?}");
    body["message"].as_str().unwrap().to_owned()
}

/// The row's reason and details.
async fn row(stack: &Stack, reply: &Reply) -> (String, Value) {
    let shown = stack.admin(&["audit", "show", &reply.event_id().to_string(), "--json"]).await;
    let row: Value = serde_json::from_str(&shown).unwrap();
    (row["reasons"][0].as_str().unwrap().to_owned(), row["details"].clone())
}
