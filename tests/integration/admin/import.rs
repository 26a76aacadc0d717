//! Importing digests from CSV.

use serde_json::json;

use super::*;
use crate::support::*;

const KEYS: &str = include_str!("keys.csv");
const SECRET: &str = "4OHi4-Tl5ufo6err7O3u7_Dx8vP09fb3-Pn6-_z9_v8";

fn import(postgres: &Postgres, csv: &str) -> Invocation {
    admin(postgres, "key import -").stdin(csv)
}

/// More keys than one statement stores, each of a new subject.
fn many_keys() -> String {
    let rows = (0..1200).map(|n| format!("bulk-{n:04},user:u{n},{n:064x},never\n"));
    format!("credential_id,subject,secret_digest,expires_at\n{}", rows.collect::<String>())
}

#[tokio::test]
async fn imported_digests_admit_their_tokens() {
    let stack = Stack::start().await;
    let postgres = &stack.postgres;
    let file = stack.files.write("keys.csv", format!("\u{feff}{}\r\n", KEYS.replace('\n', "\r\n")));
    let status = async |id: &str| stack.get(RUNS, &format!("ql3c_{id}_{SECRET}")).await.status;

    let summary = json_of(postgres, &format!("key import {file}")).await;

    assert_eq!(["imported", "ended", "subjects_added"].map(|count| summary[count].as_u64()), [4, 2, 3].map(Some));
    let keys = json_of(postgres, "key list --all").await;
    assert_eq!(column(&keys, "credential_id"), ["app_primary", "ci.deploy.v2", "leaked", "old-laptop"]);
    assert_eq!(column(&keys, "status"), ["active", "active", "revoked", "expired"]);
    assert_eq!(column(&json_of(postgres, "history --key leaked").await, "action"), ["key.import"]);
    given(postgres, &["role grant default api_app:billing viewer", "role grant default agent:deploy viewer"]).await;
    assert_eq!((status("app_primary").await, status("ci.deploy.v2").await), (200, 200));

    // Running the file again does not undo a revocation.
    given(postgres, &["key revoke app_primary"]).await;
    let again = json_of(postgres, &format!("key import {file}")).await;
    assert_eq!((&again["effect"], &again["imported_before"]), (&json!("unchanged"), &json!(4)));
    assert_eq!(status("app_primary").await, 401);
}

#[tokio::test]
async fn one_bad_row_is_named_and_nothing_is_imported() {
    let postgres = Postgres::start().await;
    given(&postgres, &["key issue api_app:ci --id taken"]).await;
    let (before, many, digest) = (everything(&postgres).await, many_keys(), "ab".repeat(32));

    for (last_row, problem) in [
        (format!("x,user:x,{digest}f,never"), "line 1202: secret_digest"),
        (format!("x,system:x,{digest},never"), "line 1202: a system subject cannot hold an API key"),
        (format!("bulk-0000,user:x,{digest},never"), "line 1202: key bulk-0000 is on line 2 too"),
        // Found only after the rows above it have been written.
        (format!("taken,user:x,{digest},never"), "line 1202: key taken exists here"),
    ] {
        let said = import(&postgres, &format!("{many}{last_row}\n")).await.failure(3);
        assert!(said.contains(problem) && said.contains("nothing was imported") && !said.contains(&digest), "{said}");
        assert_eq!(everything(&postgres).await, before);
    }

    import(&postgres, &many).await.success();
    let paired = "SELECT count(*) FROM ql3.change_ledger JOIN ql3.security_audit_events USING (event_id)
                  JOIN ql3.api_credentials USING (credential_id) WHERE action = 'key.import'";
    assert_eq!(postgres.value::<i64>(paired, &[]).await, 1200);
}

#[tokio::test]
async fn among_several_peppers_the_right_one_is_never_guessed() {
    let postgres = Postgres::start().await;
    let files = scratch();
    let sample = ["--sample-token-file", &files.write("token", format!("ql3c_app_primary_{SECRET}\n"))];
    let both = format!("{NEW_PEPPER},{PEPPER}");
    let holding = |peppers: &str| import(&postgres, KEYS).env("TOLLBOOK_PEPPER", peppers);

    assert!(holding(&both).await.failure(2).contains("say which"));
    assert!(holding(&both).args(&["--pepper", "0123456789abcdef"]).await.failure(2).contains("--pepper must be"));
    assert!(holding(NEW_PEPPER).args(&sample).await.failure(3).contains("no pepper in TOLLBOOK_PEPPER gives"));
    holding(&both).args(&sample).await.success();

    let right = &json_of(&postgres, "pepper status").await[0];
    assert_eq!(right["live_keys"], 2);
    let again = holding(&both).args(&["--pepper", right["fingerprint"].as_str().unwrap()]).await;
    assert!(again.code == 0 && again.stderr.contains("Nothing changed"), "{again:?}");
}
