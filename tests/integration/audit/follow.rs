//! `export --follow`.

use super::*;

#[tokio::test]
async fn a_row_that_commits_late_is_not_skipped_even_across_a_kill() {
    let postgres = Postgres::start().await;
    let files = scratch();
    let follow =
        |name| start(auditor(&postgres, &["export", "--follow", "--cursor-file", &files.file("cursor")]), &files, name);
    let (quick, slow) = (postgres.connect(Role::Runtime).await, postgres.connect(Role::Runtime).await);
    log_statements(&postgres).await;
    let first = record(&quick).await;
    let follower = follow("first");
    until_it_has(&follower, first).await;

    slow.batch_execute("BEGIN").await.unwrap();
    let (late, early) = (record(&slow).await, record(&quick).await);
    until_it_waits_for_a_writer(&postgres).await;
    slow.batch_execute("COMMIT").await.unwrap();
    assert_eq!(until_it_has(&follower, early).await, [first, late, early]);

    slow.batch_execute("BEGIN").await.unwrap();
    let (late, early) = (record(&slow).await, record(&quick).await);
    until_it_waits_for_a_writer(&postgres).await;
    follower.signal(Signal::SIGKILL);
    follower.exited().await;
    slow.batch_execute("COMMIT").await.unwrap();
    assert_eq!(until_it_has(&follow("second"), early).await, [late, early]);
}

#[tokio::test]
async fn it_outlasts_a_database_restart_and_resumes_after_a_stop_with_no_repeat() {
    let postgres = Postgres::start().await;
    let files = scratch();
    let follow =
        |name| start(auditor(&postgres, &["export", "--follow", "--cursor-file", &files.file("cursor")]), &files, name);
    let add = async || record(&postgres.connect(Role::Runtime).await).await;
    let follower = follow("first");
    let before = add().await;
    until_it_has(&follower, before).await;

    postgres.restart().await;
    let after = add().await;
    assert_eq!(until_it_has(&follower, after).await, [before, after]);
    follower.log_line("Trying again").await;

    follower.signal(Signal::SIGTERM);
    assert!(follower.exited().await.success());
    let meanwhile = add().await;
    assert_eq!(until_it_has(&follow("second"), meanwhile).await, [meanwhile]);
}

#[tokio::test]
async fn a_backlog_is_written_no_faster_than_the_rate() {
    let (postgres, files) = (Postgres::start().await, scratch());
    add_rows(&postgres, 5_001, "timestamptz '2025-01-01Z' + n * interval '1 second'").await;

    let follower = start(auditor(&postgres, &["export", "--follow", "--max-rate", "1"]), &files, "paced");
    follower.log_line("rows are waiting").await;
    // Time enough for one that is not paced to write them all.
    assert_eq!(ids_in(&auditor(&postgres, &["export"]).await.stdout).len(), 5_001);
    follower.signal(Signal::SIGTERM);

    assert!(follower.exited().await.success());
    assert_eq!(ids_in(&follower.log()).len(), 5_000);
}
