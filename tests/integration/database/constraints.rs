//! What the database refuses, whoever asks.

use super::*;
use crate::support::*;

#[tokio::test]
async fn an_audit_row_has_the_agreed_shape() {
    let postgres = Postgres::start().await;
    let client = postgres.connect(Role::Owner).await;
    let rejected = ("outcome", "'authentication_rejected'");
    let nobody = [("subject_type", "NULL"), ("subject_id", "NULL"), ("authentication_id", "NULL")];

    assert_eq!(attempt(&client, &audit_insert(&[])).await, None);
    assert_eq!(attempt(&client, &audit_insert(&[&nobody[..], &[rejected]].concat())).await, None);
    let bad_rows: &[&[(&str, &str)]] = &[
        &[rejected],
        &[("outcome", "'authentication_unavailable'")],
        &[rejected, nobody[0], nobody[1]],
        &nobody,
        &[nobody[2]],
        &[("outcome", "'maybe'")],
        &[("subject_type", "'robot'")],
        &[("subject_id", "E'two\\nlines'")],
        &[("subject_id", "repeat('é', 161)")],
        &[("request_id", "'free text'")],
        &[("request_id", "repeat('x', 129)")],
        &[("operation_id", "'/a/path?q=1'")],
        &[("reasons", "'{}'")],
        &[("reasons", "'{NULL}'")],
        &[("reasons", "'{because_i_said_so}'")],
        &[("reasons", "array_fill('role_grant'::text, '{9}')")],
    ];
    for changes in bad_rows {
        assert_eq!(attempt(&client, &audit_insert(changes)).await, Some(SqlState::CHECK_VIOLATION), "{changes:?}");
    }
}

#[tokio::test]
async fn keys_subjects_projects_and_bindings_have_the_agreed_shape() {
    let postgres = Postgres::start().await;
    postgres
        .execute("INSERT INTO ql3.identity_subjects VALUES ('api_app', 'ci'), ('system', 'ci'), ('worker', 'ci')")
        .await;
    let client = postgres.connect(Role::Admin).await;
    let key = "INSERT INTO ql3.api_credentials VALUES ('ci-key', 1, 'active', 'api_app', 'ci', repeat('a', 64), repeat('f', 16), now(), NULL)";
    let subject = "INSERT INTO ql3.identity_subjects VALUES ('user', 'ada', 'active')";
    let project = "INSERT INTO ql3.projects VALUES ('alpha', 'active')";
    let binding = "INSERT INTO ql3.project_role_bindings VALUES ('default', 'api_app', 'ci', 1, 'active', 'viewer')";

    for (statement, good, bad) in [
        (key, "'api_app'", "'system'"),
        (key, "'api_app'", "'worker'"),
        (key, "'ci-key'", "'-ci'"),
        (key, "'active'", "'paused'"),
        (key, "repeat('a', 64)", "repeat('A', 64)"),
        (key, "repeat('f', 16)", "'the pepper'"),
        (key, "NULL", "now() - interval '1 day'"),
        (subject, "'user'", "'robot'"),
        (subject, "'ada'", "''"),
        (subject, "'ada'", "E'a\\tb'"),
        (project, "'alpha'", "'al/pha'"),
        (project, "'active'", "'gone'"),
        (binding, "'viewer'", "'emperor'"),
        (binding, ", 1,", ", 0,"),
    ] {
        assert_eq!(attempt(&client, statement).await, None, "{statement}");
        assert_eq!(attempt(&client, &statement.replace(good, bad)).await, Some(SqlState::CHECK_VIOLATION), "{bad}");
    }
}
