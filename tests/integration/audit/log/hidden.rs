//! Losses that an owner disguises as retention, and losses too large to list.

use super::*;

#[tokio::test]
async fn a_signed_row_cannot_pass_for_archived() {
    let (postgres, key, archive) = (with_retention().await, Key::new(ORIGIN).await, scratch());
    add_rows(&postgres, 20, "timestamptz '2025-01-06Z' + n * interval '12 hours'").await;
    key.seal(&postgres).await.success();
    retire(&postgres, "2025-01-14", &archive).await.success();
    let archives = || key.verify(&postgres).args(&["--archive", &archive.file("")]);
    let (live, archived) = (key.verify(&postgres).args(&["--skip-archives"]).await, archives().await);
    assert!(live.stderr.contains("archives, so not checked: 14 signed rows"), "{}", live.stderr);
    assert!(archived.success().contains("Signed: 14 rows") && !archived.stderr.contains("not checked"));

    let both = || key.verify(&postgres).env("TOLLBOOK_ARCHIVE", archive.file(""));
    assert!(both().await.success().contains("Signed: 21 rows, of the 21"));

    // The two rows of seal 8 go, with no archive of them.
    let retire_unarchived = format!(
        "DELETE FROM {EVENTS} WHERE occurred_at < '2025-01-14Z';
         INSERT INTO ql3.audit_retirements (first_seal, last_seal, archive) VALUES (8, 8, 'none')"
    );
    postgres.execute(&retire_unarchived).await;
    assert!(archives().await.stderr.contains("other archives, so not checked: 2 signed rows"));
    assert_eq!(findings(both()).await, [("archive_missing".to_owned(), None)]);

    // No archive can have a seal 0.
    postgres.execute("UPDATE ql3.audit_leaves SET seal = 0 WHERE seal <= 8").await;
    let said = archives().await;
    said.failure(3);
    assert_eq!(said.stdout.matches("was removed").count(), 2, "{}", said.stdout);

    // An archived row is never too new to have a leaf.
    let relabel = "UPDATE ql3.audit_leaves SET seal = 8 WHERE seal = 0 AND first > 0;
                   UPDATE ql3.audit_logs SET covers_until = '2020-01-01Z'";
    postgres.execute(relabel).await;
    assert!(findings(archives()).await.contains(&finding("rows_inserted", 7)));
}

#[tokio::test]
async fn an_accepted_loss_hides_no_neighbour() {
    let (postgres, key) = tokio::join!(Postgres::start(), Key::new(ORIGIN));
    add_rows(&postgres, 8, "timestamptz '2025-01-06Z' + n * interval '12 hours'").await;
    key.seal(&postgres).await.success();
    let seal_3: String =
        postgres.value("SELECT number || ':' || hash FROM ql3.audit_seals WHERE number = 3", &[]).await;
    postgres.execute(&format!("DELETE FROM {EVENTS} WHERE request_id = 'request-3'")).await;
    let found = json(&key.verify(&postgres).args(&["--json"]).await.stdout)["mismatches"][0].take();
    let accepting = || key.verify(&postgres).args(&["--accept", found.as_str().unwrap()]);
    assert!(accepting().await.failure(3).contains("--against a later seal"));
    accepting().args(&["--against", &seal_3]).await.success();

    // A row after the kept seal goes, with its seal made anew and its leaf put under the accepted one.
    let hidden = id_of(&postgres, "request-7").await;
    let cover_up = format!(
        "DELETE FROM {EVENTS} WHERE request_id = 'request-7'; DELETE FROM ql3.audit_seals WHERE number > 3;
         UPDATE ql3.audit_leaves SET seal = 2 WHERE seal > 2"
    );
    postgres.execute(&cover_up).await;
    archivist(&postgres, &["seal"]).await.success();
    let said = accepting().args(&["--against", &seal_3]).await;
    said.failure(3);
    assert!(said.stdout.lines().any(|line| line.contains(&hidden) && line.ends_with("was removed")), "{said:?}");
}

#[tokio::test]
async fn a_large_loss_names_only_so_many_rows_and_counts_the_rest() {
    let (postgres, key) = tokio::join!(Postgres::start(), Key::new(ORIGIN));
    add_rows(&postgres, 1_200, "timestamptz '2025-01-01Z' + n / 100 * interval '24 hours'").await;
    key.seal(&postgres).await.success();
    postgres.execute(&format!("DELETE FROM {EVENTS} WHERE occurred_at < '2026-01-01Z'")).await;

    let said = key.verify(&postgres).await;

    said.failure(3);
    assert_eq!(said.stdout.matches("this row").count(), 1_000);
    assert_eq!(said.stdout.matches("100 rows in all are not as they were signed").count(), 2);
}
