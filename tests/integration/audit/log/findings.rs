//! What `verify` finds once rows are signed.

use super::*;

/// Each finding that names a row, as its problem and that row.
async fn named(verify: Invocation) -> Vec<(String, String)> {
    let output = verify.args(&["--json"]).await;
    output.failure(3);
    let name = |it: &Value| Some((it["problem"].as_str()?.to_owned(), it["event_id"].as_str()?.to_owned()));
    json(&output.stdout)["findings"].as_array().unwrap().iter().filter_map(name).collect()
}

async fn report(verify: Invocation) -> String {
    let output = verify.await;
    output.failure(3);
    output.stdout
}

#[tokio::test]
async fn a_finding_names_the_row_whatever_is_done_to_the_seals_or_the_tree() {
    let (postgres, key) = tokio::join!(Postgres::start(), Key::new(ORIGIN));
    add_rows(&postgres, 1_100, "timestamptz '2025-01-01Z' + n * interval '3 minutes'").await;
    key.seal(&postgres).await.success();
    let earlier = printed(auditor(&postgres, &["checkpoint"])).await;
    let last = record(&postgres.connect(Role::Runtime).await).await.to_string();
    key.seal(&postgres).await.success();
    let (changed, removed) = (id_of(&postgres, "request-5").await, id_of(&postgres, "request-648").await);
    let against_the_store = || key.verify(&postgres).args(&["--checkpoint", &key.files.file("")]);
    assert!(against_the_store().await.success().contains("Signed: 1102 rows, of the 1102"));
    back_up(&postgres).await;

    postgres.execute(&format!("UPDATE {EVENTS} SET outcome = 'denied' WHERE event_id = '{changed}'")).await;
    postgres.execute(&format!("DELETE FROM {EVENTS} WHERE event_id IN ('{removed}', '{last}')")).await;
    add_rows(&postgres, 1, "'2025-01-03 00:01Z'").await;
    let sql = format!("SELECT event_id::text FROM {EVENTS} WHERE occurred_at = '2025-01-03 00:01Z'");
    let inserted: String = postgres.value(&sql, &[]).await;
    let expected = [("changed", &changed), ("removed", &removed), ("inserted", &inserted), ("removed", &last)]
        .map(|(how, id)| (format!("rows_{how}"), id.clone()));
    assert_eq!(named(auditor(&postgres, &["verify"])).await, expected);
    assert!(auditor(&postgres, &["prove", &changed]).await.failure(3).contains("not as it was signed"));
    // A row is proved whatever has become of its neighbours.
    key.check(printed(auditor(&postgres, &["prove", &id_of(&postgres, "request-4").await])).await).await.success();

    postgres.execute("DELETE FROM ql3.audit_seals").await;
    assert_eq!(named(key.verify(&postgres)).await, expected);
    archivist(&postgres, &["seal"]).await.success();
    assert_eq!(named(key.verify(&postgres)).await, expected);

    remake_all(&postgres).await;
    assert!(auditor(&postgres, &["verify"]).await.stderr.contains("the verifier key came from the database"));
    assert!(report(key.verify(&postgres)).await.contains("no key that was given signed it"));
    postgres.execute("DELETE FROM ql3.audit_logs; INSERT INTO ql3.audit_logs TABLE copy_2").await;
    assert!(report(key.verify(&postgres)).await.contains("are not those that example.com/audit signed"));
    let kept = key.files.write("earlier", &earlier);
    assert!(auditor(&postgres, &["prove", "--checkpoint", &kept]).await.failure(3).contains("does not begin with"));

    for (tampering, expected) in [
        ("DELETE FROM ql3.audit_logs", "the database has no checkpoint"),
        ("UPDATE ql3.audit_nodes SET hash = sha256('')", "disagrees with itself, first about the entries 0 to 1023"),
        ("DELETE FROM ql3.audit_leaves WHERE first = 480", "has only the first 480"),
        (&format!("DELETE FROM {EVENTS} WHERE occurred_at < '2025-01-02Z'"), "seal 1, 480 rows in all are not as"),
    ] {
        restore(&postgres).await;
        postgres.execute(tampering).await;
        let report = report(key.verify(&postgres)).await;
        assert!(report.contains(expected) && !report.contains("inserted"), "{tampering}: {report}");
    }

    // The last run cannot shelter a row, with a leaf of its own or by making it look too new to be signed.
    for (shift, cover_up) in [
        (
            1,
            "UPDATE ql3.audit_leaves SET hashes = hashes || sha256('\\x00' || convert_to($$LINE$$, 'UTF8')) WHERE first = 1101",
        ),
        (
            -1,
            "UPDATE ql3.audit_logs SET covers_until = '2025-01-01Z';
         UPDATE ql3.audit_leaves SET first_at = first_at - interval '2 microseconds' WHERE first = 1101",
        ),
    ] {
        restore(&postgres).await;
        let time = format!("(SELECT max(occurred_at) + {shift} * interval '1 microsecond' FROM {EVENTS})");
        add_rows(&postgres, 1, &time).await;
        let export = auditor(&postgres, &["export", "--since", "1h", "--operation", "run.list"]).await.success();
        let line = export.lines().find(|line| !line.contains(&last)).unwrap();
        let id = ids_in(line)[0].to_string();
        postgres.execute(&cover_up.replace("LINE", line)).await;
        assert_eq!(named(key.verify(&postgres)).await, [("rows_inserted".to_owned(), id)], "{cover_up}");
    }

    // Going back to an earlier checkpoint shows against a later one.
    restore(&postgres).await;
    let roll_back = format!(
        "DELETE FROM {EVENTS} WHERE event_id = '{last}';
         DELETE FROM ql3.audit_seals WHERE number = (SELECT seal FROM ql3.audit_leaves WHERE first = 1101);
         UPDATE ql3.audit_logs SET checkpoint = '{earlier}', tree_size = 1101"
    );
    postgres.execute(&roll_back).await;
    key.verify(&postgres).await.success();
    assert_eq!(named(against_the_store()).await, [("rows_removed".to_owned(), last)]);
}

#[tokio::test]
async fn the_log_commits_to_the_seals_before_it_and_signs_no_row_that_they_disown() {
    let (postgres, key, archive) = (with_retention().await, Key::new(ORIGIN).await, scratch());
    add_rows(&postgres, 20, "timestamptz '2025-01-06Z' + n * interval '12 hours'").await;
    let last_unsigned = archivist(&postgres, &["seal"]).await.success();
    assert_eq!(postgres.value::<i64>("SELECT count(*) FROM ql3.audit_leaves", &[]).await, 0);
    retire(&postgres, "2025-01-14", &archive).await.success();
    postgres.execute(&format!("UPDATE {EVENTS} SET outcome = 'denied' WHERE request_id = 'request-16'")).await;

    assert!(key.seal(&postgres).await.failure(3).contains("the rows under seal 9 are not as they were sealed"));
    assert_eq!(key.checkpoints().len(), 0);
    let acknowledge = postgres.tollbook(Role::Owner, &["audit", "acknowledge", "9", "--reference", "INC-1"]);
    let found = acknowledge.await.success();
    key.seal(&postgres).await.success();

    let start = json(&auditor(&postgres, &["export", "--operation", "admin.audit.start_log"]).await.success());
    assert_eq!(start["details"]["log"]["seal"], last_unsigned);
    key.verify(&postgres)
        .env("TOLLBOOK_ARCHIVE", archive.file(""))
        .args(&["--against", &last_unsigned, "--accept", &found])
        .await
        .success();
    tollbook(&["audit", "verify", "--archive", &archive.file("")]).await.success();

    postgres.execute("UPDATE ql3.audit_seals SET hash = repeat('0', 64) WHERE number = 11").await;
    assert!(report(key.verify(&postgres)).await.contains("it is not the seal that was kept"));
}
