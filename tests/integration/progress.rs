//! Long commands on a terminal.

use std::process::Command;

use crate::support::*;

/// Runs a command on a terminal of its own, and copies what that shows.
const TERMINAL: &str = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
const ERASE_LINE: &str = "\x1b[2K";

#[tokio::test]
async fn a_command_that_takes_long_says_what_it_does_but_only_on_a_terminal() {
    let (postgres, files) = (Postgres::start().await, scratch());
    let apply = format!("access apply {}", files.write("access.yaml", "{version: 1, projects: {lab: {grants: []}}}"));
    let export = format!("audit export --output {}", files.file("export"));
    let commands = [
        (apply.as_str(), "Making the change [00:"),
        (export.as_str(), "Exporting [00:"),
        ("audit list", "Searching [00:"),
        ("audit summary", "Counting [00:"),
        ("usage", "Reading [00:"),
        ("explain GET /api/v3/projects/default/runs --as api_app:ci", "Looking up the caller [00:"),
    ];
    let invocation = |words: &str| postgres.tollbook(Role::Admin, &words.split(' ').collect::<Vec<_>>());
    let invocation = |words: &str| invocation(words).env("TOLLBOOK_PEPPER", PEPPER);
    let on_a_terminal = |(number, (words, _)): (usize, &(&str, &str))| {
        let plain = invocation(words).into_command();
        let mut terminal = Command::new("python3");
        terminal.args(["-c", TERMINAL, BINARY]).args(plain.get_args()).env("TERM", "xterm");
        terminal.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Process::spawn(words, &mut terminal, &files.path().join(number.to_string()), Signal::SIGKILL).unwrap()
    };
    let holder = postgres.connect(Role::Owner).await;
    holder.batch_execute("BEGIN; LOCK ql3.security_audit_events, ql3.identity_subjects").await.unwrap();

    let piped = tokio::spawn(invocation("audit export").into_future());
    let running: Vec<_> = commands.iter().enumerate().map(on_a_terminal).collect();
    for (process, (words, shown)) in running.iter().zip(commands) {
        eventually(&format!("{words} shows progress"), async || process.log().contains(shown)).await;
    }
    holder.batch_execute("COMMIT").await.unwrap();

    for (process, (_, shown)) in running.iter().zip(commands) {
        process.exited().await;
        let screen = process.log();
        assert!(screen.rfind(ERASE_LINE) > screen.rfind(shown), "{screen:?}");
    }
    assert!(!piped.await.unwrap().stderr.contains("Exporting"));
}
