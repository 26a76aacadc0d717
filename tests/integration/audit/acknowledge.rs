//! `acknowledge`, and what it changes for `maintain` and `verify`.

use super::*;

#[tokio::test]
async fn an_owners_word_lets_retention_go_on_and_verify_still_tells() {
    let postgres = with_retention().await;
    let archive = scratch();
    add_rows(&postgres, 84, "timestamptz '2025-01-06Z' + n * interval '6 hours'").await;
    let kept = archivist(&postgres, &["seal"]).await.success();
    let acknowledge = |role, seal| postgres.tollbook(role, &["audit", "acknowledge", seal, "--reference", "INC-7"]);
    add_rows(&postgres, 1, "'2025-01-14 01:00Z'").await;
    assert!(retire(&postgres, "30d", &archive).await.failure(3).contains("tollbook audit acknowledge"));

    for role in [Role::Admin, Role::Archivist, Role::Auditor] {
        assert!(acknowledge(role, "9").await.failure(1).contains("only the database's owner"));
    }
    for (seal, why) in [("1", "archived already"), ("10", "nothing to acknowledge"), ("99", "no seal 99")] {
        assert!(acknowledge(Role::Owner, seal).await.failure(3).contains(why), "{seal}");
    }

    let key = format!("ql3c_ci_{}", "A".repeat(43));
    let pasted = postgres.tollbook(Role::Owner, &["audit", "acknowledge", "9", "--reference", &key]).await.failure(2);
    assert!(pasted.contains("holds a whole API key") && !pasted.contains(&key), "{pasted}");

    // It covers the rows as they were, and no later change.
    let outdated = acknowledge(Role::Owner, "9").await.success();
    postgres.execute(&format!("UPDATE {EVENTS} SET outcome = 'denied' WHERE occurred_at = '2025-01-14Z'")).await;
    retire(&postgres, "30d", &archive).await.failure(3);
    let verify = || verify_with(&postgres, &archive);
    assert_eq!(findings(verify().args(&["--accept", &outdated])).await, [finding("rows_inserted", 9)]);

    // Nor does it count without its sealed row.
    let report = json(&auditor(&postgres, &["verify", "--json"]).await.stdout);
    let found = report["mismatches"][0].as_str().unwrap();
    postgres.execute(&format!("UPDATE ql3.audit_acknowledgements SET rows_hash = split_part('{found}', ':', 2)")).await;
    retire(&postgres, "30d", &archive).await.failure(3);

    assert_eq!(acknowledge(Role::Owner, "9").await.success(), found);
    let told = auditor(&postgres, &["verify", "--against", &kept]).await;
    assert!(told.code == 3 && told.stdout.contains("acknowledged a finding at"), "{told:?}");
    let accepted = verify().args(&["--accept", found]).await.success();
    assert!(accepted.contains("(4 sealed, 5 found); accepted") && accepted.contains("Otherwise intact"), "{accepted}");
    let on_record = format!(
        "SELECT concat(details #>> '{{acknowledged,seal}}', ':', details #>> '{{acknowledged,rows_hash}}') FROM {EVENTS}
         WHERE operation_id = 'admin.audit.acknowledge' ORDER BY occurred_at"
    );
    assert_eq!(postgres.column::<String>(&on_record, &[]).await, [outdated.as_str(), found]);

    // A row that is put among the archived weeks holds nothing up, and is left to be found.
    add_rows(&postgres, 1, "'2025-01-07Z'").await;
    retire(&postgres, "30d", &archive).await.success();
    assert_eq!((postgres.audit_count().await, archives_in(&archive).len()), (3, 3));
    assert_eq!(findings(verify()).await, [finding("rows_inserted", 9), ("rows_inserted".to_owned(), None)]);
    assert!(auditor(&postgres, &["verify"]).await.stdout.contains("INC-7"));
    let verify_archives = || tollbook(&["audit", "verify", "--archive", &archive.file("")]);
    assert_eq!(findings(verify_archives()).await, [finding("rows_inserted", 9)]);
    verify_archives().args(&["--accept", found]).await.success();
}

#[tokio::test]
async fn one_command_covers_a_run_of_seals_with_a_value_for_each_week() {
    let (postgres, archive) = (with_retention().await, scratch());
    add_rows(&postgres, 56, "timestamptz '2025-01-06Z' + n * interval '6 hours'").await;
    archivist(&postgres, &["seal"]).await.success();
    let remove =
        |days: &str| format!("DELETE FROM {EVENTS} WHERE extract(day FROM occurred_at AT TIME ZONE 'UTC') IN ({days})");
    // Seals 3, 5 and 7 of the first week, and seal 8 of the second.
    postgres.execute(&remove("8, 10, 12, 13")).await;
    let acknowledge = |seals| postgres.tollbook(Role::Owner, &["audit", "acknowledge", seals, "--reference", "INC-7"]);
    assert!(acknowledge("9-2").await.failure(2).contains("such as 92-991"));
    for (seals, why) in [("9-12", "nothing to acknowledge"), ("2-99", "no seal 99")] {
        assert!(acknowledge(seals).await.failure(3).contains(why), "{seals}");
    }

    let printed = acknowledge("2-9").await.success();

    let (run, single) = printed.split_once('\n').unwrap();
    assert!(run.starts_with("3-7:") && single.starts_with("8:"), "{printed}");
    let accepting = || verify_with(&postgres, &archive).args(&["--accept", run, "--accept", single]);
    assert_eq!(accepting().await.success().matches("; accepted").count(), 4);
    assert_eq!(findings(auditor(&postgres, &["verify", "--accept", run])).await, [finding("rows_removed", 8)]);

    // It covers no later change within the run.
    let set_outcome = |to: &str| format!("UPDATE {EVENTS} SET outcome = '{to}' WHERE occurred_at = '2025-01-09Z'");
    postgres.execute(&set_outcome("denied")).await;
    assert!(findings(accepting()).await.contains(&finding("rows_changed", 4)));
    retire(&postgres, "30d", &archive).await.failure(3);
    postgres.execute(&set_outcome("allowed")).await;

    let first_week = retire(&postgres, "2025-01-14", &archive).await.success();
    accepting().await.success();
    tollbook(&["audit", "verify", "--archive", &first_week, "--accept", run]).await.success();
}
