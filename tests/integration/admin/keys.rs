//! A key's life: its expiry, its last use, and its end.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::*;
use crate::support::*;

fn lifetime(key: &Value) -> SignedDuration {
    time(&key["expires_at"]).duration_since(time(&key["not_before"]))
}

#[tokio::test]
async fn keys_expire_as_asked_and_are_found_before_they_do() {
    let postgres = Postgres::start().await;
    let issue = async |options: &str| json_of(&postgres, &format!("key issue api_app:ci --id {options}")).await;

    assert_eq!(lifetime(&issue("usual").await), SignedDuration::from_hours(90 * 24));
    assert_eq!(lifetime(&issue("soon --expires 36h").await), SignedDuration::from_hours(36));
    assert_eq!(issue("dated --expires 2999-01-31").await["expires_at"], "2999-01-31T00:00:00Z");
    assert_eq!(issue("lasting --expires never").await["expires_at"], Value::Null);
    assert_eq!(lifetime(&json_of(&postgres, "key rotate soon").await), SignedDuration::from_hours(36));
    assert_eq!(json_of(&postgres, "key rotate lasting").await["expires_at"], Value::Null);
    issue("revoked --expires 1h").await;
    given(&postgres, &["key revoke revoked"]).await;
    issue("expired --expires 1ms").await;

    for (options, expected) in [
        ("1d", &[][..]),
        ("2w", &["soon"]),
        ("2w --all", &["expired", "revoked", "soon"]),
        ("3000-01-01", &["dated", "soon", "usual"]),
    ] {
        let found = json_of(&postgres, &format!("key list --expiring {options}")).await;
        assert_eq!(column(&found, "credential_id"), expected, "{options}");
    }
}

#[tokio::test]
async fn the_last_use_is_the_last_request_that_the_key_authenticated() {
    let stack = Stack::start().await;
    let last_use = async |id: &str| json_of(&stack.postgres, &format!("key show {id}")).await["last_used_at"].clone();
    let used = async |key: &str| json!(stack.audit_row(stack.get(RUNS, key).await.event_id()).await.occurred_at);
    let key = stack.issue_key_with_id("api_app:ci", "ci").await;
    let look_alike = stack.issue_key_with_id("api_app:ci", "ci:1").await;

    used(&look_alike).await;
    assert_eq!(last_use("ci").await, Value::Null);

    // A request that was denied counts, and one with a wrong secret does not.
    used(&key).await;
    let before_rotation = used(&key).await;
    let rotated = stack.admin(&["key", "rotate", "ci"]).await;
    used(&key).await;
    assert_eq!(last_use("ci").await, before_rotation);

    let after_rotation = used(&rotated).await;
    stack.admin(&["key", "revoke", "ci"]).await;
    used(&rotated).await;
    assert_eq!(last_use("ci").await, after_rotation);
    assert!(stack.admin(&["key", "show", "ci"]).await.contains(&format!("Last used:   {:.0}", time(&after_rotation))));
}

#[tokio::test]
async fn the_last_use_is_exact_with_no_portal_and_outlives_its_row() {
    let (postgres, archive) = (Postgres::start().await, scratch());
    given(&postgres, &["key issue api_app:ci --id ci"]).await;
    let use_at = async |time: &str| -> Timestamp {
        let sql = format!(
            "INSERT INTO ql3.security_audit_events (event_id, occurred_at, request_id, operation_id,
                 subject_type, subject_id, authentication_id, outcome, reasons)
             VALUES (gen_random_uuid(), {time}, 'r', 'run.list', 'api_app', 'ci', 'api_credential:ci:1', 'allowed', '{{role_grant}}')
             RETURNING occurred_at"
        );
        postgres.value(&sql, &[]).await
    };
    let shown = async || time(&json_of(&postgres, "key show ci").await["last_used_at"]);
    let long_ago = use_at("'2024-03-01T12:34:56.789012Z'").await;
    assert_eq!(shown().await, long_ago);

    postgres.tollbook(Role::Owner, &["migrate", "--minimum-retention", "30d"]).await.success();
    let retire = ["audit", "maintain", "--retain", "30d", "--archive-dir", &archive.file("")];
    assert!(postgres.tollbook(Role::Archivist, &retire).await.stderr.contains("dropped 1 row"));
    assert_eq!(shown().await, long_ago);

    let lately = use_at("DEFAULT").await;
    assert_eq!(shown().await, lately);
    postgres.tollbook(Role::Archivist, &["audit", "seal"]).await.success();
    assert_eq!(postgres.value::<Timestamp>("SELECT last_used_at FROM ql3.key_uses", &[]).await, lately);
}

#[tokio::test]
async fn revoke_all_ends_every_key_of_one_subject_for_good() {
    let stack = Stack::start().await;
    let postgres = &stack.postgres;
    given(postgres, &["role grant default api_app:ci viewer", "role grant default agent:ci viewer"]).await;
    let keys = [stack.issue_key_with_id("api_app:ci", "a").await, stack.issue_key_with_id("api_app:ci", "b").await];
    let others_key = stack.issue_key("agent:ci").await;
    given(postgres, &["key issue api_app:ci --id expired --expires 1ms"]).await;
    for key in &keys {
        assert_eq!(stack.get(RUNS, key).await.status, 200);
    }

    assert_eq!(json_of(postgres, "key revoke-all api_app:ci").await["revoked"], json!(["a", "b", "expired"]));

    for key in &keys {
        stack.get(RUNS, key).await.assert_refused(401, "authentication_required");
    }
    assert_eq!(stack.get(RUNS, &others_key).await.status, 200);
    assert_eq!(column(&json_of(postgres, "history --key b").await, "action"), ["key.revoke", "key.issue"]);
    assert_eq!(json_of(postgres, "key revoke-all api_app:ci").await["effect"], "unchanged");
    assert!(admin(postgres, "key rotate expired").await.failure(3).contains("that is final"));
    assert!(admin(postgres, "key issue api_app:ci --id a").await.failure(3).contains("never used twice"));
}

#[tokio::test]
async fn a_long_revoke_all_lets_other_changes_in_and_a_repeat_finishes_it() {
    let postgres = Postgres::start().await;
    given(&postgres, &["subject add api_app:fleet", "key issue api_app:ci --id urgent"]).await;
    let keys = "INSERT INTO ql3.api_credentials (
                    credential_id, version, state, subject_type, subject_id, secret_digest, pepper_fingerprint)
                SELECT 'k' || n, 1, 'active', 'api_app', 'fleet', repeat('0', 64), repeat('0', 16)
                FROM generate_series(10001, 12100) n;
                CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no room'; END$$;
                CREATE TRIGGER fail AFTER INSERT ON ql3.api_credentials
                    FOR EACH ROW WHEN (NEW.credential_id = 'k12100') EXECUTE FUNCTION fail()";
    postgres.execute(keys).await;
    let revoke_all = "key revoke-all api_app:fleet --idempotency-key leak";

    // Both queue behind a lock, so that the urgent one is waiting when the long one begins.
    let holder = postgres.connect(Role::Admin).await;
    holder.batch_execute("BEGIN; LOCK TABLE ql3.change_lock IN EXCLUSIVE MODE").await.unwrap();
    let mut commands = Vec::new();
    for (waiting, line) in [(1, revoke_all), (2, "key revoke urgent")] {
        commands.push(tokio::spawn(admin(&postgres, line).into_future()));
        let sql = "SELECT count(*) FROM pg_locks WHERE NOT granted";
        eventually("it is waiting", async || postgres.value::<i64>(sql, &[]).await == waiting).await;
    }
    holder.batch_execute("COMMIT").await.unwrap();
    commands.pop().unwrap().await.unwrap().success();
    assert!(commands.pop().unwrap().await.unwrap().failure(1).contains("2000 keys of api_app:fleet are revoked"));
    assert_eq!(column(&json_of(&postgres, "history --limit 2").await, "credential_id"), ["urgent", "k12000"]);

    postgres.execute("DROP TRIGGER fail ON ql3.api_credentials").await;
    let finished = json_of(&postgres, revoke_all).await;
    assert_eq!((&finished["effect"], finished["revoked"].as_array().unwrap().len()), (&json!("changed"), 2100));
    given(&postgres, &["key issue api_app:fleet --id later"]).await;
    assert_eq!(json_of(&postgres, revoke_all).await["effect"], "replayed");
    assert_eq!(column(&json_of(&postgres, "key list").await, "credential_id"), ["later"]);
}
