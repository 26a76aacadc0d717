//! An access file never gives back what was taken away by hand.

use super::*;
use crate::support::*;

const FILE: &str = r#"version: 1
projects:
  default:
    grants:
      - {to: "api_app:ci", role: operator}
      - {to: "group:sso:ops", role: admin}
      - {to: "user:sso:raised", role: viewer}
      - {to: "user:sso:short", role: admin, expires: 2999-01-01}
limits:
  "api_app:ci": [100/s, 5000/mo]
"#;

async fn apply(postgres: &Postgres, file: &str) -> Output {
    admin(postgres, "access apply -").stdin(file).await
}

/// The lines that name what was held back.
#[track_caller]
fn held(output: &Output) -> Vec<String> {
    let printed = output.failure(3);
    assert!(!printed.contains("error:"), "{printed}");
    printed.lines().filter_map(|line| Some(line.strip_prefix("! ")?.replace(" after a change by hand", ""))).collect()
}

#[tokio::test]
async fn what_was_lowered_by_hand_stays_so_until_it_is_restored_and_the_rest_is_applied() {
    let stack = Stack::start().await;
    let (postgres, key) = (&stack.postgres, stack.issue_key("api_app:ci").await);
    let exported = async || admin(postgres, "access export").await.stdout;
    // This line counts as applied, though the apply finds it in place.
    given(postgres, &["role grant default api_app:ci operator"]).await;
    apply(postgres, FILE).await.success();
    let by_hand = [
        "role revoke default api_app:ci",
        "role grant default group:sso:ops operator",
        "role grant default user:sso:raised owner",
        "role grant default user:sso:short admin --expires 2990-01-01",
        "limit set api_app:ci 1/s 9000/mo",
    ];
    given(postgres, &by_hand).await;
    let expected = [
        "api_app:ci in default: stays revoked, though line 5 says operator",
        "group:sso:ops in default: stays operator, though line 6 says admin",
        "user:sso:short in default: stays admin until 2990-01-01T00:00:00Z, though line 8 says admin until 2999-01-01T00:00:00Z",
        "limit of api_app:ci: stays 1/s 5000/mo, though line 10 says 100/s 5000/mo",
    ];

    assert_eq!(held(&postgres.tollbook(Role::Auditor, &["access", "plan", "-"]).stdin(FILE).await), expected);
    // The second is a replay.
    for _ in 0..2 {
        assert_eq!(held(&admin(postgres, "access apply - --idempotency-key k").stdin(FILE).await), expected);
    }
    assert_eq!(stack.get(RUNS, &key).await.status, 403);
    let lowered = FILE.replace("      - {to: \"api_app:ci\", role: operator}\n", "").replace("2999", "2990");
    let lowered = lowered.replace("ops\", role: admin", "ops\", role: operator").replace("100/s", "1/s");
    assert_eq!(exported().await, lowered);

    // Neither another team's file, nor an edit that leaves the line in the file, gives anything back.
    apply(postgres, "{version: 1, projects: {other: {grants: []}}}").await.success();
    let before = everything(postgres).await;
    assert_eq!(held(&apply(postgres, &FILE.replace("operator}", "operator, expires: 2001-01-01}")).await).len(), 3);
    let edited = FILE.replace("operator}", "operator, expires: 2999-01-01}").replace("admin", "owner");
    assert_eq!(held(&apply(postgres, &edited.replace("100/s, 5000/mo", "")).await).len(), 4);
    assert_eq!(held(&apply(postgres, FILE).await), expected);
    assert_eq!(everything(postgres).await, before);

    let restore = |grantees: &str| admin(postgres, &format!("access apply - --restore {grantees}")).stdin(FILE);
    assert!(restore("api_app:cj").await.failure(2).contains("no grant or limit for api_app:cj"));
    assert_eq!(held(&restore("api_app:ci").await), expected[1..3]);
    assert_eq!(stack.get(RUNS, &key).await.status, 200);

    // Restoring enables nobody, and brings no project out of the archive.
    given(postgres, &["subject disable user:sso:short", "project archive default"]).await;
    restore("group:sso:ops --restore user:sso:short").await.success();
    assert!(exported().await.contains("disabled:\n  - \"user:sso:short\""));
    assert_eq!(json_of(postgres, "project show default").await["state"], "archived");
    apply(postgres, FILE).await.success();
}

#[tokio::test]
async fn a_line_that_left_the_file_or_was_never_in_it_is_applied_like_any_other() {
    let postgres = Postgres::start().await;
    given(&postgres, &["role grant default api_app:ci owner", "role revoke default api_app:ci"]).await;
    apply(&postgres, FILE).await.success();

    // The file's own lowering is no change by hand.
    apply(&postgres, &FILE.replace("admin", "viewer").replace("2999", "2001").replace("100/s", "1/s")).await.success();
    apply(&postgres, FILE).await.success();

    given(&postgres, &["role revoke default api_app:ci", "limit set api_app:ci 0/s"]).await;
    let without: Vec<_> = FILE.lines().filter(|line| !line.contains("api_app:ci") && *line != "limits:").collect();
    apply(&postgres, &without.join("\n")).await.success();
    apply(&postgres, FILE).await.success();
    assert_eq!(admin(&postgres, "access export").await.stdout, FILE);
}

#[tokio::test]
async fn a_higher_role_for_a_while_neither_holds_a_line_back_nor_restores_one() {
    let postgres = Postgres::start().await;
    apply(&postgres, FILE).await.success();
    let for_a_while = [
        "role grant default api_app:ci owner --expires 2990-01-01",
        "role grant default group:sso:ops owner --expires 2990-01-01",
        "role grant default user:sso:raised admin --expires 2990-01-01",
    ];
    given(&postgres, &for_a_while).await;
    let ended =
        "UPDATE ql3.project_role_bindings SET expires_at = now() WHERE subject_id = 'sso:raised' AND version = 2";
    postgres.connect(Role::Superuser).await.batch_execute(ended).await.unwrap();
    assert!(held(&postgres.tollbook(Role::Auditor, &["access", "plan", "-"]).stdin(FILE).await).is_empty());
    apply(&postgres, FILE).await.success();
    assert_eq!(admin(&postgres, "access export").await.stdout, FILE);

    given(&postgres, &["role revoke default api_app:ci", "role grant default group:sso:ops viewer"]).await;
    given(&postgres, &for_a_while).await;
    let expected = [
        "api_app:ci in default: stays operator until 2990-01-01T00:00:00Z, though line 5 says operator",
        "group:sso:ops in default: stays viewer and admin until 2990-01-01T00:00:00Z, though line 6 says admin",
    ];
    for _ in 0..2 {
        assert_eq!(held(&apply(&postgres, FILE).await), expected);
    }
}

#[tokio::test]
async fn a_doubtful_grantee_gets_its_likely_spelling() {
    let (postgres, files) = (Postgres::start().await, scratch());
    let routes = "version: 1\nissuers: [{name: partner, url: 'https://p.test', audiences: [a]}]
routes: [{operation: a, method: GET, path: /a, access: public}]";
    let routes = files.write("routes.yaml", routes);
    for (grantee, advice) in [
        ("user:sso:ada ", "did you mean `user:sso:ada`?"),
        ("group:sso:Team\u{a0}A\u{200b}", "did you mean `group:sso:Team A`?"),
        ("user:soo:x", "did you mean `user:sso:x`?"),
        ("group:ss0:eng", "did you mean `group:sso:eng`?"),
        ("group:Partnre:eng", "did you mean `group:partner:eng`?"),
        ("group:okta:eng", "the issuers are partner, sso"),
        ("group:partner:Team A", ""),
        ("api_app:team:ci", ""),
    ] {
        let file = format!("{{version: 1, projects: {{default: {{grants: [{{to: '{grantee}', role: viewer}}]}}}}}}");
        let grant = admin(&postgres, "role grant default").args(&[grantee, "viewer"]);
        for command in [admin(&postgres, "access plan -").stdin(file), grant] {
            let said = command.env("TOLLBOOK_ROUTES", &routes).await.stderr;
            assert!(said.contains(advice) && said.contains("note: `") != advice.is_empty(), "{grantee}: {said}");
        }
    }
}
