//! Follows `docs/rollout.md` word for word: each `sh` block runs in one shell, and must print the
//! `text` block after it, or nothing where there is none.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::*;

const GUIDE: &str = include_str!("../../docs/rollout.md");
const END_OF_STEP: &str = "--- end of step ---\n";
const ANYTHING: char = '…';

struct Step {
    commands: &'static str,
    shown: &'static str,
}

#[tokio::test]
async fn the_guide_takes_an_api_from_its_description_through_shadow_mode_to_enforcement() {
    let postgres = Postgres::start().await;
    let (files, ports) = (scratch(), [(); 4].map(|()| free_port()));
    let [api, proxy, gate, ops] = ports.each_ref().map(|port| port.address().to_string());
    let own_values = Variables::new()
        .with("GATE_DATABASE", postgres.url(Role::Runtime))
        .with("ADMIN_DATABASE", postgres.url(Role::Admin))
        .with("API", api)
        .with("PROXY", proxy)
        .with("TOLLBOOK_LISTEN", gate)
        .with("TOLLBOOK_OPS_LISTEN", ops);

    // The first block is the one that readers are told to change.
    let mut steps = steps();
    let asked_for = steps.remove(0).commands.lines().map(|line| line.trim_start_matches("export ").split('=').next());
    let mut asked_for: Vec<_> = asked_for.flatten().collect();
    asked_for.sort_unstable();
    assert_eq!(asked_for, own_values.0.keys().collect::<Vec<_>>());

    let printed = follow(&steps, &own_values, &files).await;
    let printed: Vec<_> = printed.split_terminator(END_OF_STEP).collect();
    assert_eq!(printed.len(), steps.len(), "{printed:#?}");
    let differences: String = (steps.iter().zip(printed))
        .filter(|(step, printed)| !reads_as(printed, step.shown))
        .map(|(step, printed)| {
            format!("\n{}--- printed:\n{printed}--- the guide shows:\n{}", step.commands, step.shown)
        })
        .collect();
    assert!(differences.is_empty(), "{differences}");

    let rows = postgres.audit_rows().await;
    let requests = rows.iter().filter(|row| row.authentication_id.as_deref() != Some("admin:cli"));
    assert_eq!(
        requests.map(|row| (row.enforced, row.reasons[0].as_str())).collect::<Vec<_>>(),
        [
            (false, "static_token_mismatch"),
            (false, "static_token_mismatch"),
            (false, "role_grant"),
            (false, "role_grant"),
            (true, "role_grant"),
            (true, "permission_missing"),
            (true, "project_not_found"),
            (true, "static_token_mismatch"),
        ]
    );
}

fn steps() -> Vec<Step> {
    let mut steps = Vec::<Step>::new();
    for block in GUIDE.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => steps.push(Step { commands, shown: "" }),
            ("text", shown) => steps.last_mut().unwrap().shown = shown,
            (other, _) => panic!("a `{other}` block would be neither run nor compared"),
        }
    }
    steps
}

/// Everything that the shell printed.
async fn follow(steps: &[Step], variables: &Variables, files: &Scratch) -> String {
    symlink(BINARY, files.file("tollbook")).unwrap();
    symlink(local::tools::envoy().unwrap(), files.file("envoy")).unwrap();
    let commands = steps.iter().map(|step| format!("{}printf %s '{END_OF_STEP}'\n", step.commands));
    let script = format!("trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT\n{}", commands.collect::<String>());

    let mut bash = Command::new("bash");
    bash.arg(files.write("guide.sh", script))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env_clear()
        .env("PATH", format!("{}:{}", files.path().display(), std::env::var("PATH").unwrap()))
        .env("TMPDIR", files.path())
        .envs(&variables.0);
    let shell = Process::spawn("the guide", &mut bash, &files.path().join("shell.log"), Signal::SIGTERM).unwrap();
    shell.exited().await;
    shell.log()
}

/// Line for line, but for the width of a table's columns.
fn reads_as(printed: &str, shown: &str) -> bool {
    let [printed, shown] = [printed, shown]
        .map(|text| text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>());
    printed.len() == shown.len() && printed.iter().zip(&shown).all(|(line, pattern)| fits(line, pattern))
}

fn fits(line: &str, pattern: &str) -> bool {
    let Some((start, more)) = pattern.split_once(ANYTHING) else { return line == pattern };
    line.strip_prefix(start)
        .is_some_and(|rest| (1..=rest.len()).any(|n| rest.get(n..).is_some_and(|it| fits(it, more))))
}
