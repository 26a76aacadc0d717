//! A gate remembers the facts that let a caller in, and never admits on those that have changed.

use futures_util::future::join_all;

use super::*;
use crate::support::*;

async fn lookups(stack: &Stack) -> f64 {
    stack.gate.metric("tollbook_batch_size_sum", &[r#"statement="lookup""#]).await
}

/// Leaves the gate remembering `bearer`, and shows that it does.
async fn make_known(stack: &Stack, path: &str, bearer: &str) {
    assert_eq!(stack.get(path, bearer).await.status, 200);
    let before = lookups(stack).await;
    assert_eq!(stack.get(path, bearer).await.status, 200);
    assert_eq!(lookups(stack).await, before, "a known caller needs no lookup");
}

#[tokio::test]
async fn a_change_made_by_hand_or_by_replication_holds_at_once() {
    let stack = Stack::start().await;
    stack.admin(&["subject", "add", "api_app:other"]).await;
    for (number, (change, expected)) in [
        ("UPDATE ql3.api_credentials SET state = 'revoked' WHERE credential_id = 'ID'", "key_revoked"),
        ("DELETE FROM ql3.api_credentials WHERE credential_id = 'ID'", "key_unknown"),
        ("UPDATE ql3.api_credentials SET subject_id = 'other' WHERE credential_id = 'ID'", "subject_unbound"),
        (
            "INSERT INTO ql3.api_credentials (
                 credential_id, version, state, subject_type, subject_id, secret_digest, pepper_fingerprint)
             SELECT credential_id, 2, state, subject_type, 'other', secret_digest, pepper_fingerprint
             FROM ql3.api_credentials WHERE credential_id = 'ID'",
            "subject_unbound",
        ),
        ("UPDATE ql3.identity_subjects SET state = 'disabled' WHERE subject_id = 'ID'", "subject_disabled"),
        ("UPDATE ql3.project_role_bindings SET state = 'revoked' WHERE subject_id = 'ID'", "subject_unbound"),
        ("DELETE FROM ql3.project_role_bindings WHERE subject_id = 'ID'", "subject_unbound"),
        (
            "INSERT INTO ql3.project_role_bindings VALUES ('default', 'api_app', 'ID', 2, 'revoked', 'viewer')",
            "subject_unbound",
        ),
        ("UPDATE ql3.project_role_bindings SET expires_at = now() WHERE subject_id = 'ID'", "grant_expired"),
        (
            "INSERT INTO ql3.limits (subject_type, subject_id, version, per_day) VALUES ('api_app', 'ID', 1, 0)",
            "limit_reached",
        ),
        ("TRUNCATE ql3.project_role_bindings", "subject_unbound"),
        ("TRUNCATE ql3.api_credentials", "key_unknown"),
        ("DELETE FROM ql3.projects", "project_not_found"),
    ]
    .into_iter()
    .enumerate()
    {
        let id = format!("app-{number}");
        let key = member(&stack, &format!("api_app:{id}"), &id, "viewer").await;
        make_known(&stack, RUNS, &key).await;
        let change = change.replace("ID", &id);
        stack.postgres.execute(&format!("SET LOCAL session_replication_role = replica; {change}")).await;
        let rows = stack.audit_count().await;

        let reply = stack.get(RUNS, &key).await;

        assert_eq!(stack.audit_row(reply.event_id()).await.reasons, [expected], "after {change}");
        assert_eq!(stack.audit_count().await, rows + 1, "the stale decision leaves no row");
    }
}

#[tokio::test]
async fn a_key_that_a_restore_takes_away_stops_working() {
    let stack = Stack::start().await;
    let cluster = &stack.postgres.cluster;
    let through_the_socket = |program: &str, args: &[&str]| {
        let mut command = cluster.command(program);
        let port = cluster.port.address().port().to_string();
        command.arg("-h").arg(cluster.home()).args(["-p", &port, "-U", "postgres", "-d", "tollbook"]);
        assert!(command.args(args).status().unwrap().success());
    };
    let older = member(&stack, "api_app:ci", "older", "viewer").await;
    through_the_socket("pg_dump", &["--format=custom", "--file=dump"]);
    let newer = stack.admin(&["key", "issue", "api_app:ci", "--id", "newer"]).await;
    make_known(&stack, RUNS, &newer).await;

    stack.postgres.execute("DROP SCHEMA ql3 CASCADE").await;
    through_the_socket("pg_restore", &["--exit-on-error", "dump"]);

    eventually("the gate has recovered", async || stack.get(RUNS, &older).await.status == 200).await;
    assert_eq!(recorded(&stack, &stack.get(RUNS, &newer).await).await, "authentication_rejected: key_unknown");
}

#[tokio::test]
async fn a_known_key_expires_by_the_clock_alone() {
    let stack = Stack::start().await;
    stack.grant("default", "api_app:ci", "viewer").await;
    let key = stack.admin(&["key", "issue", "api_app:ci", "--id", "ci"]).await;
    stack.postgres.execute("UPDATE ql3.api_credentials SET expires_at = now() + interval '5 seconds'").await;
    make_known(&stack, RUNS, &key).await;

    stack.postgres.execute("SELECT pg_sleep_until(expires_at) FROM ql3.api_credentials").await;

    assert_eq!(recorded(&stack, &stack.get(RUNS, &key).await).await, "authentication_rejected: key_expired");
}

#[tokio::test]
async fn a_known_caller_that_had_no_subject_row_can_be_disabled() {
    let stack = Stack::start().await;
    make_known(&stack, USAGE, STATIC_TOKEN).await;

    stack.admin(&["subject", "disable", "system:static-token"]).await;

    let reply = stack.get(USAGE, STATIC_TOKEN).await;
    assert_eq!(recorded(&stack, &reply).await, "authentication_rejected: subject_disabled");
}

#[tokio::test]
async fn being_known_lends_nothing_to_another_secret_project_or_permission() {
    let stack = Stack::start().await;
    stack.admin(&["project", "create", "other"]).await;
    let key = member(&stack, "api_app:ci", "ci", "viewer").await;
    let wrong_secret = format!("ql3c_ci_{}", "A".repeat(43));
    for (method, path, bearer, expected) in [
        ("GET", RUNS, &wrong_secret, "authentication_rejected: key_secret_mismatch"),
        ("GET", "/api/v3/projects/other/runs", &key, "denied: subject_unbound"),
        ("POST", START_RUN, &key, "denied: permission_missing"),
    ] {
        make_known(&stack, RUNS, &key).await;
        assert_eq!(recorded(&stack, &stack.send(method, path, bearer).await).await, expected);
    }
}

#[tokio::test]
async fn a_stale_decision_does_not_disturb_those_written_with_it() {
    let stack = Stack::start().await;
    let (kept, revoked) =
        (member(&stack, "api_app:a", "kept", "viewer").await, member(&stack, "api_app:b", "revoked", "viewer").await);
    make_known(&stack, RUNS, &kept).await;
    make_known(&stack, RUNS, &revoked).await;
    stack.admin(&["key", "revoke", "revoked"]).await;
    let rows = stack.audit_count().await;

    let replies = join_all([&kept, &revoked].repeat(20).into_iter().map(|key| stack.get(RUNS, key))).await;

    assert_eq!(replies.iter().map(|reply| reply.status).collect::<Vec<_>>(), [200, 401].repeat(20));
    assert_eq!(stack.audit_count().await, rows + 40);

    // Above, another's commit may have told the gate of the change first. A lone request's own commit must.
    let stale = stack.gate.metric("tollbook_stale_facts_total", &[]).await;
    stack.admin(&["key", "revoke", "kept"]).await;
    assert_eq!(stack.get(RUNS, &kept).await.status, 401);
    assert_eq!(stack.gate.metric("tollbook_stale_facts_total", &[]).await, stale + 1.0);
}

#[tokio::test]
async fn functions_that_another_login_puts_in_public_play_no_part() {
    let postgres = Postgres::start().await;
    // As in a database that was first made by PostgreSQL 14 or older.
    postgres.execute("GRANT CREATE ON SCHEMA public TO PUBLIC").await;
    let auditor = postgres.connect(Role::Auditor).await;
    // The first would hide every change, and the last would upset the check of the gate's rights.
    for (element, value) in [("bigint", "NULL::bigint"), ("integer", "e"), ("text", "nullif(e, 'SELECT')")] {
        let overload = format!(
            "CREATE FUNCTION public.unnest({element}[]) RETURNS SETOF {element} LANGUAGE sql
             AS $$SELECT {value} FROM pg_catalog.unnest($1) e$$"
        );
        auditor.batch_execute(&overload).await.unwrap();
    }
    let stack = Stack::builder().start_on(postgres).await;
    let key = member(&stack, "api_app:ci", "ci", "viewer").await;
    make_known(&stack, RUNS, &key).await;

    stack.admin(&["key", "revoke", "ci"]).await;

    assert_eq!(recorded(&stack, &stack.get(RUNS, &key).await).await, "authentication_rejected: key_revoked");
}

#[tokio::test]
async fn changes_to_others_cost_a_known_caller_nothing_and_none_is_missed_in_a_flood() {
    let stack = Stack::start().await;
    let key = member(&stack, "api_app:ci", "ci", "viewer").await;
    make_known(&stack, RUNS, &key).await;
    let before = lookups(&stack).await;
    stack.admin(&["subject", "add", "api_app:other"]).await;
    let many_keys = "INSERT INTO ql3.api_credentials SELECT 'k' || n, 1, 'active', 'api_app', 'other', repeat('a', 64), repeat('f', 16)
                     FROM generate_series(1, 200) n";
    stack.postgres.execute(many_keys).await;
    assert_eq!(stack.get(RUNS, &key).await.status, 200);
    assert_eq!(lookups(&stack).await, before);

    let add_other = "INSERT INTO ql3.identity_subjects VALUES ('api_app', gen_random_uuid())";
    let disable = "UPDATE ql3.identity_subjects SET state = 'disabled' WHERE subject_id = 'ci'";
    for flood in [
        // The log holds only the start of a large transaction, and only the last transactions.
        format!("FOR i IN 1..200 LOOP {add_other}; END LOOP; {disable};"),
        format!("{disable}; COMMIT; FOR i IN 1..1100 LOOP {add_other}; IF i % 50 = 0 THEN COMMIT; END IF; END LOOP;"),
    ] {
        make_known(&stack, RUNS, &key).await;
        stack.postgres.execute(&format!("DO $$ BEGIN {flood} END $$")).await;

        assert_eq!(recorded(&stack, &stack.get(RUNS, &key).await).await, "authentication_rejected: subject_disabled");
        stack.admin(&["subject", "enable", "api_app:ci"]).await;
    }
    assert_eq!(stack.postgres.value::<i64>("SELECT count(*) FROM ql3.fact_changes", &[]).await, 1_000);
}
