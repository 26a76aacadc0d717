//! Retention, and verifying what it wrote.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;

/// Three whole weeks from Monday 6 January 2025, four rows a day, and ten rows from today.
pub async fn with_old_rows() -> Postgres {
    let postgres = with_retention().await;
    add_rows(&postgres, 84, "timestamptz '2025-01-06Z' + n * interval '6 hours'").await;
    add_rows(&postgres, 10, "now()").await;
    postgres
}

/// With no database URL.
pub fn verify_archives(paths: &[&str]) -> Invocation {
    tollbook(&["audit", "verify", "--archive"]).args(paths)
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn rows_go_only_when_asked_and_only_in_whole_weeks_that_are_old_enough() {
    let postgres = with_old_rows().await;
    let archive = scratch();
    let exported = auditor(&postgres, &["export"]).await.stdout;

    archivist(&postgres, &["maintain"]).await.success();
    assert!(archivist(&postgres, &["maintain", "--retain", "30d"]).await.failure(2).contains("--archive-dir"));
    assert!(retire(&postgres, "6d", &archive).await.failure(2).contains("at least 7 days"));
    let unmounted = ["maintain", "--retain", "30d", "--archive-dir", &archive.file("unmounted")];
    assert!(archivist(&postgres, &unmounted).await.failure(1).contains("a directory that exists"));
    assert_eq!(postgres.audit_count().await, 94);

    // In the middle of the second week.
    let printed = retire(&postgres, "2025-01-16", &archive).await.success();
    assert_eq!(archives_in(&archive), [printed.as_str()]);
    assert!(printed.contains("/audit-2025-W02-seals-1-7-"), "{printed}");
    assert_eq!(postgres.audit_count().await, 94 - 28);

    retire(&postgres, "30d", &archive).await.success();
    assert_eq!(retire(&postgres, "30d", &archive).await.success(), "");
    assert_eq!(postgres.audit_count().await, 10);
    let archived: String = archives_in(&archive).iter().map(|path| gunzip(path)).collect();
    assert!(archived.starts_with(r#"{"format":"tollbook-audit-archive","version":1,"first_seal":1,"last_seal":7}"#));
    let rows: String = archived.split_inclusive('\n').filter(|line| line.starts_with(r#"{"event_id""#)).collect();
    assert_eq!(rows + &auditor(&postgres, &["export"]).await.stdout, exported);

    // The archives' last seal ties them to the chain in the database.
    let report = json(&verify_archives(&[&archive.file(""), "--json"]).await.success());
    assert_eq!(report["checked_rows"], 84);
    let last = report["last_seal"].as_str().unwrap();
    let verified = auditor(&postgres, &["verify", "--against", last, "--skip-archives"]).await;
    assert!(verified.success().starts_with("Intact: 10 rows") && verified.stderr.contains("are in archives"));
    assert!(verify_with(&postgres, &archive).await.success().starts_with("Intact: 94 rows"));
    let missing = [("archive_missing".to_owned(), None)];
    assert_eq!(findings(auditor(&postgres, &["verify"])).await, missing);
    for file in [&archives_in(&archive)[0], &archives_in(&archive)[2]] {
        fs::rename(file, archive.file("aside")).unwrap();
        assert_eq!(findings(verify_with(&postgres, &archive)).await, missing, "{file}");
        fs::rename(archive.file("aside"), file).unwrap();
    }

    let gone = auditor(&postgres, &["show", "01944000-0000-7000-8000-000000000000"]).await.failure(3);
    assert!(gone.contains("moved to archives"), "{gone}");
    add_rows(&postgres, 1, "'2025-01-10Z'").await;
    assert_eq!(findings(verify_with(&postgres, &archive)).await, [("rows_inserted".to_owned(), None)]);
}

#[tokio::test]
async fn a_week_that_was_tampered_with_or_cannot_be_written_is_not_dropped() {
    let postgres = with_old_rows().await;
    let archive = scratch();
    archivist(&postgres, &["seal"]).await.success();

    fs::create_dir(archive.file(".unfinished")).unwrap();
    assert!(retire(&postgres, "30d", &archive).await.failure(1).contains("its rows are still in the database"));
    fs::remove_dir(archive.file(".unfinished")).unwrap();
    assert_eq!(postgres.audit_count().await, 94);

    postgres.execute(&format!("UPDATE {EVENTS} SET outcome = 'denied' WHERE occurred_at = '2025-01-14Z'")).await;
    let error = retire(&postgres, "30d", &archive).await.failure(3);
    assert!(
        error.contains("seal 9, from 2025-01-14T00:00:00Z until 2025-01-15T00:00:00Z: rows were changed"),
        "{error}"
    );
    assert_eq!((postgres.audit_count().await, archives_in(&archive).len()), (94 - 28, 1));

    // Nor can the archivist's login drop young rows by calling the function itself.
    let young = "SELECT ql3.retire_audit(8, max(number), 'none', 66) FROM ql3.audit_seals";
    let refusal = postgres.connect(Role::Archivist).await.batch_execute(young).await.unwrap_err();
    assert!(refusal.as_db_error().unwrap().message().contains("over 7 days old"), "{refusal:?}");
}

#[tokio::test]
async fn damage_to_an_archive_is_found_with_no_database() {
    let (archive, copies) = (scratch(), scratch());
    let postgres = with_old_rows().await;
    retire(&postgres, "30d", &archive).await.success();
    let kept: String = postgres.value("SELECT number || ':' || hash FROM ql3.audit_seals WHERE number = 21", &[]).await;
    drop(postgres);
    let [first, second, third] = <[String; 3]>::try_from(archives_in(&archive)).unwrap();

    verify_archives(&[&second]).await.success();
    verify_archives(&[&third, &first, &second, "--against", &kept]).await.success();
    assert_eq!(findings(verify_archives(&[&first, &third])).await, [finding("seal_missing", 8)]);
    assert_eq!(findings(verify_archives(&[&first, &second, "--against", &kept])).await, [finding("seal_missing", 21)]);

    let (bytes, text) = (fs::read(&second).unwrap(), gunzip(&second));
    let row = text.split_inclusive('\n').nth(2).unwrap();
    let mut flipped = bytes.clone();
    flipped[bytes.len() - 6] ^= 1;
    let damaged = || ("archive_damaged".to_owned(), None);
    for (damage, contents, expected) in [
        ("a changed row", gzip(&text.replacen("allowed", "denied", 1)), finding("rows_changed", 8)),
        ("a removed row", gzip(&text.replacen(row, "", 1)), finding("rows_removed", 8)),
        ("an appended stream", [bytes.clone(), gzip(row)].concat(), finding("rows_inserted", 14)),
        ("a removed day", gzip(&text[..text.rfind(r#"{"seal":"#).unwrap()]), damaged()),
        ("a flipped bit", flipped, damaged()),
        ("a cut", bytes[..bytes.len() / 2].to_vec(), damaged()),
        ("no bytes", Vec::new(), damaged()),
        ("no gzip", text.clone().into_bytes(), damaged()),
        ("an endless line", gzip(&"x".repeat(100_000)), damaged()),
    ] {
        let copy = copies.write("audit-2025-W03-seals-8-14-000000000000.jsonl.gz", contents);
        assert_eq!(findings(verify_archives(&[&copy])).await, [expected], "{damage}");
        fs::remove_file(copy).unwrap();
    }

    for other in [Vec::new(), text.clone().into_bytes(), gzip(row), b"%PDF-1.7".to_vec()] {
        let output = verify_archives(&[&first, &copies.write("other", other)]).await;
        assert!(output.failure(1).contains("other: it is no archive") && output.stdout.is_empty(), "{output:?}");
    }

    let newer = copies.write("copy", gzip(&text.replacen(r#""version":1"#, r#""version":2"#, 1)));
    assert!(verify_archives(&[&newer]).await.failure(1).contains("use a newer Tollbook"));
    assert!(verify_archives(&[&copies.file("missing")]).await.failure(1).contains("cannot read"));
    assert!(verify_archives(&[&copies.file("")]).await.failure(1).contains("holds no archive"));
}
