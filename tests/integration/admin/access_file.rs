//! `access export`, `plan` and `apply`.

use serde_json::json;

use super::*;
use crate::support::*;

const FILE: &str = r#"version: 1
projects:
  "007":
    grants: []
  default:
    grants:
      - {to: "api_app:ci", role: viewer}
      - {to: "group:sso:Zoë \"R\" \U0000202e #1", role: operator}
      - {to: "user:sso:u7", role: viewer, expires: 2999-02-01}
      - {to: "user:sso:u8", role: admin, expires: 2999-02-01T09:30:00Z}
disabled:
  - "user:sso:u1"
limits:
  "api_app:ci": [100/s, 5000/mo]
"#;

fn with_file(postgres: &Postgres, line: &str, file: &str) -> Invocation {
    admin(postgres, line).stdin(file)
}

#[tokio::test]
async fn a_file_is_the_whole_truth_for_its_projects_and_comes_back_as_it_went_in() {
    let postgres = Postgres::start().await;
    given(&postgres, &["role grant default user:sso:u7 owner", "role grant default user:sso:gone admin"]).await;

    let before = everything(&postgres).await;
    let planned = postgres.tollbook(Role::Auditor, &["access", "plan", "-"]).stdin(FILE).await;
    assert!(planned.failure(3).contains("by 8 changes") && planned.stderr.contains("NOBODY MAY"), "{planned:?}");
    assert!(planned.stdout.contains("- user:sso:gone in default: admin\n    not used since"), "{planned:?}");
    postgres.execute("CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no room'; END$$").await;
    postgres.execute("CREATE TRIGGER fail AFTER INSERT ON ql3.limits EXECUTE FUNCTION fail()").await;
    assert!(with_file(&postgres, "access apply -", FILE).await.failure(1).contains("no room"));
    postgres.execute("DROP TRIGGER fail ON ql3.limits").await;
    assert_eq!(everything(&postgres).await, before);

    let from_windows = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
    with_file(&postgres, "access apply - --reason PR-1", &from_windows).await.success();
    assert_eq!(postgres.tollbook(Role::Auditor, &["access", "export"]).await.stdout, FILE);
    assert_eq!(json_of(&postgres, "history --limit 1").await["items"][0]["reason"], "PR-1");
    let applied = everything(&postgres).await;
    assert!(with_file(&postgres, "access apply -", FILE).await.stderr.contains("Nothing changed"));
    assert_eq!(with_file(&postgres, "access plan -", FILE).await.success(), "");
    assert_eq!(everything(&postgres).await, applied);

    // Other projects, other limits and lock-outs are left alone, and a line that has run out grants nothing.
    let smaller = r#"{version: 1, projects: {"007": {grants: [
        {to: "user:sso:u1", role: owner}, {to: "user:sso:u2", role: owner, expires: 2001-01-01}]}}}"#;
    let output = with_file(&postgres, "access apply - --json", smaller).await;
    assert!(output.stderr.contains("stays so") && output.stderr.contains("its line can go"), "{output:?}");
    let done: Value = serde_json::from_str(&output.success()).unwrap();
    let after = json!({"role": "owner", "expires_at": null});
    assert_eq!(
        done["grants"],
        json!([{"project_id": "007", "subject": "user:sso:u1", "before": null, "after": after}])
    );
    let expected = FILE.replace(" []\n", "\n      - {to: \"user:sso:u1\", role: owner}\n");
    assert_eq!(admin(&postgres, "access export").await.stdout, expected);
    with_file(&postgres, "access plan -", smaller).await.success();

    let no_limit = with_file(&postgres, "access apply -", "version: 1\nlimits: {\"api_app:ci\": []}").await;
    assert_eq!(no_limit.success(), "- limit of api_app:ci: 100/s 5000/mo");
}

#[tokio::test]
async fn a_slow_apply_gives_way_to_a_revocation_and_a_second_run_makes_it_whole() {
    let postgres = Postgres::start().await;
    given(&postgres, &["key issue api_app:ci --id urgent"]).await;
    let grants = (0..1_500).map(|n| format!("      - {{to: \"user:sso:{n:04}\", role: viewer}}\n"));
    let file = format!("version: 1\nprojects:\n  default:\n    grants:\n{}", grants.collect::<String>());
    // It stands for a slow server: the first part lasts until the revocation has waited for long.
    let slow = "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
                    WHILE NOT EXISTS (SELECT FROM pg_locks WHERE waitstart < clock_timestamp() - interval '8 s') LOOP
                        PERFORM pg_sleep(0.1);
                    END LOOP;
                    RETURN NULL;
                END$$;
                CREATE TRIGGER slow AFTER INSERT ON ql3.project_role_bindings EXECUTE FUNCTION slow()";
    postgres.execute(slow).await;

    let applying = tokio::spawn(with_file(&postgres, "access apply -", &file).into_future());
    let is_slow = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')";
    eventually("the file is being applied", async || postgres.value::<bool>(is_slow, &[]).await).await;
    given(&postgres, &["key revoke urgent"]).await;

    assert!(applying.await.unwrap().failure(1).contains("gave way"));
    assert_eq!(json_of(&postgres, "role list").await["items"], json!([]));
    postgres.execute("DROP TRIGGER slow ON ql3.project_role_bindings").await;
    with_file(&postgres, "access apply -", &file).await.success();
    assert_eq!(admin(&postgres, "access export").await.stdout, file);
}

#[tokio::test]
async fn every_mistake_is_named_with_its_line_and_column() {
    let file = "\
version: 1
projects:
  cut-short:
    grants:
  p1:
    grants:
      - {to: 'group:payments', role: Root}
      - {to: 'user:a', role: viewer, expires: 30d}
      - {to: 'user:b', role: viewer, expiry: 2027-01-01}
      - {to: 'user:b', role: owner}
      - {role: owner}
disabled: [ada]
limits:
  'api_app:a':
  'api_app:b': [5/m]
";
    let report = tollbook(&["access", "plan", "-"]).stdin(file).await.failure(1);

    for expected in [
        "-:3:3: this project lists no `grants`",
        "-:7:14: `group:payments`: a group is written group:ISSUER:NAME",
        "-:7:38: `Root`: a role is viewer",
        "-:8:47: `30d`: write a date",
        "-:9:38: unknown field `expiry`",
        "-:10:9: user:b is listed twice",
        "-:11:9: this grant needs `to`",
        "-:12:12: `ada`: a subject is written",
        "-:14:3: list its rates",
        "-:15:17: `5/m`: a limit's unit is one of",
    ] {
        assert!(report.contains(expected), "{expected}\n{report}");
    }
    assert!(tollbook(&["access", "apply", "-"]).await.failure(1).contains("version: 1"));
    let pasted = tollbook(&["access", "plan", "-"]).stdin(format!("```yaml\n{FILE}```\n")).await;
    assert!(pasted.failure(1).contains("Markdown code fence"));
}
