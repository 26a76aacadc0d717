//! `seal`, and `verify` against the database.

use sha2::{Digest, Sha256};

use super::*;

/// Seals 1 to 3 each cover 24 rows of one January day, and seal 4 the empty time since.
async fn sealed() -> (Postgres, String) {
    let postgres = with_retention().await;
    add_rows(&postgres, 72, "timestamptz '2025-01-01Z' + n * interval '1 hour'").await;
    let kept = archivist(&postgres, &["seal"]).await.success();
    assert!(kept.starts_with("4:"), "{kept}");
    let backup = format!("CREATE TABLE events AS TABLE {EVENTS}; CREATE TABLE seals AS TABLE ql3.audit_seals");
    postgres.execute(&backup).await;
    (postgres, kept)
}

async fn undo_tampering(postgres: &Postgres) {
    let restore = format!(
        "TRUNCATE {EVENTS}, ql3.audit_seals, ql3.audit_retirements;
         INSERT INTO {EVENTS} TABLE events; INSERT INTO ql3.audit_seals TABLE seals"
    );
    postgres.execute(&restore).await;
}

#[tokio::test]
async fn a_changed_a_removed_and_an_inserted_row_are_each_named_by_their_span() {
    let (postgres, kept) = sealed().await;
    let intact = auditor(&postgres, &["verify", "--against", &kept]).await.success();
    assert!(intact.starts_with("Intact: 72 rows under seals 1 to 4") && intact.ends_with(&kept), "{intact}");

    postgres.execute(&format!("UPDATE {EVENTS} SET subject_id = 'someone' WHERE request_id = 'request-5'")).await;
    postgres.execute(&format!("DELETE FROM {EVENTS} WHERE request_id = 'request-24'")).await;
    add_rows(&postgres, 1, "'2025-01-03 23:59:59.999999Z'").await;

    let output = auditor(&postgres, &["verify"]).await;
    assert!(output.failure(3).contains("3 findings"));
    assert_eq!(
        output.stdout,
        "seal 1, before 2025-01-02T00:00:00Z: rows were changed (24 sealed, 24 found)\n\
         seal 2, from 2025-01-02T00:00:00Z until 2025-01-03T00:00:00Z: rows were removed (24 sealed, 23 found)\n\
         seal 3, from 2025-01-03T00:00:00Z until 2025-01-04T00:00:00Z: rows were inserted (24 sealed, 25 found)\n"
    );
}

#[tokio::test]
async fn every_column_is_under_the_seal() {
    let (postgres, _) = sealed().await;
    for change in [
        "event_id = gen_random_uuid()",
        "occurred_at = occurred_at + interval '1 microsecond'",
        "request_id = 'other'",
        "operation_id = 'other'",
        "project_id = NULL",
        "subject_type = 'agent'",
        "subject_id = 'ci '",
        "authentication_id = 'other'",
        "outcome = 'denied'",
        "reasons = '{role_grant,role_grant}'",
        "project_version = 2",
        "binding_version = NULL",
        "enforced = false",
    ] {
        postgres.execute(&format!("UPDATE {EVENTS} SET {change} WHERE request_id = 'request-30'")).await;
        assert_eq!(findings(auditor(&postgres, &["verify"])).await, [finding("rows_changed", 2)], "{change}");
        undo_tampering(&postgres).await;
    }
    add_rows(&postgres, 1, "'-infinity'").await;
    assert_eq!(findings(auditor(&postgres, &["verify"])).await, [finding("rows_inserted", 1)]);
}

#[tokio::test]
async fn tampering_with_the_seals_shows_in_the_chain_or_against_a_kept_one() {
    let (postgres, kept) = sealed().await;
    let remove_a_day =
        format!("DELETE FROM {EVENTS} WHERE occurred_at >= '2025-01-02Z' AND occurred_at < '2025-01-03Z';");
    for (cover_up, expected) in [
        ("DELETE FROM ql3.audit_seals WHERE number = 2", vec![finding("seal_missing", 2)]),
        ("DELETE FROM ql3.audit_seals WHERE number <= 2", vec![finding("seal_missing", 1)]),
        (
            "UPDATE ql3.audit_seals SET row_count = 0, rows_hash = encode(sha256(''), 'hex') WHERE number = 2",
            vec![finding("seal_changed", 2)],
        ),
        (
            "UPDATE ql3.audit_seals SET covers_from = '2025-01-02Z' WHERE number = 3",
            vec![finding("rows_removed", 2), finding("seal_changed", 3), finding("seal_changed", 3)],
        ),
        (
            "DELETE FROM ql3.security_audit_events; INSERT INTO ql3.audit_retirements VALUES (1, 4, 'made-up')",
            vec![finding("retired_early", 4), ("archive_missing".to_owned(), None)],
        ),
    ] {
        postgres.execute(&format!("{remove_a_day} {cover_up}")).await;
        assert_eq!(findings(auditor(&postgres, &["verify"])).await, expected, "{cover_up}");
        undo_tampering(&postgres).await;
    }

    // A chain that was cut short, or made anew, agrees with itself.
    let against_kept = || auditor(&postgres, &["verify", "--against", &kept]);
    postgres.execute(&format!("{remove_a_day} DELETE FROM ql3.audit_seals WHERE number >= 2")).await;
    auditor(&postgres, &["verify"]).await.success();
    assert_eq!(findings(against_kept()).await, [finding("seal_missing", 4)]);
    for _ in 0..2 {
        archivist(&postgres, &["seal"]).await.success();
    }
    auditor(&postgres, &["verify"]).await.success();
    assert_eq!(findings(against_kept()).await, [finding("seal_changed", 4)]);
}

#[tokio::test]
async fn having_verified_nothing_is_no_success() {
    let (postgres, _) = sealed().await;
    let nothing = [("nothing_verified".to_owned(), None)];

    for removed in ["ql3.audit_seals", EVENTS] {
        postgres.execute(&format!("DELETE FROM {removed}")).await;
        assert_eq!(findings(auditor(&postgres, &["verify"])).await, nothing, "{removed}");
    }
    // As the next scheduled run would.
    let of_no_rows = archivist(&postgres, &["seal"]).await.success();
    assert_eq!(findings(auditor(&postgres, &["verify"])).await, nothing);
    auditor(&postgres, &["verify", "--against", &of_no_rows]).await.success();
}

#[tokio::test]
async fn a_seal_waits_for_a_late_commit_and_holds_up_no_insert() {
    let postgres = Postgres::start().await;
    let files = scratch();
    let (quick, slow) = (postgres.connect(Role::Runtime).await, postgres.connect(Role::Runtime).await);
    log_statements(&postgres).await;
    slow.batch_execute("BEGIN").await.unwrap();
    record(&slow).await;
    record(&quick).await;

    let sealer = start(archivist(&postgres, &["seal"]), &files, "seal");
    until_it_waits_for_a_writer(&postgres).await;
    record(&quick).await;
    slow.batch_execute("COMMIT").await.unwrap();
    assert!(sealer.exited().await.success());

    let report = json(&auditor(&postgres, &["verify", "--json"]).await.success());
    assert_eq!((report["checked_rows"].as_i64(), report["unsealed_rows"].as_i64()), (Some(2), Some(1)));
}

#[tokio::test]
async fn two_sealers_at_once_make_one_chain() {
    let postgres = Postgres::start().await;
    add_rows(&postgres, 60, "now() - (n + 1) * interval '1 day'").await;

    let (one, other) = tokio::join!(archivist(&postgres, &["seal"]), archivist(&postgres, &["seal"]));

    let verified = auditor(&postgres, &["verify", "--against", &one.success(), "--against", &other.success()]).await;
    assert!(verified.success().starts_with("Intact: 60 rows"));
}

/// Released seals must verify for ever, so the bytes are spelt out here.
#[tokio::test]
async fn the_hashes_are_those_that_the_manual_defines() {
    let postgres = Postgres::start().await;
    let insert = format!(
        r#"INSERT INTO {EVENTS} VALUES ('01941f29-7c00-7000-8000-000000000001', '2025-01-01 09:30:00.5Z', 'r1', 'run.list',
           NULL, 'user', 'Zoë "Z" \/', 'oidc:x', 'denied', '{{subject_unbound}}', 7, NULL, false)"#
    );
    postgres.execute(&insert).await;
    let row = r#"{"event_id":"01941f29-7c00-7000-8000-000000000001","occurred_at":"2025-01-01T09:30:00.500000Z","request_id":"r1","operation_id":"run.list","project_id":null,"subject_type":"user","subject_id":"Zoë \"Z\" \\/","authentication_id":"oidc:x","outcome":"denied","reasons":["subject_unbound"],"project_version":7,"binding_version":null,"enforced":false}"#;
    let sha256 = |text: String| hex::encode(Sha256::digest(text));

    let second = json(&archivist(&postgres, &["seal", "--json"]).await.success());

    assert_eq!(auditor(&postgres, &["export"]).await.success(), row);
    let midnight = "2025-01-02T00:00:00.000000Z";
    let first = sha256(format!("tollbook-audit-seal-v1\n1\n\n{midnight}\n1\n{}\n\n", sha256(format!("{row}\n"))));
    let until: jiff::Timestamp = second["covers_until"].as_str().unwrap().parse().unwrap();
    let no_rows = sha256(String::new());
    assert_eq!(
        second["hash"],
        sha256(format!("tollbook-audit-seal-v1\n2\n{midnight}\n{until:.6}\n0\n{no_rows}\n{first}\n"))
    );
}

#[tokio::test]
async fn it_verifies_after_a_dump_and_restore_into_another_server() {
    let (postgres, kept) = sealed().await;
    let archive = scratch();
    add_rows(&postgres, 50, "now()").await;
    let later = archivist(&postgres, &["seal"]).await.success();
    retire(&postgres, "30d", &archive).await.success();
    let other = Postgres::unmigrated().await;
    other
        .execute(
            "ALTER DATABASE tollbook SET timezone = 'Asia/Kathmandu'; ALTER DATABASE tollbook SET datestyle = 'German'",
        )
        .await;
    for group in ["runtime", "admin", "auditor", "archivist"] {
        other.execute(&format!("CREATE ROLE tollbook_{group}")).await;
    }

    let dump = other.write_file("dump", "");
    for (program, args) in [
        ("pg_dump", ["--format=custom", "--schema=ql3", "--file", &dump, &postgres.url(Role::Owner)]),
        ("pg_restore", ["--exit-on-error", "--jobs=2", "--dbname", &other.url(Role::Owner), &dump]),
    ] {
        let output = tokio::process::Command::from(other.cluster.command(program)).args(args).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    other.cluster.create_logins().await.unwrap();

    let verify = auditor(&other, &["verify", "--against", &kept, "--against", &later]);
    let verified = verify.env("TOLLBOOK_ARCHIVE", archive.file("")).await.success();
    assert!(verified.starts_with("Intact: 122 rows"), "{verified}");
    record(&other.connect(Role::Runtime).await).await;
    archivist(&other, &["seal"]).await.success();
    archivist(&other, &["maintain"]).await.success();
    assert!(
        auditor(&other, &["verify", "--skip-archives", "--against", &later])
            .await
            .success()
            .starts_with("Intact: 51 rows")
    );
}
