//! How the counts of refusals with no row are stored.

use serde_json::{Value, json};

use crate::support::*;

const HOUR: u32 = 3_600;

fn unrouted(path: &str, requests: u32, age: u32) -> Value {
    let kind = json!({
        "enforced": false, "error": "route_not_found", "outcome": "denied", "reason": "", "why": "no route", "project_id": "",
        "operation_id": "", "subject": "", "key": "", "service": "", "host": "", "method": "GET", "path": path,
    });
    json!({"kind": kind, "requests": requests, "first_age": age, "last_age": age})
}

/// `before` is how many requests the gate's earlier reports had.
async fn report(gate: &tokio_postgres::Client, number: i64, before: i64, counts: Vec<Value>) {
    let sql = "SELECT ql3.report_tallies($1, $2, 1e7, 0, NULL, true, true, $3, $4)";
    gate.execute(sql, &[&uuid::Uuid::nil(), &number, &before, &Value::from(counts)]).await.unwrap();
}

async fn summary(postgres: &Postgres, since: &str) -> Value {
    let summary = postgres.tollbook(Role::Auditor, &["audit", "summary", "--json", "--since", since]);
    serde_json::from_str(&summary.await.success()).unwrap()
}

#[tokio::test]
async fn a_report_counts_once_and_old_counts_lose_their_paths_and_a_lost_report_shows() {
    let postgres = Postgres::start().await;
    let gate = postgres.connect(Role::Runtime).await;
    let ages = [40 * 24 * HOUR, 72 * HOUR, 5 * HOUR, 0, 0];
    for (number, age) in [1, 2, 3, 4, 4].into_iter().zip(ages) {
        report(&gate, number, 5 * (number - 1), vec![unrouted("/orders", 5, age)]).await;
    }

    let stored = "SELECT concat_ws(' ', span, (kind).path, requests) FROM ql3.tallies ORDER BY starts";
    let expected = ["24:00:00 * 5", "01:00:00 /orders 5", "00:15:00 /orders 5", "00:01:00 /orders 5"];
    assert_eq!(postgres.column::<String>(stored, &[]).await, expected);
    for (since, refused) in [("50d", 20), ("30d", 15), ("1d", 10), ("1h", 5)] {
        let found = summary(&postgres, since).await;
        assert_eq!(json!([found["refused"], found["gaps"]]), json!([refused, []]), "{since}");
    }
    // As after a failover to a standby that never got the fifth.
    report(&gate, 6, 27, vec![]).await;
    assert!(summary(&postgres, "1h").await["gaps"].to_string().contains("the database lost"));

    let others = ["TABLE ql3.tallies", "DELETE FROM ql3.tallies", "DELETE FROM ql3.tally_gates"];
    for statement in others.into_iter().chain(["SELECT ql3.add_tallies('{}')", "SELECT ql3.age_tallies('infinity')"]) {
        assert!(gate.batch_execute(statement).await.is_err(), "{statement}");
    }
}

#[tokio::test]
async fn a_scanner_that_came_first_does_not_crowd_out_a_busy_route() {
    let postgres = Postgres::start().await;
    let gate = postgres.connect(Role::Runtime).await;
    for number in 0..12 {
        let scanned = (0..300).map(|path| unrouted(&format!("/scan/{number}/{path}"), 2, 0));
        let missing = (number >= 4).then(|| unrouted("/orders", 250, 0));
        report(&gate, number + 1, 0, scanned.chain(missing).collect()).await;
    }

    let found = summary(&postgres, "1h").await;
    let busiest = &found["unrecorded"]["kinds"].as_array().unwrap()[..2];
    assert!(busiest.iter().any(|kind| kind["path"] == "/orders" && kind["requests"] == 2_000), "{busiest:?}");
    assert_eq!(found["refused"], 9_200);
    let fullest = "SELECT max(n) FROM (SELECT count(*) FROM ql3.tallies GROUP BY span, starts) spans(n)";
    assert!(postgres.value::<i64>(fullest, &[]).await <= 1_000);
}
