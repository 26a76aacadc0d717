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
async fn the_last_use_is_exact_however_busy_the_key_was() {
    let postgres = Postgres::start().await;
    let last = "2024-03-01T12:34:56.789012Z".parse::<Timestamp>().unwrap();
    for (id, uses, gap) in
        [("rare", 3, "9 days"), ("even", 100, "1 hour"), ("busy", 3000, "1 minute"), ("burst", 3000, "1 ms")]
    {
        given(&postgres, &[&format!("key issue api_app:ci --id {id}")]).await;
        let history = format!(
            "UPDATE ql3.api_credentials SET created_at = '2024-01-01';
             INSERT INTO ql3.security_audit_events (event_id, occurred_at, request_id, operation_id,
                 subject_type, subject_id, authentication_id, outcome, reasons)
             SELECT gen_random_uuid(), timestamptz '{last}' - ({uses} - n) * interval '{gap}', 'r', 'run.list',
                 'api_app', 'ci', 'api_credential:{id}:1', 'allowed', ARRAY['role_grant']
             FROM generate_series(1, {uses}) n"
        );
        postgres.execute(&history).await;

        assert_eq!(time(&json_of(&postgres, &format!("key show {id}")).await["last_used_at"]), last, "{id}");
    }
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
