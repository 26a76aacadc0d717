//! An installation of the previous release that meets every default which this one makes stricter.

use serde_json::Value;

use super::samples::{Sample, migrate};
use crate::support::*;

const ROUTES: &str = "version: 1
service: orders
permissions: {read: {role: viewer}, export: {role: operator}}
defaults: {method: GET, project: default, backend: {headers: {x-webauth-user: subject_id}}}
routes:
  - {operation: order.get, path: '/orders/{id}', permission: read}
  - {operation: order.export, path: /orders/export, permission: export}";

const GROUP_LISTS: [&str; 3] =
    ["TOLLBOOK_OIDC_ALLOWED_GROUPS", "TOLLBOOK_OIDC_WRITE_GROUPS", "TOLLBOOK_PORTAL_ADMIN_GROUPS"];

/// After the sample's file was applied: a revocation and a lower limit, each alone, as by hand. Then one
/// request that made two changes, as only an apply does.
const HISTORY: &str = "
INSERT INTO ql3.group_role_bindings VALUES ('search', 'sso:search', 2, 'revoked', 'operator');
INSERT INTO ql3.limits VALUES ('api_app', 'crawler', 2, 1);
INSERT INTO ql3.identity_subjects (subject_type, subject_id) VALUES ('mcp_client', 'editor');
INSERT INTO ql3.project_role_bindings (project_id, subject_type, subject_id, version, state, role)
VALUES ('search', 'user', 'sso:carol', 2, 'revoked', 'viewer'), ('search', 'mcp_client', 'editor', 1, 'active', 'admin');
INSERT INTO ql3.change_ledger (event_id, actor, authentication_id, project_id, after, request_id, action, subject, group_id, version)
SELECT gen_random_uuid(), 'system:db:admin', 'admin:cli', 'search', '{}', * FROM (VALUES
    ('by-hand', 'role.revoke', NULL, 'sso:search', 2),
    ('applied', 'role.revoke', 'user:sso:carol', NULL, 2),
    ('applied', 'role.grant', 'mcp_client:editor', NULL, 1)) entries;
TRUNCATE ql3.audit_retirements";

#[tokio::test]
async fn all_of_it_is_named_before_the_migration_and_its_revocations_are_kept() {
    let (postgres, files) = (Sample(2).restore().await, scratch());
    postgres.execute(HISTORY).await;
    let variables = postgres.gate_variables().with("TOLLBOOK_ROUTES", files.write("routes.yaml", ROUTES));
    let variables = variables.with("TOLLBOOK_PORTAL_LISTEN", "127.0.0.1:9194");
    let variables = GROUP_LISTS.iter().fold(variables, |all, list| all.with(list, "CN=Team A,DC=example,DC=com"));

    let report = tollbook(&["doctor", "--json"]).variables(&variables).await;
    let findings: Value = serde_json::from_str(&report.stdout).unwrap();
    let lists = GROUP_LISTS.map(|list| ("settings", list, "JSON array"));
    for (check, found, mend) in lists.into_iter().chain([
        ("capabilities", "version 3", "tollbook migrate"),
        ("names", "agent:bot", "`subject`"),
        ("services", "orders", "add a file"),
        ("portal", "mcp_client:editor in search", "api_app"),
        ("access files", "group:sso:search in search", "--restore"),
        ("retention", "The migration makes that never", "--minimum-retention"),
        ("letter case", "order.export", "letter_case"),
    ]) {
        let says = |it: &Value| it["found"].to_string().contains(found) && it["fix"].to_string().contains(mend);
        let mut all = findings["findings"].as_array().unwrap().iter();
        assert!(all.any(|it| it["check"] == check && says(it)), "{check} {found}: {findings:#}");
    }
    let checked = tollbook(&["routes", "check"]).variables(&variables).await.failure(3);
    for named in GROUP_LISTS.into_iter().chain(["`subject_id`", "any `service` but orders", "letter_case"]) {
        assert!(checked.contains(named), "{named}: {checked}");
    }
    assert_eq!(postgres.value::<i64>("SELECT count(*) FROM ql3.tollbook_migrations", &[]).await, 2);

    migrate(&postgres).await;
    let applied = postgres.tollbook(Role::Admin, &["access", "apply", "-"]).stdin(Sample(2).text("access.yaml")).await;
    for held in ["group:sso:search in search: stays revoked", "api_app:crawler: stays 1/s", "Held back: 2 lines"] {
        assert!(applied.failure(3).contains(held), "{applied:?}");
    }
    assert!(applied.stdout.contains("+ user:sso:carol in search"), "{applied:?}");
}
