//! Custom roles, and a higher role for a while, beside a lasting one.

use serde_json::json;

use super::*;
use crate::support::*;

const ROUTES: &str = "
version: 1
permissions:
  order.read: {role: viewer, read_only: true}
  order.cancel: {role: admin}
  invoice.read: {role: operator, read_only: true, also: [billing]}
  invoice.void: {role: owner, also: [billing, refunds]}
  mcp.connect: {role: viewer, read_only: true, also: [billing]}
defaults: {project: default}
routes:
  - {operation: orders, method: GET, path: /orders, permission: order.read}
  - {operation: cancel, method: GET, path: /cancel, permission: order.cancel}
  - {operation: invoices, method: GET, path: /invoices, permission: invoice.read}
  - {operation: void, method: GET, path: /void, permission: invoice.void}
  - {operation: shop, path: /mcp, permission: mcp.connect, mcp: {tools: {orders: order.read, invoices: invoice.read}}}
";

/// The routes that admit the caller, each with the role that the backend is told.
async fn reach(stack: &Stack, bearer: &str) -> String {
    let mut reached = Vec::new();
    for name in ["orders", "cancel", "invoices", "void"] {
        match stack.get(&format!("/{name}"), bearer).await.status {
            200 => reached.push(format!("{name}:{}", stack.backend.last_request().header("x-tollbook-role").unwrap())),
            status => assert_eq!(status, 403),
        }
    }
    reached.join(" ")
}

async fn roles_of(postgres: &Postgres, grantee: &str) -> String {
    column(&json_of(postgres, &format!("role list --subject {grantee}")).await, "role").join(" ")
}

#[tokio::test]
async fn a_custom_role_has_only_what_names_it_and_stands_beside_others() {
    let issuer = TestIssuer::start().await;
    let stack = Stack::builder().routes(ROUTES).variables(&Variables(issuer.variables())).start().await;
    let (postgres, key) = (&stack.postgres, stack.issue_key("api_app:books").await);
    let doctor = async || tollbook(&["doctor"]).variables(&stack.variables).await.stdout;

    assert!(
        admin(postgres, "role grant default api_app:books billing").await.failure(2).contains("`tollbook role create`")
    );
    assert!(admin(postgres, "role create admin").await.failure(2).contains("built in"));
    given(postgres, &["role create billing", "role create billing", "role grant default api_app:books billing"]).await;
    let found = doctor().await;
    assert!(found.contains("no role refunds, which `also` names in invoice.void"), "{found}");
    given(postgres, &["role create refunds"]).await;
    assert!(!doctor().await.contains("role create"));
    assert_eq!(column(&json_of(postgres, "role list --custom").await, "role"), ["billing", "refunds"]);

    assert_eq!(reach(&stack, &key).await, "invoices:billing void:billing");
    for (tool, is_admitted) in [("invoices", true), ("orders", false)] {
        let (before, call) = (stack.backend.request_count(), json!({"name": tool}));
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call});
        stack.request("POST", "/mcp").bearer_auth(&key).json(&call).reply().await;
        assert_eq!(stack.backend.request_count() > before, is_admitted, "{tool}");
    }

    given(postgres, &["role grant default api_app:books refunds", "role grant default api_app:books operator"]).await;
    assert_eq!(reach(&stack, &key).await, "orders:operator invoices:operator void:refunds");
    given(postgres, &["role grant default api_app:books viewer", "role revoke default api_app:books refunds"]).await;
    assert_eq!(reach(&stack, &key).await, "orders:viewer invoices:billing void:billing");
    assert!(admin(postgres, "role revoke default api_app:books owner").await.failure(3).contains("does not have"));
    assert_eq!(json_of(postgres, "role show default api_app:books").await["beside"][0]["role"], "billing");
    let first = json_of(postgres, "role list --limit 1").await;
    let rest = json_of(postgres, &format!("role list --after {}", first["next"].as_str().unwrap())).await;
    assert_eq!((column(&first, "role"), column(&rest, "role")), (vec!["billing"], vec!["viewer"]));

    let explain = admin(postgres, "explain GET /invoices --as api_app:books").variables(&stack.variables);
    let explained = explain.await.success();
    for part in
        ["operator, or billing", "billing in project default; also viewer", "revoke default api_app:books billing"]
    {
        assert!(explained.contains(part), "{part}: {explained}");
    }

    // A group holds several roles as a subject does, and they add to its members' own.
    given(postgres, &["role grant default group:sso:finance refunds", "role grant default group:sso:finance viewer"])
        .await;
    given(postgres, &["role grant default group:sso:finance billing", "role grant default user:sso:ada admin"]).await;
    let [ada, bob] = ["ada", "bob"].map(|name| issuer.token_with(name, json!({"groups": ["finance"]})));
    assert_eq!(reach(&stack, &ada).await, "orders:admin cancel:admin invoices:admin void:refunds");
    assert_eq!(reach(&stack, &issuer.token("bob")).await, "");

    // Each custom role's use is reviewed apart.
    let report: Value = serde_json::from_str(&admin(postgres, "access report --format json").await.success()).unwrap();
    let used =
        |it: &Value| format!("{} {} {}", it["subject"], it["role"], it["last_used_at"].is_string()).replace('"', "");
    let used: Vec<_> = report["items"].as_array().unwrap().iter().map(used).collect();
    let of_group =
        ["group:sso:finance refunds true", "group:sso:finance viewer false", "group:sso:finance billing false"];
    assert_eq!((used.len(), &used[2..5]), (6, &of_group.map(String::from)[..]), "{used:?}");

    assert_eq!(reach(&stack, &bob).await, "orders:viewer invoices:billing void:refunds");
    given(postgres, &["role revoke default group:sso:finance", "role revoke default api_app:books"]).await;
    assert_eq!((reach(&stack, &bob).await, reach(&stack, &key).await), (String::new(), String::new()));
    let history = admin(postgres, "history").await.success();
    let revoked = history.lines().filter(|line| line.contains("role.revoke") && line.contains("group:sso:finance"));
    assert!(revoked.count() == 3 && history.contains("role.create"), "{history}");
    postgres.tollbook(Role::Archivist, &["audit", "seal"]).await.success();
    postgres.tollbook(Role::Auditor, &["audit", "verify"]).await.success();

    // The registry's tools know of it.
    let files = scratch();
    let (old, new) = (files.write("old.yaml", ROUTES), files.write("new.yaml", ROUTES.replace(", refunds]", "]")));
    assert!(tollbook(&["routes", "list", &old]).await.success().contains("owner, or billing, or refunds in default"));
    for (from, to, effect) in [(&old, &new, "narrows"), (&new, &old, "widens")] {
        let differences = tollbook(&["routes", "diff", from, to, "--json"]).await.stdout;
        assert_eq!(serde_json::from_str::<Value>(&differences).unwrap()["changes"][0]["effect"], effect);
    }
    let wrong = files.write("wrong.yaml", ROUTES.replace("refunds]", "admin]").replace("role: admin", "role: billing"));
    let mistakes = tollbook(&["routes", "check", &wrong]).await.stderr;
    assert!(mistakes.contains(":5:24: `billing`") && mistakes.contains(":7:47: `admin`"), "{mistakes}");
}

#[tokio::test]
async fn a_higher_role_for_a_while_leaves_the_lasting_one_until_that_is_revoked_or_lowered() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let (postgres, key) = (&stack.postgres, stack.issue_key("api_app:ci").await);
    let grant = async |terms: &str| admin(postgres, &format!("role grant default api_app:ci {terms}")).await.success();

    grant("operator").await;
    grant("admin --expires 1h").await;
    for _ in 0..2 {
        assert_eq!(reach(&stack, &key).await, "orders:admin cancel:admin invoices:admin");
    }
    postgres.execute("UPDATE ql3.project_role_bindings SET expires_at = now() WHERE role = 'admin'").await;
    assert_eq!(reach(&stack, &key).await, "orders:operator invoices:operator");

    for (then, left) in [
        ("role grant default api_app:ci viewer", "viewer"),
        ("role grant default api_app:ci operator", "operator"),
        ("role grant default api_app:ci owner --expires 1m", "operator admin owner"),
        ("role grant default api_app:ci operator --expires 1d", "operator"),
        ("role revoke default api_app:ci admin", "operator"),
        ("role revoke default api_app:ci", ""),
    ] {
        grant("operator").await;
        grant("admin --expires 1h").await;
        given(postgres, &[then]).await;
        assert_eq!(roles_of(postgres, "api_app:ci").await, left, "{then}");
    }
    assert_eq!(reach(&stack, &key).await, "");

    // Not even with an entry in the ledger can a revocation bring an old grant back.
    let revival = "INSERT INTO ql3.project_role_bindings (project_id, subject_type, subject_id, version, state, role, keeps) \
                   SELECT 'default', 'api_app', 'ci', max(version) + 1, 'revoked', 'viewer', '{1}' FROM ql3.project_role_bindings";
    let refusal = postgres.connect(Role::Admin).await.batch_execute(revival).await.unwrap_err();
    assert!(refusal.as_db_error().unwrap().message().contains("can keep only"), "{refusal:?}");
}

const FILE: &str = r#"version: 1
roles:
  - billing
projects:
  default:
    grants:
      - {to: "user:sso:ada", role: viewer}
      - {to: "user:sso:ada", role: admin, expires: 2999-01-01}
      - {to: "user:sso:ada", role: billing}
    eligible:
      - {to: "group:sso:sre", role: admin, for: 1h 30m, approvers: "group:sso:sre"}
"#;

#[tokio::test]
async fn an_access_file_makes_roles_and_lists_each_grant_of_a_grantee() {
    let postgres = &Postgres::start().await;
    let apply = |file: &str| admin(postgres, "access apply -").stdin(file);

    assert!(
        apply(&FILE.replace("  - billing", "  - biling")).await.failure(2).contains("line 9: there is no role billing")
    );
    let planned = postgres.tollbook(Role::Auditor, &["access", "plan", "-"]).stdin(FILE).await.stdout;
    let expected = "\
+ role billing
+ user:sso:ada in default: billing
+ user:sso:ada in default: viewer
+ user:sso:ada in default: admin until 2999-01-01T00:00:00Z
+ group:sso:sre in default: may ask for admin for 1h 30m, approved by group:sso:sre
";
    assert_eq!(planned, expected);
    apply(FILE).await.success();
    assert!(apply(FILE).await.stderr.contains("Nothing changed"));
    assert_eq!(admin(postgres, "access export").await.stdout, FILE);

    // Each line is held back by itself.
    for role in ["billing", "admin"] {
        given(postgres, &[&format!("role revoke default user:sso:ada {role}")]).await;
        let said = apply(FILE).await.failure(3);
        assert!(said.contains("Held back: 1 line") && said.contains(&format!("says {role}")), "{said}");
        assert!(!roles_of(postgres, "user:sso:ada").await.contains(role));
        admin(postgres, "access apply - --restore user:sso:ada").stdin(FILE).await.success();
        assert_eq!(admin(postgres, "access export").await.stdout, FILE);
    }

    // So is an eligibility that ended with an off-boarding.
    let hers = FILE.replace("to: \"group:sso:sre", "to: \"user:sso:eve");
    apply(&hers).await.success();
    given(postgres, &["subject offboard user:sso:eve --apply", "subject enable user:sso:eve"]).await;
    assert!(
        apply(&hers)
            .await
            .failure(3)
            .contains("user:sso:eve in default: stays ineligible after a change by hand, though line 11")
    );
    admin(postgres, "access apply - --restore user:sso:eve").stdin(hers).await.success();
    assert_eq!(column(&json_of(postgres, "role list --eligible").await, "subject"), ["user:sso:eve"]);

    let misspelt = tollbook(&["access", "check", "-"]).stdin(FILE.replace("viewer", "veiwer")).await.stderr;
    assert!(misspelt.contains("line 7: veiwer is neither built in nor under `roles`"), "{misspelt}");
    let fewer = "{version: 1, projects: {default: {grants: [{to: 'user:sso:ada', role: operator}]}}}";
    assert!(apply(fewer).await.success().contains("~ user:sso:ada in default: viewer -> operator"));
    assert_eq!(roles_of(postgres, "user:sso:ada").await, "operator");
    assert!(!admin(postgres, "access export").await.stdout.contains("eligible"));
    assert!(admin(postgres, "history --subject group:sso:sre").await.success().contains("role.ineligible"));

    for (right, wrong, mistake) in [
        ("role: admin, expires: 2999-01-01", "role: admin", ":8:9: user:sso:ada is listed twice"),
        ("1h 30m", "8d", ":11:49: `8d`: a shift is a duration of up to 7 days"),
        (", for: 1h 30m", "", "needs `for`"),
        ("for:", "during:", "an eligibility has: to, role, for, approvers"),
        ("to: \"group:sso:sre", "to: \"api_app:ci", "people who sign in"),
        ("group:sso:sre", "user:sso:sam", "nobody approves their own"),
    ] {
        let said = tollbook(&["access", "plan", "-"]).stdin(FILE.replace(right, wrong)).await.failure(1);
        assert!(said.contains(mistake), "{mistake}: {said}");
    }
}
