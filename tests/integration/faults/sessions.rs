//! Commands and gates on a server that hangs, or whose defaults do not suit them.

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::rig::*;
use crate::support::*;

const URL: &str = "TOLLBOOK_DATABASE_URL";
const WAITING_FOR_LOCKS: &str = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'";

/// Each of these waits for the locks of `lock_out`.
const BLOCKED: [(Role, &[&str]); 3] = [
    (Role::Admin, &["project", "create", "books"]),
    (Role::Auditor, &["audit", "export"]),
    (Role::Archivist, &["audit", "seal"]),
];

async fn lock_out(postgres: &Postgres) -> tokio_postgres::Client {
    let locker = postgres.connect(Role::Superuser).await;
    locker.batch_execute("BEGIN; LOCK ql3.change_lock, ql3.security_audit_events").await.unwrap();
    locker
}

async fn until_blocked(postgres: &Postgres) {
    eventually("the commands wait", async || postgres.value::<i64>(WAITING_FOR_LOCKS, &[]).await >= 3).await;
}

#[tokio::test]
async fn commands_wait_for_a_busy_server_and_give_up_a_frozen_one() {
    let postgres = Postgres::start().await;
    let _locker = lock_out(&postgres).await;
    let commands = tokio::spawn(join_all(BLOCKED.map(|(role, args)| postgres.tollbook(role, args).into_future())));

    until_blocked(&postgres).await;
    let began = Instant::now();
    eventually("they have looked at the server", async || began.elapsed() > Duration::from_secs(3)).await;
    until_blocked(&postgres).await;
    postgres.freeze();

    for output in commands.await.unwrap() {
        assert!(output.failure(1).contains("has stopped answering"), "{output:?}");
    }
}

#[tokio::test]
async fn commands_set_what_they_need_with_or_without_a_pooler() {
    let postgres = Postgres::start().await;
    let mut defaults = vec![
        "statement_timeout = '300ms'",
        "lock_timeout = '1ms'",
        "idle_session_timeout = '1s'",
        "default_transaction_isolation = serializable",
        "client_min_messages = error",
    ];
    if postgres.cluster.programs.major_version >= 17 {
        defaults.push("transaction_timeout = '400ms'");
    }
    for role in [Role::Admin, Role::Auditor, Role::Archivist] {
        postgres
            .execute(
                &defaults
                    .iter()
                    .map(|it| format!("ALTER ROLE {} SET {it};", role.login()))
                    .collect::<Vec<_>>()
                    .concat(),
            )
            .await;
    }
    let pooler = PgBouncer::start(&postgres).await;

    for (project, is_pooled) in [("direct", false), ("pooled", true)] {
        let run = |role, args: &[&str]| {
            let url = if is_pooled { pooler.url(&postgres, role) } else { postgres.url(role) };
            postgres.tollbook(role, args).env(URL, url).into_future()
        };
        let locker = lock_out(&postgres).await;
        let commands = [
            run(Role::Admin, &["project", "create", project]),
            run(Role::Auditor, &["audit", "export"]),
            run(Role::Archivist, &["audit", "seal"]),
        ];
        let commands = tokio::spawn(join_all(commands));
        until_blocked(&postgres).await;
        locker.batch_execute("SELECT pg_sleep(0.5); ROLLBACK").await.unwrap();
        for output in commands.await.unwrap() {
            output.success();
        }
        run(Role::Archivist, &["audit", "maintain"]).await.success();
        // The first seal may have come before the first row.
        run(Role::Archivist, &["audit", "seal"]).await.success();
        run(Role::Auditor, &["audit", "verify"]).await.success();
    }
}

/// PostgreSQL's only sign of such a commit is a warning.
#[tokio::test]
async fn a_cancelled_commit_is_no_success_though_warnings_are_off_nor_when_repeated() {
    let postgres = Postgres::start().await;
    postgres.tollbook(Role::Admin, &["key", "issue", "api_app:ci", "--id", "ci"]).await.success();
    let standby = Standby::of(&postgres).await;
    postgres.set("client_min_messages", "error").await;
    let pooler = PgBouncer::start(&postgres).await;
    let variables = postgres.gate_variables();
    let direct = Gate::start(&variables).await;
    let pooled = Gate::start(&variables.with(URL, pooler.url(&postgres, Role::Runtime))).await;
    standby.stop().await;

    let attempts = async {
        for gate in [&direct, &pooled] {
            assert_eq!(http_status(&gate.check(check_with(USAGE, STATIC_TOKEN)).await), 503);
        }
        // The second finds the key revoked, on the primary alone.
        for url in [pooler.url(&postgres, Role::Admin), postgres.url(Role::Admin)] {
            let error = postgres.tollbook(Role::Admin, &["key", "revoke", "ci"]).env(URL, url).await.failure(1);
            assert!(error.contains("the commit was not confirmed"), "{error}");
        }
        let sealing = postgres.tollbook(Role::Archivist, &["audit", "seal"]);
        sealing.env(URL, pooler.url(&postgres, Role::Archivist)).await.failure(1);
    };
    let cancel = eventually("the attempts have ended", async || {
        postgres.execute("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'").await;
        false
    });
    tokio::select! {
        () = attempts => {}
        () = cancel => {}
    }
}

#[tokio::test]
async fn storage_that_is_declared_durable_excuses_fsync_and_nothing_else() {
    let postgres = Postgres::start().await;
    postgres.set("fsync", "off").await;
    let variables = postgres.gate_variables();
    let undeclared = tollbook(&["doctor"]).variables(&variables).await;
    assert!(undeclared.code == 3 && undeclared.stdout.contains("TOLLBOOK_DATABASE_DURABLE_STORAGE"), "{undeclared:?}");

    let variables = variables.with("TOLLBOOK_DATABASE_DURABLE_STORAGE", true);
    assert!(tollbook(&["doctor"]).variables(&variables).await.success().contains("fsync is not checked"));
    let gate = Gate::start(&variables).await;
    assert_eq!(http_status(&gate.check(check_with(USAGE, STATIC_TOKEN)).await), 200);

    postgres.set("synchronous_commit", "off").await;
    eventually("the gate is unready", async || !gate.is_ready().await).await;
}
