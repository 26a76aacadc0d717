//! An export's cursor passes only the rows that have arrived.

use std::process::Stdio;

use super::*;

fn ids_in_file(path: &str) -> Vec<Uuid> {
    ids_in(&fs::read_to_string(path).unwrap_or_default())
}

async fn until_the_cursor_is_at(cursor: &str, id: Uuid) {
    let is_there = async || fs::read_to_string(cursor).is_ok_and(|text| text.contains(&id.to_string()));
    eventually("the cursor has moved", is_there).await;
}

#[tokio::test]
async fn a_follower_outlives_sighup_and_stops_when_its_standard_output_is_rotated_away() {
    let postgres = Postgres::start().await;
    let (files, gate) = (scratch(), postgres.connect(Role::Runtime).await);
    let (file, cursor) = (files.file("siem.jsonl"), files.file("cursor"));
    let export = || auditor(&postgres, &["export", "--cursor-file", &cursor]);

    for is_deleted in [true, false] {
        let mut command = export().args(&["--follow"]).into_command_appending(1, file.as_ref());
        let log = files.path().join(format!("deleted-{is_deleted}"));
        let follower = Process::spawn("the follower", &mut command, &log, Signal::SIGKILL).unwrap();
        until_the_cursor_is_at(&cursor, record(&gate).await).await;
        follower.signal(Signal::SIGHUP);
        until_the_cursor_is_at(&cursor, record(&gate).await).await;

        if is_deleted { fs::remove_file(&file) } else { fs::rename(&file, files.file("siem.jsonl.1")) }.unwrap();
        let after = record(&gate).await;

        assert_eq!(follower.exited().await.code(), Some(1));
        follower.log_line("--output FILE").await;
        assert_eq!(ids_in(&export().await.success()), [after]);
    }
}

#[tokio::test]
async fn output_follows_a_rotation_and_heads_each_file() {
    let postgres = Postgres::start().await;
    let (files, gate) = (scratch(), postgres.connect(Role::Runtime).await);
    let (file, cursor) = (files.file("siem.csv"), files.file("cursor"));
    let export = ["export", "--follow", "--format", "csv", "--cursor-file", &cursor, "--output", &file];
    let follower = start(auditor(&postgres, &export), &files, "follower");

    for is_deleted in [false, true, false] {
        let id = record(&gate).await;
        until_the_cursor_is_at(&cursor, id).await;
        let text = fs::read_to_string(&file).unwrap();
        let first_cells: Vec<_> = text.lines().map(|line| line.split(',').next().unwrap()).collect();
        assert_eq!(first_cells, ["event_id", &id.to_string()]);
        if is_deleted { fs::remove_file(&file) } else { fs::rename(&file, files.file("siem.csv.1")) }.unwrap();
        follower.signal(Signal::SIGHUP);
    }

    let once = files.file("once.jsonl");
    assert_eq!(auditor(&postgres, &["export", "--output", &once]).await.success(), "");
    assert_eq!(ids_in_file(&once), stored_ids(&postgres).await);
    let error = auditor(&postgres, &["export", "--output", &files.file("none/siem")]).await.failure(1);
    assert!(error.contains("its directory does not exist"), "{error}");
}

#[tokio::test]
async fn rows_that_a_pipes_reader_left_unread_are_exported_again() {
    let (postgres, files) = (Postgres::start().await, scratch());
    add_rows(&postgres, 20, "now() - n * interval '1 second'").await;
    let export = || auditor(&postgres, &["export", "--cursor-file", &files.file("cursor")]);

    let (reader, writer) = std::io::pipe().unwrap();
    let mut command = tokio::process::Command::from(export().into_command());
    let child = command.stdout(writer).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    eventually("the rows are in the pipe", async || rustix::io::ioctl_fionread(&reader).unwrap() > 0).await;
    drop(reader);
    let ended = tokio::time::timeout(local::process::WAIT_TIMEOUT, child.wait_with_output()).await.unwrap().unwrap();

    assert_eq!(ended.status.code(), Some(1));
    assert!(String::from_utf8(ended.stderr).unwrap().contains("reader left"));
    assert_eq!(ids_in(&export().await.success()), stored_ids(&postgres).await);
    assert_eq!(export().await.success(), "");
}
