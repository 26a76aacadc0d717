//! `tollbook migrate`, by a user who is no superuser.

use futures_util::future::join_all;

use crate::support::*;

async fn migrate(postgres: &Postgres) -> Output {
    postgres.tollbook(Role::Owner, &["migrate"]).await
}

#[tokio::test]
async fn several_at_once_apply_each_migration_once() {
    let postgres = Postgres::unmigrated().await;
    assert!(!postgres.value::<bool>("SELECT rolsuper FROM pg_roles WHERE rolname = $1", &[&Role::Owner.login()]).await);

    let outputs = join_all((0..3).map(|_| migrate(&postgres))).await;

    assert!(outputs.iter().all(|output| output.code == 0), "{outputs:?}");
    assert_eq!(outputs.iter().filter(|output| output.stderr.contains("Applied migration 1")).count(), 1);
    assert_eq!(postgres.column::<String>("SELECT project_id FROM ql3.projects", &[]).await, ["default"]);
    assert_eq!(postgres.value::<i64>("SELECT count(*) FROM ql3.project_role_bindings", &[]).await, 0);
}

#[tokio::test]
async fn without_createrole_it_changes_nothing_until_the_roles_exist() {
    let postgres = Postgres::unmigrated().await;
    postgres.execute(&format!("ALTER ROLE {} NOCREATEROLE", Role::Owner.login())).await;

    assert!(migrate(&postgres).await.failure(1).contains("Give it CREATEROLE"));
    assert!(postgres.value::<bool>("SELECT to_regnamespace('ql3') IS NULL", &[]).await);

    let roles = ["runtime", "admin", "auditor", "archivist"].map(|role| format!("CREATE ROLE tollbook_{role};"));
    postgres.execute(&roles.concat()).await;
    postgres.migrate().await;
    Gate::start(&postgres.gate_variables()).await;
}

#[tokio::test]
async fn a_schema_that_it_did_not_make_or_that_was_edited_is_refused() {
    let postgres = Postgres::unmigrated().await;
    postgres.execute("CREATE SCHEMA ql3; CREATE TABLE ql3.schema_migrations ()").await;
    assert!(migrate(&postgres).await.failure(3).contains("did not create"));

    postgres.execute("DROP SCHEMA ql3 CASCADE").await;
    postgres.migrate().await;
    postgres.execute("ALTER TABLE ql3.api_credentials DROP CONSTRAINT no_key_for_system_or_worker").await;
    assert!(migrate(&postgres).await.failure(3).contains("no_key_for_system_or_worker on api_credentials is missing"));

    postgres.execute("UPDATE ql3.tollbook_migrations SET checksum = 'edited'").await;
    assert!(migrate(&postgres).await.failure(3).contains("another checksum"));
}

#[tokio::test]
async fn a_migration_demands_its_exact_predecessor() {
    let postgres = Postgres::start().await;
    let owner = postgres.connect(Role::Owner).await;
    let record = |version, predecessor| {
        format!("INSERT INTO ql3.tollbook_migrations VALUES ({version}, {predecessor}, 'next', 'sum')")
    };

    assert!(super::attempt(&owner, &record(5, 3)).await.is_some());
    assert!(super::attempt(&owner, &record(5, 4)).await.is_some());
    assert_eq!(super::attempt(&owner, &record(4, 3)).await, None);
}

#[tokio::test]
async fn every_command_checks_the_schema_first() {
    let postgres = Postgres::start().await;
    postgres.execute("UPDATE ql3.schema_capabilities SET version = 4, compatible_since = 4").await;

    super::assert_every_command_says(&postgres, "too new for this release").await;
    assert!(migrate(&postgres).await.failure(3).contains("too new for this release"));
}
