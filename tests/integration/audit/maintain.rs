//! `maintain`: partitions, being killed, and running under load.

use std::cell::Cell;
use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::*;

async fn partitions(postgres: &Postgres) -> Vec<String> {
    postgres.column("SELECT relation::text FROM ql3.audit_partitions() ORDER BY ends", &[]).await
}

/// The partitions that a maintained audit would have had for weeks from Monday 6 January 2025.
async fn add_old_weeks(postgres: &Postgres, weeks: u32, rows_a_week: u32) {
    let monday = |week| format!("timestamptz '2025-01-06Z' + {week} * interval '168 hours'");
    let owner = postgres.connect(Role::Owner).await;
    for week in 0..weeks {
        let (from, to) = (monday(week), monday(week + 1));
        let create = format!("CREATE TABLE ql3.week_{week} PARTITION OF {EVENTS} FOR VALUES FROM ({from}) TO ({to})");
        owner.batch_execute(&create).await.unwrap();
        add_rows(postgres, rows_a_week, &format!("{from} + n * interval '168 hours' / {rows_a_week}")).await;
    }
}

/// A session that holds a lock until it is dropped.
async fn holding(postgres: &Postgres, table: &str, mode: &str) -> Client {
    let session = postgres.connect(Role::Owner).await;
    session.batch_execute(&format!("BEGIN; LOCK TABLE {table} IN {mode} MODE")).await.unwrap();
    session
}

async fn until_archivist_is(postgres: &Postgres, condition: &str) {
    let sql = format!("SELECT count(*) > 0 FROM pg_stat_activity WHERE usename = 'archivist' AND {condition}");
    eventually(condition, async || postgres.value(&sql, &[]).await).await;
}

async fn kill(process: Process) {
    process.signal(Signal::SIGKILL);
    process.exited().await;
}

#[tokio::test]
async fn rows_from_before_any_partition_become_one_whichever_step_came_last() {
    let postgres = Postgres::start().await;
    // Over the size at which the rows are checked in a step of their own. One is from a wrong clock.
    add_rows(&postgres, 7_000, "now() - n * interval '1 minute'").await;
    add_rows(&postgres, 1, "now() + interval '1 year'").await;
    let (gate, keeper) = (postgres.connect(Role::Runtime).await, postgres.connect(Role::Archivist).await);

    for expected in ["Found rows", "Prepared those rows", "Made the partition"] {
        let step: String = keeper.query_one("SELECT ql3.advance_audit_partitions()", &[]).await.unwrap().get(0);
        assert!(step.starts_with(expected), "{step}");
        let id = record(&gate).await;
        auditor(&postgres, &["show", &id.to_string()]).await.success();
    }
    archivist(&postgres, &["maintain"]).await.success();

    assert_eq!(postgres.audit_count().await, 7_004);
    let in_default = format!("SELECT count(*) FROM {EVENTS} WHERE tableoid = ql3.default_audit_partition()");
    assert_eq!(postgres.value::<i64>(&in_default, &[]).await, 1);
    let is_ahead = "SELECT max(ends) > now() + interval '27 days' FROM ql3.audit_partitions()";
    assert!(postgres.value::<bool>(is_ahead, &[]).await);
    let made = partitions(&postgres).await;
    archivist(&postgres, &["maintain"]).await.success();
    assert_eq!(partitions(&postgres).await, made);
    // New partitions give the gate's role no right that it should not have.
    Gate::start(&postgres.gate_variables()).await;
}

#[tokio::test]
async fn killed_at_any_point_it_loses_nothing_and_can_be_run_again() {
    let postgres = with_retention().await;
    let (files, archive) = (scratch(), scratch());
    add_old_weeks(&postgres, 3, 2_000).await;
    let all: BTreeSet<Uuid> = stored_ids(&postgres).await.into_iter().collect();
    let maintain = || start(retire(&postgres, "30d", &archive), &files, "maintain");
    let assert_nothing_lost = async || {
        let mut found: BTreeSet<Uuid> = stored_ids(&postgres).await.into_iter().collect();
        found.extend(archives_in(&archive).iter().flat_map(|path| ids_in(&gunzip(path))));
        assert!(found == all);
        // It may have been killed before its first seal, or after it had archived every row.
        let report = json(&verify_with(&postgres, &archive).args(&["--json"]).await.stdout);
        assert!(
            report["findings"].as_array().unwrap().iter().all(|it| it["problem"] == "nothing_verified"),
            "{report}"
        );
    };
    let end_its_session = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'archivist'";

    // While making a partition, and then while sealing.
    for (table, mode, state) in [
        (EVENTS, "ACCESS SHARE", "wait_event = 'PgSleep'"),
        ("ql3.audit_seals", "SHARE", "wait_event = 'relation' AND query ~ 'append'"),
    ] {
        let obstacle = holding(&postgres, table, mode).await;
        let run = maintain();
        until_archivist_is(&postgres, state).await;
        kill(run).await;
        postgres.execute(end_its_session).await;
        drop(obstacle);
        assert_nothing_lost().await;
    }

    // While writing the archive or, on a slow machine, just after. A second run is kept out.
    let obstacle = holding(&postgres, "ql3.audit_retirements", "SHARE").await;
    let run = maintain();
    let has_begun = || fs::exists(archive.file(".unfinished")).unwrap() || !archives_in(&archive).is_empty();
    eventually("the archive is begun", async || has_begun()).await;
    run.signal(Signal::SIGSTOP);
    postgres.execute(end_its_session).await;
    assert!(retire(&postgres, "30d", &archive).await.failure(3).contains("another `tollbook audit maintain`"));
    kill(run).await;
    assert_nothing_lost().await;

    // With the archive in place and its rows not yet dropped. The server finishes the statement alone.
    let run = maintain();
    until_archivist_is(&postgres, "wait_event = 'relation' AND query ~ 'retire_audit'").await;
    kill(run).await;
    assert_eq!((postgres.audit_count().await, archives_in(&archive).len()), (6_000, 1));
    drop(obstacle);
    eventually("the first week is dropped", async || postgres.audit_count().await == 4_000).await;
    assert_nothing_lost().await;

    // By a crash of the database, in the middle of the transaction that drops a partition.
    let obstacle = holding(&postgres, EVENTS, "ACCESS SHARE").await;
    let run = maintain();
    until_archivist_is(&postgres, "wait_event = 'PgSleep' AND query ~ 'retire_audit'").await;
    postgres.kill().await;
    assert_eq!(run.exited().await.code(), Some(1));
    drop(obstacle);
    postgres.restart().await;
    assert_eq!(postgres.audit_count().await, 4_000);

    retire(&postgres, "30d", &archive).await.success();
    assert_nothing_lost().await;
    assert_eq!((postgres.audit_count().await, archives_in(&archive).len()), (0, 3));
    assert!(!partitions(&postgres).await.iter().any(|name| name.contains("week_")));
    let verified = tollbook(&["audit", "verify", "--archive", &archive.file("")]).await.success();
    assert!(verified.starts_with("Intact: 6000 rows"), "{verified}");
}

#[tokio::test]
async fn under_load_no_request_fails_and_a_follower_misses_no_row() {
    let postgres = with_retention().await;
    let archive = scratch();
    add_old_weeks(&postgres, 2, 100).await;
    add_rows(&postgres, 7_000, "now() - interval '1 day' - n * interval '1 second'").await;
    let stack = Stack::builder().start_on(postgres).await;
    let postgres = &stack.postgres;
    let follower = start(auditor(postgres, &["export", "--follow", "--since", "1h"]), &stack.files, "follower");

    let (is_done, answered) = (Cell::new(false), Cell::new(0));
    let client = async || {
        let mut ids = Vec::new();
        while !is_done.get() {
            let reply = stack.get("/v1alpha1/dataplanes", STATIC_TOKEN).await;
            assert_eq!(reply.status, 200, "{reply:?}");
            ids.push(reply.event_id());
            answered.set(answered.get() + 1);
        }
        ids
    };
    let requests_go_on = async || {
        let goal = answered.get() + 50;
        eventually("more requests are answered", async || answered.get() >= goal).await;
    };
    let maintenance = async {
        // As a backup would. Inserts must not queue behind maintenance while it waits for this.
        let reader = holding(postgres, EVENTS, "ACCESS SHARE").await;
        let run = start(retire(postgres, "30d", &archive), &stack.files, "maintain");
        until_archivist_is(postgres, "wait_event = 'PgSleep'").await;
        requests_go_on().await;
        drop(reader);
        assert!(run.exited().await.success());
        archivist(postgres, &["seal"]).await.success();
        requests_go_on().await;
        is_done.set(true);
    };
    let (ids, ()) = tokio::join!(join_all((0..4).map(|_| client())), maintenance);

    let mut ids = ids.concat();
    assert_eq!((postgres.audit_count().await, archives_in(&archive).len()), (7_000 + ids.len() as i64, 2));
    verify_with(postgres, &archive).await.success();
    eventually("the follower has caught up", async || ids_in(&follower.log()).len() >= ids.len()).await;
    let mut followed = ids_in(&follower.log());
    ids.sort();
    followed.sort();
    assert!(followed == ids);
}
