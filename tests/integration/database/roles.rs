//! What each database role may and may not do.

use super::*;
use crate::support::Role::{Admin, Archivist, Auditor, Runtime};
use crate::support::*;

#[tokio::test]
async fn each_role_has_its_own_rights_and_no_others() {
    let postgres = Postgres::start().await;
    let (insert, backdate) = (audit_insert(&[]), audit_insert(&[("occurred_at", "'2020-01-01'")]));
    let with_details = audit_insert(&[("details", r#"'{"change": {}}'"#)]);
    let cases: &[(&str, &[Role])] = &[
        ("SELECT secret_digest FROM ql3.api_credentials", &[Runtime, Admin]),
        ("SELECT * FROM ql3.identity_subjects, ql3.projects, ql3.limits", &[Runtime, Admin, Auditor]),
        ("SELECT * FROM ql3.grant_versions", &[Admin, Auditor]),
        ("UPDATE ql3.limit_usage SET admitted = DEFAULT", &[]),
        ("SELECT * FROM ql3.look_up_facts_v2('{k}', '{NULL}', '{NULL}', '{NULL}', '{NULL}')", &[Runtime, Admin]),
        (&insert, &[Runtime, Admin]),
        (&backdate, &[]),
        (&with_details, &[]),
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
