//! `audit export --follow` into a file, under a supervisor that starts it again when it ends.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::history::Row;
use crate::support::local::process::WAIT_TIMEOUT;
use crate::support::*;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Follower {
    run: Mutex<Run>,
    deaths: Mutex<Vec<String>>,
    url: String,
    files: Scratch,
}

struct Run {
    process: Process,
    cursor_written_before: Option<(i64, i64)>,
    was_told_to_end: bool,
}

pub struct Export {
    pub text: String,
    /// The end of its log, each time that a running follower gave up.
    pub deaths: Vec<String>,
}

impl Follower {
    pub fn start(url: String) -> Arc<Self> {
        let files = scratch();
        let follower = Arc::new(Self { run: Mutex::new(run(&url, &files)), deaths: Mutex::default(), url, files });
        let supervised = Arc::downgrade(&follower);
        tokio::spawn(async move {
            while supervised.upgrade().map(|follower| follower.restart_if_ended()).is_some() {
                sleep(POLL_INTERVAL).await;
            }
        });
        follower
    }

    pub fn signal(&self, signal: Signal) {
        let mut run = self.run.lock().unwrap();
        run.was_told_to_end |= matches!(signal, Signal::SIGKILL | Signal::SIGTERM);
        run.process.signal(signal);
    }

    /// What it has written by the time that it gets to this row, or fails to.
    pub async fn export_until(&self, newest: &Row) -> Export {
        let (id, deadline) = (format!(r#""event_id":"{}""#, newest.event_id), Instant::now() + WAIT_TIMEOUT);
        loop {
            let mut text = fs::read_to_string(self.files.file("export")).unwrap();
            // It may be in the middle of a line.
            text.truncate(text.rfind('\n').map_or(0, |end| end + 1));
            if text.contains(&id) || Instant::now() > deadline {
                return Export { text, deaths: self.deaths.lock().unwrap().clone() };
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    fn restart_if_ended(&self) {
        let mut current = self.run.lock().unwrap();
        let Some(status) = current.process.exit_status() else { return };
        // One that cannot reach the database at its start exits with 1, before it writes the cursor.
        let never_ran = status.code() == Some(1) && cursor_written(&self.files) == current.cursor_written_before;
        if !current.was_told_to_end && !never_ran {
            let log = current.process.log();
            self.deaths.lock().unwrap().push(format!("{status}: {}", log.lines().last().unwrap_or_default()));
        }
        *current = run(&self.url, &self.files);
    }
}

fn run(url: &str, files: &Scratch) -> Run {
    let cursor_written_before = cursor_written(files);
    let mut command = tollbook(&["audit", "export", "--results", "--follow", "--cursor-file", &files.file("cursor")])
        .env("TOLLBOOK_DATABASE_URL", url)
        .into_command_appending(1, &files.path().join("export"));
    let process = Process::spawn("the follower", &mut command, &files.path().join("log"), Signal::SIGKILL).unwrap();
    Run { process, cursor_written_before, was_told_to_end: false }
}

fn cursor_written(files: &Scratch) -> Option<(i64, i64)> {
    fs::metadata(files.file("cursor")).ok().map(|file| (file.ctime(), file.ctime_nsec()))
}
