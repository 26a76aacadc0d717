//! `maintain` beside a backup, an operator's own grants and indexes, and after long neglect.

use super::clocks::{set_clock, with_settable_clock};
use super::*;

const AUDIT_BYTES: &str = "SELECT sum(pg_total_relation_size(relation))::bigint FROM ql3.audit_partitions()";

/// Runs `maintain` after pg_dump has taken its snapshot and before it has locked any table. Returns how
/// many rows a restore has, or `None` if the dump failed.
async fn dump_beside(postgres: &Postgres, maintain: Invocation) -> Option<i64> {
    let holder = postgres.connect(Role::Owner).await;
    holder.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ").await.unwrap();
    let snapshot: String = holder.query_one("SELECT pg_export_snapshot()", &[]).await.unwrap().get(0);
    maintain.await.success();

    let run = async |program: &str, args: &[&str]| {
        tokio::process::Command::from(postgres.cluster.command(program)).args(args).output().await.unwrap()
    };
    let (dump, url) = (postgres.write_file("dump", ""), postgres.url(Role::Owner));
    let dumped =
        run("pg_dump", &["--format=custom", "--schema=ql3", "--snapshot", &snapshot, "--file", &dump, &url]).await;
    if !dumped.status.success() {
        assert!(String::from_utf8_lossy(&dumped.stderr).contains("does not exist"), "{dumped:?}");
        return None;
    }
    postgres.execute(&format!("CREATE DATABASE restored OWNER {}", Role::Owner.login())).await;
    let restored = run("pg_restore", &["--exit-on-error", "--dbname", &format!("{url}?dbname=restored"), &dump]).await;
    assert!(restored.status.success(), "{restored:?}");
    let copy = postgres.cluster.superuser("restored").await.unwrap();
    let rows = copy.query_one(&format!("SELECT count(*) FROM {EVENTS}"), &[]).await.unwrap().get(0);
    postgres.execute("DROP DATABASE restored WITH (FORCE)").await;
    Some(rows)
}

#[tokio::test]
async fn a_dump_beside_it_is_whole_or_fails() {
    let postgres = with_settable_clock().await;
    postgres.tollbook(Role::Owner, &["migrate", "--minimum-retention", "7d"]).await.success();
    let archive = scratch();
    let maintain = || archivist(&postgres, &["maintain"]);
    add_rows(&postgres, 7_000, "now() - n * interval '20 minutes'").await;

    // The first run renames the default partition, and no later one does.
    assert_eq!(dump_beside(&postgres, maintain()).await, None);
    set_clock(&postgres, "60 days").await;
    add_rows(&postgres, 7_000, "clock_timestamp()").await;
    assert_eq!(dump_beside(&postgres, maintain()).await, Some(14_000));
    set_clock(&postgres, "0").await;
    assert_eq!(dump_beside(&postgres, retire(&postgres, "30d", &archive)).await, None);
}

#[tokio::test]
async fn default_privileges_and_further_indexes_do_no_harm() {
    let postgres = with_retention().await;
    let (gate, owner) = (Role::Runtime.login(), Role::Owner.login());
    let setup = format!(
        "CREATE ROLE backup; CREATE ROLE readers ROLE {gate};
         ALTER DEFAULT PRIVILEGES FOR ROLE {owner} GRANT SELECT ON TABLES TO {gate}, readers, backup, PUBLIC;
         CREATE INDEX ON {EVENTS} (subject_type, subject_id, occurred_at);
         CREATE INDEX ON {EVENTS} (subject_type, subject_id, project_id)"
    );
    postgres.execute(&setup).await;
    add_rows(&postgres, 7_000, "now() - n * interval '20 minutes'").await;

    let output = retire(&postgres, "30d", &scratch()).await;

    assert!(output.code == 0 && output.stderr.contains("Rewrote the partition"), "{output:?}");
    Gate::start(&postgres.gate_variables()).await;
    let as_expected = "SELECT bool_and(has_table_privilege('backup', relation, 'SELECT')
                                       AND (SELECT count(*) FROM pg_index WHERE indrelid = relation)
                                           = (SELECT count(*) FROM pg_index WHERE indrelid = pg_partition_root(relation)))
                       FROM ql3.audit_partitions()";
    assert!(postgres.value::<bool>(as_expected, &[]).await);
}

#[tokio::test]
async fn a_promotion_reads_next_to_none_of_the_rows_while_inserts_wait() {
    let postgres = Postgres::start().await;
    postgres.set("autovacuum", "off").await;
    add_rows(&postgres, 20_000, "now() - n * interval '1 second'").await;
    let keeper = postgres.connect(Role::Archivist).await;
    let advance = "SELECT ql3.advance_audit_partitions()";
    for _ in 0..2 {
        keeper.batch_execute(advance).await.unwrap();
    }
    let table: u32 = postgres.value("SELECT ql3.default_audit_partition()::oid", &[]).await;

    // A new session's counters hold this transaction alone.
    let keeper = postgres.connect(Role::Archivist).await;
    keeper.batch_execute("BEGIN").await.unwrap();
    let step: String = keeper.query_one(advance, &[]).await.unwrap().get(0);
    let pages: i64 = keeper.query_one("SELECT pg_stat_get_xact_blocks_fetched($1)", &[&table]).await.unwrap().get(0);

    assert!(step.starts_with("Made the partition") && pages < 10, "{step}, having read {pages} pages");
}

#[tokio::test]
async fn after_a_year_without_it_the_space_comes_back_in_one_run() {
    let postgres = with_retention().await;
    let (files, archive) = (scratch(), scratch());
    // A burst each month, so that there are few seals and archives.
    add_rows(&postgres, 13_000, "now() - n / 1000 * interval '30 days' - n * interval '1 millisecond'").await;
    let all = stored_ids(&postgres).await;
    let follow = || auditor(&postgres, &["export", "--cursor-file", &files.file("cursor")]);
    follow().args(&["--until", "45d"]).await.success();
    let before: i64 = postgres.value(AUDIT_BYTES, &[]).await;

    retire(&postgres, "45d", &archive).await.success();

    let after: i64 = postgres.value(AUDIT_BYTES, &[]).await;
    assert!(after < before / 2, "{before} bytes, and then {after}");
    assert_eq!(stored_ids(&postgres).await, all[11_000..]);
    let verify = auditor(&postgres, &["verify"]).env("TOLLBOOK_ARCHIVE", archive.file(""));
    assert!(verify.await.success().starts_with("Intact: 13000 rows"));
    // This reader had stopped at the very last row that was archived.
    assert_eq!(ids_in(&follow().await.success()), all[11_000..]);
    assert!(!retire(&postgres, "45d", &archive).await.stderr.contains("Rewrote"));
}
