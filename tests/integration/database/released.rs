//! Migrating a database that an earlier release made. `scripts/test-upgrade` runs the previous one's binary too.

use std::fs;

use super::samples::{Sample, migrate, status};
use super::*;
use crate::support::*;

/// Migration 1 and its rights, with a login in each role.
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

#[tokio::test]
async fn migrate_repairs_the_rights_that_a_restore_left_out() {
    let postgres = Sample(2).restore().await;
    migrate(&postgres).await;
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
    let key = Sample(2).text("key.txt");
    eventually("the key is admitted", async || status(&gate, "/api/v3/projects/default/runs", &key).await == 200).await;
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

#[tokio::test]
async fn seven_days_of_retention_stay_only_where_it_has_run_or_was_chosen() {
    let never_ran = "TRUNCATE ql3.audit_retirements;";
    let chosen = format!("{never_ran} UPDATE ql3.audit_policy SET is_chosen = true");
    let exposed = "over 7 days old, with no archive";
    for (state, before, after) in [
        ("", exposed, exposed),
        (never_ran, "`audit maintain --retain` is then refused", "for ever"),
        (&chosen, "at least 7 days", "at least 7 days"),
    ] {
        let postgres = Sample(2).restore().await;
        postgres.execute(state).await;
        let doctor = async || tollbook(&["doctor", "--json"]).variables(&postgres.gate_variables()).await.stdout;

        let said = doctor().await;
        assert!(said.contains(before) && said.contains("makes that never") == (state == never_ran), "{said}");
        migrate(&postgres).await;
        let said = doctor().await;
        assert!(said.contains(after) && !said.contains("makes that never"), "{said}");
    }
}

#[tokio::test]
async fn an_operators_own_roles_keep_the_seals_and_their_own_view_is_named() {
    let postgres = Sample(2).restore().await;
    postgres
        .execute(
            "CREATE ROLE backup; GRANT SELECT ON ql3.audit_seals TO backup;
             CREATE VIEW public.my_seals AS TABLE ql3.audit_seals",
        )
        .await;

    let refusal = postgres.tollbook(Role::Owner, &["migrate"]).await.failure(1);
    assert!(refusal.contains("my_seals depends on") && refusal.contains("create it again"), "{refusal}");
    postgres.execute("DROP VIEW public.my_seals").await;
    migrate(&postgres).await;

    assert!(postgres.value::<bool>("SELECT has_table_privilege('backup', 'ql3.audit_seals', 'SELECT')", &[]).await);
    for role in [Role::Runtime, Role::Admin] {
        let refusal = attempt(&postgres.connect(role).await, &audit_insert(&[])).await;
        assert_eq!(refusal, Some(SqlState::INSUFFICIENT_PRIVILEGE));
    }
}
