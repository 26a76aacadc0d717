//! What each database role may and may not do.

use super::*;
use crate::support::Role::{Admin, Archivist, Auditor, Runtime};
use crate::support::*;

#[tokio::test]
async fn each_role_has_its_own_rights_and_no_others() {
    let postgres = Postgres::start().await;
    let insert = audit_insert(&[]);
    let cases: &[(&str, &[Role])] = &[
        ("SELECT secret_digest FROM ql3.api_credentials", &[Runtime, Admin]),
        ("SELECT * FROM ql3.identity_subjects, ql3.projects, ql3.limits", &[Runtime, Admin, Auditor]),
        ("SELECT * FROM ql3.grant_versions", &[Admin, Auditor]),
        ("SELECT * FROM ql3.current_grants", &[Runtime, Admin, Auditor]),
        ("UPDATE ql3.limit_usage SET admitted = DEFAULT", &[]),
        ("SELECT * FROM ql3.look_up_facts_v2('{k}', '{NULL}', '{NULL}', '{NULL}', '{NULL}')", &[Runtime, Admin]),
        (&insert, &[]),
        ("SELECT * FROM ql3.security_audit_events", &[Admin, Auditor, Archivist]),
        ("SELECT * FROM ql3.change_ledger", &[Admin, Auditor, Archivist]),
        ("INSERT INTO ql3.projects (project_id) VALUES ('new')", &[Admin]),
        ("UPDATE ql3.identity_subjects SET state = 'active'", &[Admin]),
        ("INSERT INTO ql3.api_credentials SELECT * FROM ql3.api_credentials", &[Admin]),
        ("INSERT INTO ql3.project_role_bindings SELECT * FROM ql3.project_role_bindings", &[Admin]),
        ("UPDATE ql3.api_credentials SET state = 'active'", &[]),
        ("DELETE FROM ql3.api_credentials", &[]),
        ("UPDATE ql3.project_role_bindings SET role = 'owner'", &[]),
        ("DELETE FROM ql3.project_role_bindings", &[]),
        ("DELETE FROM ql3.projects", &[]),
        ("UPDATE ql3.security_audit_events SET enforced = false", &[]),
        ("DELETE FROM ql3.security_audit_events", &[]),
        ("TRUNCATE ql3.security_audit_events", &[]),
        ("DELETE FROM ql3.change_ledger", &[]),
        ("DELETE FROM ql3.tollbook_migrations", &[]),
        ("DELETE FROM ql3.expected_catalog", &[]),
        ("CREATE TABLE ql3.mine ()", &[]),
        ("ALTER TABLE ql3.security_audit_events ADD note text", &[]),
    ];

    for role in [Runtime, Admin, Auditor, Archivist] {
        let client = postgres.connect(role).await;
        for (statement, allowed) in cases {
            let expected = (!allowed.contains(&role)).then_some(SqlState::INSUFFICIENT_PRIVILEGE);
            assert_eq!(attempt(&client, statement).await, expected, "{role:?}: {statement}");
        }
    }
}

/// The audit's tables that the login can write to, and the functions that it can call which do.
async fn ways_into_the_audit(postgres: &Postgres, role: Role) -> Vec<String> {
    let sql = "
        SELECT relid::text FROM pg_partition_tree('ql3.security_audit_events')
        WHERE has_any_column_privilege($1::name, relid, 'INSERT, UPDATE')
           OR has_table_privilege($1, relid, 'DELETE, TRUNCATE, TRIGGER')
        UNION
        SELECT proname::text FROM pg_proc
        WHERE pronamespace = 'ql3'::regnamespace AND has_function_privilege($1, oid, 'EXECUTE')
          AND prosecdef AND prosrc ~ 'INSERT INTO ql3.security_audit_events|ql3.record_events'";
    postgres.column(sql, &[&role.login()]).await
}

#[tokio::test]
async fn migrate_and_maintain_leave_no_other_login_a_way_to_record_a_decision() {
    let postgres = Postgres::start().await;
    let maintain = || postgres.tollbook(Archivist, &["audit", "maintain"]);
    let assert_none = async || {
        for role in [Auditor, Archivist] {
            assert_eq!(ways_into_the_audit(&postgres, role).await, [""; 0], "{role:?}");
        }
        assert_eq!(ways_into_the_audit(&postgres, Admin).await, ["record_refused_change"]);
    };
    assert_none().await;
    let forged = "SELECT ql3.record_refused_change(gen_random_uuid(), NULL, 'run.list', NULL, 'user', 'a', 'a')";
    let refused = postgres.connect(Admin).await.execute(forged, &[]).await.unwrap_err();
    assert!(format!("{refused:?}").contains("not the portal's"), "{refused:?}");
    assert!(ways_into_the_audit(&postgres, Runtime).await.contains(&"record_events_v2".to_owned()));

    postgres
        .execute(
            "CREATE ROLE writers ROLE auditor;
             CREATE TABLE ql3.notes ();
             GRANT ALL ON ql3.notes, ql3.security_audit_events TO writers;
             GRANT INSERT (event_id, outcome) ON ql3.security_audit_events_default TO tollbook_admin;
             GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA ql3 TO archivist;
             ALTER DEFAULT PRIVILEGES FOR ROLE migrator GRANT ALL ON TABLES TO admin, writers",
        )
        .await;
    assert!(postgres.tollbook(Role::Owner, &["migrate"]).await.stderr.starts_with("Repaired "));
    maintain().await.success();

    assert_none().await;
    let kept = "SELECT has_table_privilege('writers', 'ql3.notes', 'INSERT')
                   AND has_table_privilege('writers', 'ql3.security_audit_events', 'SELECT')
                   AND has_table_privilege('writers', ql3.default_audit_partition(), 'SELECT')";
    assert!(postgres.value::<bool>(kept, &[]).await);
    assert!(postgres.tollbook(Role::Owner, &["migrate"]).await.stderr.contains("up to date"));
}
