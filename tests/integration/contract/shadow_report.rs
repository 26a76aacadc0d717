//! What `audit summary` and `routes suggest` say of shadow mode.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

const ROUTES: &str = "version: 1
permissions: { read: { role: viewer, read_only: true } }
routes:
  - { operation: orders, method: GET, path: '/shops/{shop}/orders', permission: read, project_param: shop, query: [] }
";

fn auditor(postgres: &Postgres, args: &[&str]) -> Invocation {
    postgres.tollbook(Role::Auditor, args)
}

async fn summary(postgres: &Postgres, args: &[&str]) -> Value {
    serde_json::from_str(&auditor(postgres, &["audit", "summary", "--json"]).args(args).await.success()).unwrap()
}

async fn pass(gate: &Gate, path: &str) {
    assert_eq!(http_status(&gate.check(check_request("GET", path, &[])).await), 200);
}

#[tokio::test]
async fn everything_that_would_be_refused_is_counted_across_replicas() {
    let stack =
        Stack::builder().env("TOLLBOOK_MODE", "shadow").env("TOLLBOOK_FAILURES_TOTAL", 1).env("TOLLBOOK_DRAIN", "0s");
    let stack = stack.routes(ROUTES).replicas(2).start().await;
    let (postgres, gates) = (&stack.postgres, [&stack.gate, &stack.other_gates[0]]);
    let key = stack.issue_key("api_app:ci").await;
    stack.grant("default", "api_app:ci", "viewer").await;

    assert_eq!(stack.get("/shops/default/orders", &key).await.status, 200);
    for number in 0..20 {
        let path = format!("/shops/north/stock/{number}?token=hunter2");
        assert_eq!(stack.get(&path, &key).await.status, 200);
    }
    for gate in gates {
        for path in ["/shops/a/orders"; 3].into_iter().chain(["/shops/a/orders?hunter2", &format!("/a/../{key}")]) {
            pass(gate, path).await;
        }
    }
    // This one must send its counts as it stops.
    pass(gates[1], "/shops/north/stock/20").await;
    assert!(gates[1].terminate().await.success());

    let found = summary(postgres, &[]).await;
    assert_eq!(json!([found["requests"], found["refused"], found["gaps"]]), json!([32, 31, []]));
    let outline = |it: &Value| json!([it["requests"], it["error"], it["operation_id"], it["path"]]);
    assert_eq!(
        found["unrecorded"]["kinds"].as_array().unwrap().iter().map(outline).collect::<Vec<_>>(),
        [
            json!([21, "route_not_found", "", "/shops/north/stock/{id}"]),
            json!([4, "authentication_required", "orders", ""]),
            json!([2, "invalid_request", "", "/a/../{id}"]),
            json!([2, "invalid_request", "orders", ""]),
        ]
    );
    // Nobody knows whose those requests were.
    assert_eq!(summary(postgres, &["--subject", "api_app:ci"]).await["refused"], 29);
    assert_eq!(summary(postgres, &["--operation", "other"]).await["refused"], 23);
    assert_eq!(summary(postgres, &["--enforced"]).await["refused"], 0);
    let stored = postgres.value::<String>("SELECT string_agg(t::text, '') FROM ql3.tallies t", &[]).await;
    assert!(!stored.contains("hunter2") && !stored.contains("ql3c_"), "{stored}");

    let file = stack.files.file("routes.yaml");
    let suggested = auditor(postgres, &["routes", "suggest", &file]).await.success();
    assert!(
        suggested.contains(r#"path: "/shops/{shop}/stock/{id}", permission: read, project_param: shop"#),
        "{suggested}"
    );
    stack.files.write("routes.yaml", format!("{ROUTES}  {}\n", suggested.trim_start()));
    let again = auditor(postgres, &["routes", "suggest", &file]).await;
    assert!(again.code == 0 && again.stdout.is_empty() && again.stderr.contains("No route to suggest"), "{again:?}");
}

#[tokio::test]
async fn a_flood_of_paths_is_counted_in_bounded_space_and_outlasts_an_outage() {
    let postgres = Postgres::start().await;
    let gate = Gate::start(&postgres.gate_variables().with("TOLLBOOK_MODE", "shadow")).await;
    let word = |number: u32| [number / 676, number / 26 % 26, number % 26].map(|it| char::from(b'a' + it as u8));
    let flood = async |numbers: std::ops::Range<u32>| {
        let paths: Vec<_> = numbers.map(|number| format!("/{}", String::from_iter(word(number)))).collect();
        for some in paths.chunks(50) {
            join_all(some.iter().map(|path| pass(&gate, path))).await;
        }
    };

    flood(0..550).await;
    postgres.stop().await;
    flood(550..1_600).await;
    join_all((0..50).map(|_| pass(&gate, "/orders/17"))).await;
    gate.log_line("cannot be stored yet").await;
    postgres.restart().await;

    let found = eventually_some("the gate reports again", async || {
        Some(summary(&postgres, &[]).await).filter(|found| found["gaps"] == json!([]))
    });
    assert_eq!(found.await["refused"], 1_650);
    let fullest = "SELECT max(n) FROM (SELECT count(*) FROM ql3.tallies GROUP BY span, starts) spans(n)";
    assert!(postgres.value::<i64>(fullest, &[]).await <= 1_000);
    let suggested = auditor(&postgres, &["routes", "suggest"]).await;
    assert!(suggested.stdout.contains("/orders/{id}") && suggested.stderr.contains("too many different paths"));
}

#[tokio::test]
async fn the_report_does_not_say_that_all_is_well_when_counts_may_be_missing() {
    let postgres = Postgres::start().await;
    let enforcing = Gate::start(&postgres.gate_variables()).await;
    let gate = Gate::start(&postgres.gate_variables().with("TOLLBOOK_MODE", "shadow")).await;
    let bearer = format!("Bearer {STATIC_TOKEN}");
    gate.check(check_request("GET", "/v1alpha1/usage", &[("authorization", &bearer)])).await;
    assert_eq!(http_status(&enforcing.check(check_request("GET", "/none", &[])).await), 404);
    let gates = async || postgres.value::<i64>("SELECT count(*) FROM ql3.tally_gates", &[]).await;
    eventually("the gates are known", async || gates().await == 2).await;
    let text = async |since: &str| auditor(&postgres, &["audit", "summary", "--since", since]).await.success();
    assert!(text("40d").await.ends_with(", 0 would be refused."));

    let assert_unknown = |shown: String, why: &str| {
        assert!(shown.starts_with("It is not known") && shown.contains("INCOMPLETE") && shown.contains(why), "{shown}");
    };
    gate.kill().await;
    enforcing.kill().await;
    postgres.execute("UPDATE ql3.tally_gates SET counted_until = now() - interval '2 hours'").await;
    assert_unknown(text("1h").await, "1 gate in shadow mode stopped reporting");
    // As a gate of an earlier release leaves it.
    postgres.execute("DELETE FROM ql3.tally_gates").await;
    assert_unknown(text("1h").await, "did not count");
}
