//! A permission's `limit`, and `used`, in the commands that read a registry.

use super::*;

const SHOP: &str = r#"version: 1
service: shop
permissions:
  read: {role: viewer, read_only: true}
  refund:
    role: operator
    approval: agents
    approval_unless: "!used('crm/read', duration('1h'))"
    limit: {amount: args.amount, rates: [2000/d]}
routes:
  - {operation: refund, method: POST, path: /refunds, permission: refund, project: default}
  - {operation: shop.read, method: GET, path: /read, permission: read, project: default}
tests:
  - {request: POST /refunds, subject: 'agent:a', role: operator, args: {amount: 2000}, expect: allowed}
  - {request: POST /refunds, subject: 'agent:a', role: operator, args: {amount: 2000.01}, expect: refused, rule: refund.limit}
  - {request: POST /refunds, subject: 'agent:a', role: operator, args: {amount: -1}, expect: refused, rule: refund.limit.amount}
  - {request: POST /refunds, subject: 'agent:a', role: operator, args: {amount: 1}, used: [crm/read], expect: held}
"#;

const CRM: &str = "version: 1
service: crm
permissions: {read: {role: viewer, read_only: true}}
routes: [{operation: crm.read, method: GET, path: /read, permission: read, project: default}]
";

fn registry(files: &Scratch, name: &str, shop: &str, crm: &str) -> String {
    std::fs::create_dir_all(files.path().join(name)).unwrap();
    // The file that asks comes before the one that it asks about.
    files.write(&format!("{name}/a.yaml"), shop);
    files.write(&format!("{name}/b.yaml"), crm);
    files.file(name)
}

#[tokio::test]
async fn check_list_and_diff_know_them() {
    let files = scratch();
    let good = registry(&files, "good", SHOP, CRM);
    assert!(tollbook(&["routes", "check", &good]).await.success().ends_with("Tests passed: 4."));
    assert!(tollbook(&["routes", "list", &good]).await.success().contains("each up to 2000/d of `args.amount`"));
    let listed: Value = serde_json::from_str(&tollbook(&["routes", "list", &good, "--json"]).await.success()).unwrap();
    assert_eq!(listed[0]["limit"], json!({"rates": ["2000/d"], "amount": "args.amount"}));

    for (from, to, says) in [
        ("used('crm/read'", "used('crm/raed'", "a.yaml:8:29: there is no permission"),
        ("used('crm/read'", "used('/read'", "there is no permission"),
        ("used('crm/read'", "used(args.which", "takes a permission's name in quotes"),
        ("duration('1h')", "duration(args.since)", "takes a fixed time"),
        ("duration('1h')", "duration('-1h')", "takes a fixed time"),
        ("duration('1h')", "3600", "takes a fixed time"),
        (", duration('1h')", "", "`used` is called as"),
        ("amount: args.amount", "amount: arg.amount", "a.yaml:9:21: unknown variable `arg`"),
        ("amount: args.amount", "amuont: args.amount", "unknown field"),
        ("[2000/d]", "[]", "`limit` needs `rates`"),
        ("[2000/d]", "[20.5/d]", "a whole number"),
        ("[2000/d]", "[1/d, 2/d]", "the same unit"),
        (" {amount: args.amount, rates: [2000/d]}", "", "a.yaml:9:"),
        ("permission: refund,", "permission: refund, access: console,", "without the permission's `limit`"),
    ] {
        let wrong = registry(&files, "wrong", &SHOP.replace(from, to), CRM);
        let report = tollbook(&["routes", "check", &wrong]).await.failure(3);
        assert!(report.contains(says), "{to}: {report}");
    }
    let limited = |rate: &str, path: &str| {
        let routes = format!("[{{operation: {path}, method: GET, path: /{path}, permission: p, project: default}}]");
        format!("version: 1\npermissions: {{p: {{role: viewer, limit: {{rates: [{rate}]}}}}}}\nroutes: {routes}")
    };
    let clashing = registry(&files, "wrong", &limited("1/d", "a"), &limited("2/d", "b"));
    assert!(tollbook(&["routes", "check", &clashing]).await.failure(3).contains("they would share a count"));

    for (from, to, effect, words) in [
        ("[2000/d]", "[3000/d]", "widens", "limit: 2000/d of `args.amount` -> 3000/d of `args.amount`"),
        ("[2000/d]", "[500/h, 2000/d]", "narrows", "-> 500/h 2000/d of"),
        ("amount: args.amount, ", "", "both", "-> 2000/d, counted from zero"),
        ("    limit: {amount: args.amount, rates: [2000/d]}\n", "", "widens", "-> not set"),
        ("'1h'", "'2h'", "both", "duration('2h')"),
    ] {
        let new = registry(&files, "new", &SHOP.replace(from, to), CRM);
        let diff = tollbook(&["routes", "diff", &good, &new]).await.success();
        assert!(diff.lines().any(|line| line.starts_with(effect) && line.contains(words)), "{words}\n{diff}");
    }

    let idle = registry(&files, "idle", SHOP, &CRM.replace("method: GET", "mcp: {}"));
    let report = tollbook(&["doctor"]).env("TOLLBOOK_ROUTES", idle).await.stdout;
    assert!(report.contains("no route or tool is a use of crm/read"), "{report}");
}

#[tokio::test]
async fn a_rule_sees_a_use_at_another_service_once_it_is_reloaded() {
    let (postgres, files) = (Postgres::start().await, scratch());
    let shop = SHOP.replace("read: {role: viewer, read_only: true}", r#"read: {role: viewer, require: "true"}"#);
    let routes = registry(&files, "live", &shop, CRM);
    let gate = Gate::start(&postgres.gate_variables().with("TOLLBOOK_ROUTES", routes)).await;
    let admin = async |line: &str| postgres.tollbook(Role::Admin, &line.split(' ').collect::<Vec<_>>()).await.success();
    let mut keys = Vec::new();
    for subject in ["api_app:a", "api_app:b"] {
        admin(&format!("role grant default {subject} viewer")).await;
        keys.push(admin(&format!("key issue {subject}")).await);
    }
    let read = async |service: &str, key: &str| {
        let mut check = check_request("GET", "/read", &[("authorization", &format!("Bearer {key}"))]);
        check.attributes.as_mut().unwrap().context_extensions.insert("service".to_owned(), service.to_owned());
        http_status(&gate.check(check).await)
    };
    assert_eq!([read("crm", &keys[0]).await, read("shop", &keys[0]).await, read("shop", &keys[1]).await], [200; 3]);

    registry(&files, "live", &shop.replace(r#""true""#, r#""!used('crm/read', duration('48h'))""#), CRM);
    gate.signal(Signal::SIGHUP);

    eventually("the rule holds", async || read("shop", &keys[0]).await == 403).await;
    eventually("a use of the shop's own `read` is none of it", async || read("shop", &keys[1]).await == 200).await;
    assert_eq!(read("shop", &keys[0]).await, 403);
    eventually("the metric says so", async || gate.metric("tollbook_earlier_uses_unread", &[]).await == 0.0).await;
}
