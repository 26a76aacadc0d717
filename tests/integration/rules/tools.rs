//! Conditions in `routes check`, `routes diff` and `explain`.

use super::*;

const TESTS: &str = r#"
tests:
  - {request: POST /refunds, subject: 'agent:a', role: operator, args: {currency: EUR, amount: 19.99}, expect: allowed}
  - name: a large refund waits
    request: POST /mcp
    tool: refund
    args: {currency: EUR, amount: 150}
    subject: agent:a
    role: operator
    expect: held
    rule: refund.approval_unless
  - {request: POST /trial, subject: 'agent:a', role: owner, body: '{"force":1,"force":2}', expect: refused}
  - {request: GET /payroll, subject: 'user:sso:a', role: viewer, claims: {amr: [mfa], level: 2}, expect: allowed}
  - {request: GET /reports/a, subject: 'user:a', role: operator, source_ip: 127.0.0.9, expect: allowed}
  - request: GET /reports/a
    subject: user:a
    role: operator
    source_ip: 127.0.0.9
    now: 2024-06-01T00:00:00Z
    expect: refused
    rule: report.require.3
"#;

#[tokio::test]
async fn routes_check_runs_the_tests_and_places_each_mistake() {
    let files = scratch();
    let check = async |text: String| tollbook(&["routes", "check", &files.write("r.yaml", text)]).await;
    let good = format!("{ROUTES}{TESTS}");
    assert!(check(good.clone()).await.success().ends_with("Tests passed: 6."));

    let misspelt = check(good.replace("args.amount", "args.amuont")).await.failure(3);
    assert!(misspelt.contains("1 of 6 tests failed") && misspelt.contains("r.yaml:30:5: the test"), "{misspelt}");
    assert!(
        misspelt.contains("expects allowed, but got held") && misspelt.contains("`amuont` is missing"),
        "{misspelt}"
    );
    assert!(check(good.replace("POST /trial", "POST /trail")).await.failure(3).contains("got no route"));

    let after_reading = "version: 1
permissions:
  read: {role: viewer, read_only: true}
  send: {role: viewer, approval: agents, approval_unless: \"!used('read', duration('1h'))\"}
routes: [{operation: send, method: POST, path: /mail, permission: send, project: p}]
tests:
  - {request: POST /mail, subject: 'agent:a', role: viewer, expect: allowed}
  - {request: POST /mail, subject: 'agent:a', role: viewer, used: [read], expect: held}";
    assert!(check(after_reading.to_owned()).await.success().ends_with("Tests passed: 2."));

    let mistakes = "version: 1
permissions:
  a: {role: viewer, require: 'args.a == ''x'' && arg.b'}
  b:
    role: viewer
    require: >-
      args.a == 1 &&
        args.b.startswith('x')
  c: {role: viewer, approval_unless: 'true'}
  d: {role: viewer, require: }
  e: {role: viewer, require: args.a}
  f: # é
    role: viewer
    require:
      - !has(args.force) && args.amount < 5
      - ! args.a
      - !args.a &&
        args.b
      - subject.type == 'agent'
routes:
  - {operation: a, method: GET, path: /a, access: console, permission: e, project: p, max_body: 17MiB}
  - {operation: b, path: /b, permission: e, project: p, mcp: {}}
tests: [{request: /a, subject: 'user:a', expect: denied}]";
    let report = check(mistakes.to_owned()).await.failure(3);
    for expected in [
        ":3:50: unknown variable `arg`",
        ":8:16: unknown function `startswith`",
        ":9:38: `approval_unless` has no approval to waive",
        "a rule is a CEL expression",
        ":15:29: YAML takes a leading `!` for a tag",
        ":16:11: YAML takes a leading `!` for a tag",
        ":18:9: YAML takes a leading `!` for a tag",
        "`subject` is one value",
        "would pass without the permission's `require`",
        "at most 16MiB",
        "no rule on `args`",
        "`request` is a method and a path",
        "allowed, refused, held",
    ] {
        assert!(report.contains(expected), "{expected}\n{report}");
    }
}

#[tokio::test]
async fn routes_diff_shows_each_changed_condition_and_what_it_does_to_the_tests() {
    let files = scratch();
    let text = format!("{ROUTES}{TESTS}");
    let old = files.write("old.yaml", &text);
    for (from, to, effect, words) in [
        (
            "<= 100\"\n  file",
            "<= 200\"\n  file",
            "both",
            "tool refund: approval_unless: `args.amount <= 100` -> `args.amount <= 200`",
        ),
        ("<= 100\"\n  file", "<= 200\"\n  file", "widens", "refund.approval_unless `args.amount <= 200`: true)"),
        ("      - \"!has(args.force)\"\n", "", "widens", "require: `!has(args.force)` and "),
        (
            "    approval_unless: \"args.amount <= 100\"\n",
            "",
            "narrows",
            "approval_unless: `args.amount <= 100` -> not set",
        ),
        ("approval: never, ", "", "narrows", "agents too"),
        (
            "/refunds, permission: refund",
            "/refunds, max_body: 2MiB, permission: refund",
            "widens",
            "max_body: not set -> 2MiB",
        ),
    ] {
        let new = files.write("new.yaml", text.replace(from, to));
        let diff = tollbook(&["routes", "diff", &old, &new]).await.success();
        assert!(diff.lines().any(|line| line.starts_with(effect) && line.contains(words)), "{words}\n{diff}");
        assert!(!diff.contains("read_only"), "{diff}");
    }
}

#[tokio::test]
async fn explain_shows_what_each_condition_came_to_and_a_reading_never_escapes_one() {
    let (postgres, files) = (Postgres::start().await, scratch());
    let more = "  - {operation: lax, method: POST, path: '/{name}/', permission: connect}
  - {operation: swapped, method: GET, path: '/{owner}/admin/x', permission: report}
  - {operation: straight, method: GET, path: '/{other}/{owner}/x', permission: report}
  - {operation: strict, method: POST, path: /files, permission: file.write}";
    let routes = files.write("routes.yaml", format!("{ROUTES}{more}"));
    let run = async |words: &str| {
        let command = tollbook(&words.split(' ').collect::<Vec<_>>())
            .env("TOLLBOOK_DATABASE_URL", postgres.url(Role::Admin))
            .env("TOLLBOOK_PEPPER", PEPPER)
            .env("TOLLBOOK_ROUTES", &routes);
        command.await.stdout
    };
    run("role grant default agent:bot operator").await;

    for (request, expected) in [
        (r#"POST /mcp --tool refund --args {"currency":"EUR"}"#, "refund.require.2 `!has(args.force)`: true"),
        (r#"POST /refunds --args {"currency":"EUR"}"#, "`args.amount <= 100`: error, since `amount` is missing"),
        (r#"POST /refunds --args {"currency":"XTS"} --json"#, r#""rule": "refund.require.1""#),
        ("GET /reports/bot --source-ip 127.0.0.2", "role_grant"),
        ("GET /reports/bot --source-ip 192.0.2.1", "condition_not_met"),
        // A backend that ignores the final slash or letter case would serve these by another route.
        ("POST /files/", "400 invalid_request"),
        ("GET /a/ADMIN/x", "400 invalid_request"),
    ] {
        let told = run(&format!("explain {request} --as agent:bot")).await;
        assert!(told.contains(expected), "{request}\n{told}");
    }
}
