//! Whatever an administrator's login changes is recorded, or refused.

use serde_json::{Value, json};

use crate::support::*;

const OWNER_BINDING: &str =
    "INSERT INTO ql3.project_role_bindings VALUES ('default', 'api_app', 'ci', 1, 'active', 'owner')";

async fn admin(postgres: &Postgres, line: &str) -> String {
    postgres.tollbook(Role::Admin, &line.split(' ').collect::<Vec<_>>()).await.success()
}

/// Commits statements under the administrator's login, and returns the error's message if there is one.
async fn by_hand(postgres: &Postgres, statements: &str) -> Option<String> {
    let result = postgres.connect(Role::Admin).await.batch_execute(statements).await;
    result.err().map(|error| error.as_db_error().unwrap().message().to_owned())
}

fn binding_entry(action: &str, after: Value) -> String {
    format!(
        "INSERT INTO ql3.change_ledger (event_id, actor, authentication_id, action, project_id, subject, version, after)
         VALUES (gen_random_uuid(), 'user:somebody', 'sql', '{action}', 'default', 'api_app:ci', 1, '{after}')"
    )
}

async fn last_change(postgres: &Postgres) -> Value {
    postgres
        .value("SELECT details -> 'change' FROM ql3.security_audit_events ORDER BY occurred_at DESC LIMIT 1", &[])
        .await
}

#[tokio::test]
async fn a_change_by_hand_is_refused_unless_the_ledger_describes_it() {
    let postgres = Postgres::start().await;
    admin(&postgres, "key issue api_app:ci --id ci").await;
    let entry = binding_entry("role.grant", json!({"role": "owner", "state": "active"}));
    // An entry from an earlier transaction would put the wrong time on the change.
    assert_eq!(by_hand(&postgres, &entry).await, None);

    for statements in [
        OWNER_BINDING,
        &format!("{OWNER_BINDING}; {}", binding_entry("role.grant", json!({"role": "viewer", "state": "active"}))),
        &format!("{OWNER_BINDING}; {}", binding_entry("role.grant", json!({"state": "active"}))),
        &format!("{OWNER_BINDING}; {}", entry.replace("\"state\"", "\"expires_at\":\"2030-01-01\",\"state\"")),
        "INSERT INTO ql3.group_role_bindings VALUES ('default', 'sso:staff', 1, 'active', 'owner')",
        "INSERT INTO ql3.limits VALUES ('api_app', 'ci', 1, 5)",
        "INSERT INTO ql3.api_credentials VALUES ('mine', 1, 'active', 'api_app', 'ci', repeat('a', 64), repeat('f', 16))",
        "INSERT INTO ql3.identity_subjects VALUES ('user', 'ada')",
        "INSERT INTO ql3.projects VALUES ('alpha')",
        "UPDATE ql3.identity_subjects SET state = 'disabled'",
        "UPDATE ql3.projects SET state = 'archived', version = 2",
    ] {
        let refusal = by_hand(&postgres, statements).await.unwrap_or_default();
        assert!(refusal.contains("has no entry in the ledger"), "{statements}: {refusal}");
    }
    let disguised = format!("{OWNER_BINDING}; {}", entry.replace("role.grant", "role.revoke"));
    assert!(by_hand(&postgres, &disguised).await.unwrap().contains("action_fits_state"));

    assert_eq!(by_hand(&postgres, &format!("{OWNER_BINDING}; {entry}")).await, None);
    let change = last_change(&postgres).await;
    assert_eq!((&change["database_login"], &change["after"]["role"]), (&json!("admin"), &json!("owner")));
}

#[tokio::test]
async fn an_entry_cannot_put_a_key_in_a_project_that_does_not_confine_it() {
    let postgres = Postgres::start().await;
    admin(&postgres, "key issue api_app:ci --id ci").await;
    let issue = |project: &str| {
        format!(
            "INSERT INTO ql3.api_credentials VALUES ('mine', 1, 'active', 'api_app', 'ci', repeat('a', 64), repeat('f', 16));
             INSERT INTO ql3.change_ledger (event_id, actor, authentication_id, action, project_id, subject, credential_id, version, after)
             SELECT gen_random_uuid(), 'user:somebody', 'sql', 'key.issue', {project}, 'api_app:ci', 'mine', 1,
                    jsonb_build_object('state', state, 'not_before', not_before, 'pepper_fingerprint', pepper_fingerprint)
             FROM ql3.api_credentials WHERE credential_id = 'mine'"
        )
    };

    assert!(by_hand(&postgres, &issue("'default'")).await.unwrap().contains("has no entry in the ledger"));
    assert_eq!(by_hand(&postgres, &issue("NULL")).await, None);
}

#[tokio::test]
async fn a_revocation_is_final() {
    let postgres = Postgres::start().await;
    admin(&postgres, "key issue api_app:ci --id ci").await;
    admin(&postgres, "key revoke ci").await;

    let revive = "INSERT INTO ql3.api_credentials
                  SELECT credential_id, 9, state, subject_type, subject_id, secret_digest, pepper_fingerprint
                  FROM ql3.api_credentials WHERE version = 1";
    assert_eq!(by_hand(&postgres, revive).await.unwrap(), "key ci is revoked, and that is final");
}

#[tokio::test]
async fn the_audit_row_holds_the_whole_entry() {
    let postgres = Postgres::start().await;
    postgres.execute("ALTER ROLE admin SET timezone = 'Asia/Tokyo'").await;
    admin(&postgres, "role grant default api_app:ci viewer").await;

    for line in ["role grant default api_app:ci owner", "key issue api_app:ci --id ci --expires 2090-01-01"] {
        admin(&postgres, line).await;
        let history: Value = serde_json::from_str(&admin(&postgres, "history --limit 1 --json").await).unwrap();
        let change = last_change(&postgres).await;
        for field in
            ["change_id", "event_id", "actor", "database_login", "action", "subject", "credential_id", "version"]
        {
            assert_eq!(change[field], history["items"][0][field], "{field}");
        }
        let time = |entry: &Value| entry["changed_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        assert_eq!(time(&change), time(&history["items"][0]));
    }
    assert_eq!(last_change(&postgres).await["after"]["expires_at"], "2090-01-01T00:00:00Z");
}

#[tokio::test]
async fn every_table_that_an_administrator_can_write_to_demands_an_entry() {
    let postgres = Postgres::start().await;
    let unguarded = "
        SELECT relname::text FROM pg_class c
        WHERE relnamespace = 'ql3'::regnamespace AND relkind IN ('r', 'p', 'v')
          AND (has_any_column_privilege('tollbook_admin', oid, 'INSERT, UPDATE')
               OR has_table_privilege('tollbook_admin', oid, 'DELETE, TRUNCATE'))
          AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'require_entry')
        ORDER BY 1";

    // No row in these can admit anybody.
    let harmless = [
        "applied_eligibilities",
        "applied_grants",
        "applied_limits",
        "change_ledger",
        "change_lock",
        "idempotency_keys",
        "imported_keys",
    ];
    assert_eq!(postgres.column::<String>(unguarded, &[]).await, harmless);
}

#[tokio::test]
async fn a_transaction_that_began_before_a_revocation_cannot_undo_it() {
    let postgres = Postgres::start().await;
    // The second time, the log has dropped the revocation's own entry.
    for (id, later_changes) in [("a", 0), ("b", 1_100)] {
        admin(&postgres, &format!("key issue api_app:ci --id {id}")).await;
        let early = postgres.connect(Role::Owner).await;
        early.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM ql3.projects").await.unwrap();
        admin(&postgres, &format!("key revoke {id}")).await;
        let flood = format!(
            "DO $$ BEGIN FOR i IN 1..{later_changes} LOOP
                 INSERT INTO ql3.identity_subjects VALUES ('user', i); IF i % 50 = 0 THEN COMMIT; END IF;
             END LOOP; END $$"
        );
        postgres.execute(&flood).await;

        let revive = format!(
            "INSERT INTO ql3.api_credentials
             SELECT credential_id, 9, state, subject_type, subject_id, secret_digest, pepper_fingerprint
             FROM ql3.api_credentials WHERE credential_id = '{id}'"
        );
        let error = early.batch_execute(&revive).await.unwrap_err();
        assert!(error.as_db_error().unwrap().where_().unwrap().contains("log_fact_change"), "{error:?}");
    }
}
