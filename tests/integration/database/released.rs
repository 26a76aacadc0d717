//! Upgrading a database that the first release wrote, from a dump that has lost its owners and rights.
//! `scripts/test-upgrade` runs that release's binary too.

use std::fs;
use std::io::read_to_string;

use flate2::read::GzDecoder;

use super::*;
use crate::support::*;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/database/schema-1");

fn sample(name: &str) -> String {
    fs::read_to_string(format!("{SAMPLE}/{name}")).unwrap()
}

async fn restored() -> Postgres {
    let postgres = Postgres::unmigrated().await;
    let dump = read_to_string(GzDecoder::new(fs::File::open(format!("{SAMPLE}/dump.sql.gz")).unwrap())).unwrap();
    postgres.connect(Role::Owner).await.batch_execute(&dump).await.unwrap();
    postgres
}

/// As it was before the dump: migration 1 and its rights, with a login in each role.
async fn at_schema_1() -> Postgres {
    let postgres = Postgres::unmigrated().await;
    let parts = "schema identities stamps audit ledger custody request_path readiness partitions".split(' ');
    let read = |part| {
        fs::read_to_string(format!("{}/src/store/schema/migrations/0001/{part}.sql", env!("CARGO_MANIFEST_DIR")))
    };
    let migration: String = parts.map(|part| read(part).unwrap()).collect();
    let owner = postgres.connect(Role::Owner).await;
    owner.batch_execute(&migration).await.unwrap();
    let history = "INSERT INTO ql3.tollbook_migrations VALUES (1, NULL, 'initial', encode(sha256($1), 'hex'))";
    owner.execute(history, &[&migration.as_bytes()]).await.unwrap();
    owner.batch_execute("INSERT INTO ql3.expected_catalog SELECT * FROM ql3.describe_catalog()").await.unwrap();
    postgres.cluster.create_logins().await.unwrap();
    postgres
}

async fn runs_status(gate: &Gate) -> i32 {
    let bearer = format!("Bearer {}", sample("key.txt").trim());
    http_status(&gate.check(check_request("GET", "/api/v3/projects/default/runs", &[("authorization", &bearer)])).await)
}

#[tokio::test]
async fn its_rows_seals_archive_cursor_and_key_work_after_the_upgrade() {
    let (postgres, files) = (restored().await, scratch());
    postgres.migrate().await;
    let audit = |args: &[&str]| postgres.tollbook(Role::Archivist, &["audit"]).args(args);
    let (rows, kept) = (sample("export.jsonl"), sample("seal.txt"));

    assert_eq!(audit(&["export"]).await.stdout, rows);
    assert_eq!(audit(&["export", "--format", "csv"]).await.stdout, sample("export.csv"));
    let rest = audit(&["export", "--cursor-file", &files.write("cursor", sample("export.cursor"))]).await.success();
    assert_eq!(rest.lines().collect::<Vec<_>>(), rows.lines().skip(6).collect::<Vec<_>>());
    let archived = audit(&["verify", "--archive", &format!("{SAMPLE}/archive")]).await.success();
    assert!(archived.starts_with("Intact: 3 rows"), "{archived}");

    assert_eq!(runs_status(&Gate::start(&postgres.gate_variables()).await).await, 200);
    postgres.execute("UPDATE ql3.idempotency_keys SET actor = 'system:db:admin'").await;
    let repeat = ["role", "grant", "default", "api_app:ci", "viewer", "--idempotency-key", "sample", "--json"];
    assert!(postgres.tollbook(Role::Admin, &repeat).await.success().contains("replayed"));
    postgres.tollbook(Role::Admin, &["key", "revoke", "ci"]).await.success();
    audit(&["seal"]).await.success();
    assert!(audit(&["verify", "--against", &kept]).await.success().starts_with("Intact: 11 rows"));

    postgres.execute("UPDATE ql3.change_ledger SET actor = 'user:somebody' WHERE change_id = 2").await;
    let tampered = audit(&["verify"]).await;
    assert!(tampered.code == 3 && tampered.stdout.contains("change 2 is not what"), "{tampered:?}");
}

#[tokio::test]
async fn migrate_repairs_the_rights_that_a_restore_left_out() {
    let postgres = restored().await;
    postgres.migrate().await;
    let run = |program: &str, role: Role, args: &[&str]| {
        let mut command = postgres.cluster.command(program);
        assert!(command.args(["--dbname", &postgres.url(role)]).args(args).status().unwrap().success());
    };
    run("pg_dump", Role::Owner, &["--format=custom", "--schema=ql3", "--file=dump"]);
    postgres.execute("DROP SCHEMA ql3 CASCADE").await;
    run("pg_restore", Role::Owner, &["--exit-on-error", "--no-owner", "--no-acl", "dump"]);
    let gate = Gate::start_unready(&postgres.gate_variables()).await;
    gate.log_line("rights").await;

    assert!(postgres.tollbook(Role::Owner, &["migrate"]).await.stderr.starts_with("Repaired "));

    gate.wait_until_ready().await;
    eventually("the key is admitted", async || runs_status(&gate).await == 200).await;
    postgres.tollbook(Role::Archivist, &["audit", "seal"]).await.success();
    assert!(postgres.tollbook(Role::Owner, &["migrate"]).await.stderr.contains("up to date"));
}

#[tokio::test]
async fn nothing_runs_before_the_migration_and_it_leaves_no_gate_unready() {
    let postgres = at_schema_1().await;
    assert_every_command_says(&postgres, "older than this release; run `tollbook migrate`").await;

    for (harm, mend, said) in [
        (
            "ALTER DEFAULT PRIVILEGES FOR ROLE migrator GRANT DELETE ON TABLES TO gate",
            "ALTER DEFAULT PRIVILEGES FOR ROLE migrator REVOKE DELETE ON TABLES FROM gate",
            "gate has too many rights (DELETE ql3.",
        ),
        (
            "GRANT pg_read_all_data TO tollbook_runtime",
            "REVOKE pg_read_all_data FROM tollbook_runtime",
            "tollbook_runtime has too many rights",
        ),
    ] {
        postgres.execute(harm).await;
        let refusal = postgres.tollbook(Role::Owner, &["migrate"]).await.failure(3);
        assert!(refusal.contains(said), "{refusal}");
        assert_eq!(postgres.value::<i64>("SELECT count(*) FROM ql3.tollbook_migrations", &[]).await, 1);
        postgres.execute(mend).await;
    }
}

#[tokio::test]
async fn only_the_owner_or_a_superuser_migrates_and_the_owner_keeps_everything() {
    let postgres = at_schema_1().await;
    let migrate = |role| postgres.tollbook(role, &["migrate"]);
    assert!(migrate(Role::Admin).await.failure(1).contains("the schema belongs to migrator"));
    let doctor = tollbook(&["doctor"]).variables(&postgres.gate_variables()).await;
    assert!(doctor.failure(3).contains("found 1 fault") && doctor.stdout.contains("tollbook migrate"), "{doctor:?}");

    migrate(Role::Superuser).await.success();

    let owners = "SELECT relowner::regrole::text FROM pg_class WHERE relnamespace = 'ql3'::regnamespace
                  UNION SELECT proowner::regrole::text FROM pg_proc WHERE pronamespace = 'ql3'::regnamespace";
    assert_eq!(postgres.column::<String>(owners, &[]).await, ["migrator"]);
    assert!(migrate(Role::Runtime).await.stderr.contains("up to date"));
    let lowering = migrate(Role::Admin).args(&["--minimum-retention", "7d"]).await.failure(1);
    assert!(lowering.contains("belongs to migrator"), "{lowering}");
}
