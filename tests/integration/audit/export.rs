//! `export`, run once.

use super::*;

#[tokio::test]
async fn everything_is_exported_unless_a_range_is_given() {
    let postgres = Postgres::start().await;
    // More than one batch, which ends among rows of the same moment.
    add_rows(&postgres, 5_100, "timestamptz '2025-01-01Z' + n / 300 * interval '1 day'").await;
    add_rows(&postgres, 1, "now() + interval '1 year'").await;
    let stored = stored_ids(&postgres).await;

    let lines = auditor(&postgres, &["export"]).await.success();
    let exported: Vec<AuditRow> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(exported == postgres.audit_rows().await);

    let range = auditor(&postgres, &["export", "--since", "2025-01-02", "--until", "2025-01-04"]).await.success();
    assert_eq!(ids_in(&range), stored[300..900]);

    let position = format!("{}/{}", exported[5_000].occurred_at, exported[5_000].event_id);
    assert_eq!(ids_in(&auditor(&postgres, &["export", "--after", &position]).await.success()), stored[5_001..5_100]);
}

#[tokio::test]
async fn a_csv_cell_cannot_become_a_formula() {
    let postgres = Postgres::start().await;
    let heading = auditor(&postgres, &["export", "--format", "csv"]).await.success();
    let subjects = [
        ("=HYPERLINK(\"x\",\"y\")", "'=HYPERLINK(\"x\",\"y\")"),
        ("+1", "'+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("  =1", "'  =1"),
        ("＝1", "'＝1"),
        ("a;=1", "a;'=1"),
        ("a;\"=1", "a;'\"=1"),
        ("Zoë, a-b@example.com", "Zoë, a-b@example.com"),
    ];
    let owner = postgres.connect(Role::Owner).await;
    let insert = format!(
        "INSERT INTO {EVENTS} (event_id, request_id, operation_id, subject_type, subject_id, authentication_id,
                               outcome, reasons, project_version)
         VALUES (gen_random_uuid(), '-A1', 'run.list', 'user', $1::text, 'oidc:x', 'denied', '{{subject_unbound,cancelled}}', 3)"
    );
    for (id, _) in subjects {
        owner.execute(&insert, &[&id]).await.unwrap();
    }

    let text = auditor(&postgres, &["export", "--format", "csv"]).await.success();
    let lines = auditor(&postgres, &["export", "--format", "jsonl"]).await.success();

    assert_eq!(text.lines().next(), Some(&*heading));
    let records: Vec<_> = csv::Reader::from_reader(text.as_bytes()).into_records().map(Result::unwrap).collect();
    assert_eq!((records.len(), lines.lines().count()), (subjects.len(), subjects.len()));
    for ((record, row), (id, cell)) in records.iter().zip(lines.lines().map(json)).zip(subjects) {
        assert_eq!(row["subject_id"], id);
        assert_eq!(heading, row.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(","));
        let cells: Vec<_> = record.iter().collect();
        assert_eq!(cells[..2], [row["event_id"].as_str().unwrap(), row["occurred_at"].as_str().unwrap()]);
        assert_eq!(
            cells[2..],
            ["'-A1", "run.list", "", "user", cell, "oidc:x", "denied", "subject_unbound cancelled", "3", "", "true"]
        );
    }
}

#[tokio::test]
async fn a_cursor_file_gives_each_run_the_new_rows() {
    let postgres = with_retention().await;
    let (files, archive) = (scratch(), scratch());
    let cursor = files.file("cursor");
    let export = |cursor: &str| auditor(&postgres, &["export", "--cursor-file", cursor]);
    add_rows(&postgres, 3, "now() - (60 + n) * interval '1 day'").await;

    assert_eq!(ids_in(&export(&cursor).args(&["--until", "50d"]).await.success()), stored_ids(&postgres).await);
    add_rows(&postgres, 1, "now() - interval '40 days'").await;
    let behind = files.write("behind", format!("\u{feff}{}\r\n\r\n", fs::read_to_string(&cursor).unwrap().trim()));
    assert_eq!(ids_in(&export(&cursor).args(&["--since", "1h"]).await.success()), stored_ids(&postgres).await[3..]);
    assert_eq!(export(&cursor).args(&["--format", "csv"]).await.success(), "");

    // Retention overtakes one reader and not the other.
    retire(&postgres, "7d", &archive).await.success();
    let new = record(&postgres.connect(Role::Runtime).await).await;
    assert_eq!(ids_in(&export(&cursor).await.success()), [new]);
    let error = export(&behind).await.failure(3);
    assert!(error.contains("moved to archives before this export had passed them"), "{error}");
    let advised = files.write("behind", error.rsplit(' ').next().unwrap());
    assert_eq!(ids_in(&export(&advised).await.success()), [new]);
    assert!(auditor(&postgres, &["export"]).await.stderr.contains("are not in this export"));

    let notes = files.write("notes.txt", "my notes");
    assert!(export(&notes).await.failure(1).contains("cannot use"));
    assert_eq!(fs::read_to_string(notes).unwrap(), "my notes");
    let unwritable = export(&files.file("missing/cursor")).await;
    assert!(unwritable.failure(1).contains("cannot write the cursor") && unwritable.stdout.is_empty());
}
