//! `serve` admits nothing protected until the database can keep its promises.

use futures_util::future::join_all;

use crate::support::*;

async fn status(gate: &Gate, path: &str) -> i32 {
    let bearer = format!("Bearer {STATIC_TOKEN}");
    http_status(&gate.check(check_request("GET", path, &[("authorization", &bearer)])).await)
}

async fn assert_not_ready(gate: &Gate, logged: &str) {
    eventually("the gate is not ready", async || !gate.is_ready().await).await;
    gate.log_line(logged).await;
    assert_eq!((status(gate, "/v1alpha1/usage").await, status(gate, "/ui/").await), (503, 200), "{logged}");
}

async fn assert_recovers(gate: &Gate) {
    gate.wait_until_ready().await;
    eventually("a request is admitted", async || status(gate, "/v1alpha1/usage").await == 200).await;
}

#[tokio::test]
async fn each_fault_is_named_and_mending_it_needs_no_restart() {
    let postgres = Postgres::start().await;
    for (harm, mend, logged) in [
        (
            "GRANT SELECT ON ql3.security_audit_events TO tollbook_runtime",
            "REVOKE SELECT ON ql3.security_audit_events FROM tollbook_runtime",
            "too many rights (SELECT ql3.security_audit_events)",
        ),
        (
            "GRANT UPDATE (state) ON ql3.projects TO PUBLIC",
            "REVOKE UPDATE (state) ON ql3.projects FROM PUBLIC",
            "UPDATE ql3.projects.state",
        ),
        (
            "ALTER ROLE gate NOINHERIT; GRANT tollbook_auditor TO gate",
            "ALTER ROLE gate INHERIT; REVOKE tollbook_auditor FROM gate",
            "rights",
        ),
        ("ALTER ROLE gate SUPERUSER", "ALTER ROLE gate NOSUPERUSER", "too many rights"),
        (
            "REVOKE SELECT ON ql3.projects FROM tollbook_runtime",
            "GRANT SELECT ON ql3.projects TO tollbook_runtime",
            "lacks rights (SELECT ql3.projects)",
        ),
        ("REVOKE tollbook_runtime FROM gate", "GRANT tollbook_runtime TO gate", "IN ROLE tollbook_runtime"),
        ("ALTER ROLE gate SET synchronous_commit = off", "ALTER ROLE gate RESET ALL", "synchronous_commit is off"),
        (
            "UPDATE ql3.tollbook_migrations SET checksum = reverse(checksum)",
            "UPDATE ql3.tollbook_migrations SET checksum = reverse(checksum)",
            "another checksum",
        ),
        (
            "UPDATE ql3.schema_capabilities SET version = 2",
            "UPDATE ql3.schema_capabilities SET version = 3",
            "version 3 is missing",
        ),
        (
            "UPDATE ql3.schema_capabilities SET version = 4, compatible_since = 4",
            "UPDATE ql3.schema_capabilities SET compatible_since = 2",
            "too new",
        ),
        (
            "ALTER TABLE ql3.projects ALTER state DROP NOT NULL",
            "ALTER TABLE ql3.projects ALTER state SET NOT NULL",
            "column projects.state was changed",
        ),
        (
            "ALTER TABLE ql3.identity_subjects ENABLE ROW LEVEL SECURITY",
            "ALTER TABLE ql3.identity_subjects DISABLE ROW LEVEL SECURITY",
            "row-secured table identity_subjects",
        ),
        (
            "CREATE TRIGGER hush BEFORE UPDATE ON ql3.security_audit_events FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
            "DROP TRIGGER hush ON ql3.security_audit_events",
            "trigger hush on ql3.security_audit_events was added",
        ),
        (
            "CREATE OR REPLACE TRIGGER log_change AFTER DELETE ON ql3.api_credentials FOR EACH ROW EXECUTE FUNCTION ql3.log_fact_change();
             ALTER TABLE ql3.api_credentials ENABLE ALWAYS TRIGGER log_change",
            "CREATE OR REPLACE TRIGGER log_change AFTER INSERT OR UPDATE OR DELETE ON ql3.api_credentials FOR EACH ROW EXECUTE FUNCTION ql3.log_fact_change();
             ALTER TABLE ql3.api_credentials ENABLE ALWAYS TRIGGER log_change",
            "trigger log_change on ql3.api_credentials was changed",
        ),
        (
            "ALTER TABLE ql3.project_role_bindings DISABLE TRIGGER require_entry",
            "ALTER TABLE ql3.project_role_bindings ENABLE TRIGGER require_entry",
            "trigger require_entry on ql3.project_role_bindings was changed",
        ),
    ] {
        postgres.execute(harm).await;
        let gate = Gate::start_unready(&postgres.gate_variables()).await;
        assert_not_ready(&gate, logged).await;
        postgres.execute(mend).await;
        assert_recovers(&gate).await;
    }
}

#[tokio::test]
async fn a_gate_that_starts_before_the_migration_waits_for_it() {
    let postgres = Postgres::unmigrated().await;
    postgres.execute(&format!("CREATE ROLE early LOGIN PASSWORD '{}'", postgres.cluster.password)).await;
    let gate =
        Gate::start_unready(&postgres.gate_variables().with("TOLLBOOK_DATABASE_URL", postgres.cluster.url("early")))
            .await;
    assert_not_ready(&gate, "run `tollbook migrate`").await;

    postgres.migrate().await;
    postgres.execute("GRANT tollbook_runtime TO early").await;

    assert_recovers(&gate).await;
}

#[tokio::test]
async fn a_running_gate_notices_drift_and_lost_durability() {
    let postgres = Postgres::start().await;
    let gate = Gate::start(&postgres.gate_variables()).await;
    assert_eq!(status(&gate, "/v1alpha1/usage").await, 200);

    postgres.set("fsync", "off").await;
    assert_eq!(status(&gate, "/v1alpha1/usage").await, 503);
    assert_not_ready(&gate, "fsync is off").await;
    postgres.set("fsync", "on").await;
    assert_recovers(&gate).await;

    postgres.execute("ALTER DOMAIN ql3.reason_codes DROP CONSTRAINT are_reason_codes").await;
    assert_not_ready(&gate, "are_reason_codes on ql3.reason_codes is missing").await;
}

#[tokio::test]
async fn a_newer_compatible_schema_keeps_an_older_gate_ready() {
    let postgres = Postgres::start().await;
    let running = Gate::start(&postgres.gate_variables()).await;

    // What a later release's migration would do.
    postgres
        .execute(concat!(
            "ALTER TABLE ql3.projects ADD description text;
             CREATE TABLE ql3.quotas ();
             GRANT SELECT ON ql3.quotas TO tollbook_runtime;
             SELECT ql3.declare_rights('{runtime}', 'SELECT', '{quotas}');
             UPDATE ql3.schema_capabilities SET version = 4 WHERE name = 'project_policy';
             INSERT INTO ql3.tollbook_migrations VALUES (4, 3, 'quotas', 'a later checksum');",
            include_str!("../../../src/store/schema/sql/record_catalog.sql"),
        ))
        .await;

    let restarted = Gate::start(&postgres.gate_variables()).await;
    assert_eq!(join_all([&running, &restarted].map(|gate| status(gate, "/v1alpha1/usage"))).await, [200, 200]);
    assert!(postgres.tollbook(Role::Owner, &["migrate"]).await.stderr.contains("up to date"));
}

#[tokio::test]
async fn a_dump_and_restore_is_not_drift() {
    let postgres = Postgres::start().await;
    let through_the_socket = |program: &str, args: &[&str]| {
        let mut command = postgres.cluster.command(program);
        let port = postgres.cluster.port.address().port().to_string();
        command.arg("-h").arg(postgres.cluster.home()).args(["-p", &port, "-U", "postgres", "-d", "tollbook"]);
        assert!(command.args(args).status().unwrap().success());
    };

    through_the_socket("pg_dump", &["--format=custom", "--file=dump"]);
    postgres.execute("DROP SCHEMA ql3 CASCADE").await;
    through_the_socket("pg_restore", &["--exit-on-error", "dump"]);

    assert_eq!(status(&Gate::start(&postgres.gate_variables()).await, "/v1alpha1/usage").await, 200);
}

/// A warning is the only sign of such a commit, and this setting would keep it from the client.
#[tokio::test]
async fn a_cancelled_commit_is_not_confirmed_even_where_warnings_are_turned_off() {
    let postgres = Postgres::start().await;
    postgres.set("client_min_messages", "error").await;
    let gate = Gate::start(&postgres.gate_variables()).await;
    assert_eq!(status(&gate, "/v1alpha1/usage").await, 200);
    postgres.set("synchronous_standby_names", "absent").await;
    let cancel = "SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    let cancel =
        async || eventually("a commit is cancelled", async || postgres.value::<i64>(cancel, &[]).await > 0).await;

    let (answer, ()) = tokio::join!(status(&gate, "/v1alpha1/usage"), cancel());
    assert_eq!(answer, 503);
    gate.log_line("cancelled before the synchronous standby had it").await;
    gate.kill().await;

    let change = tokio::spawn(postgres.tollbook(Role::Admin, &["project", "create", "lost"]).into_future());
    eventually("the change has ended", async || {
        postgres.execute("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'").await;
        change.is_finished()
    })
    .await;
    assert!(change.await.unwrap().failure(1).contains("not confirmed"));
}
