//! Follows a guide word for word: each `sh` block runs in one shell, and must print the `text` block
//! after it, or nothing where there is none.

use std::os::unix::fs::symlink;
use std::process::Command;

use super::{BINARY, Process, Scratch, Signal, Variables, local, scratch, servers};

const END_OF_STEP: &str = "--- end of step ---\n";
const ANYTHING: char = '…';

struct Step<'a> {
    commands: &'a str,
    shown: &'a str,
}

/// `own_values` stand in for the first block, which is the one that readers are told to change.
pub async fn follow_guide(guide: &str, own_values: &Variables) {
    let mut steps = steps(guide);
    let asked_for = steps.remove(0).commands.lines().map(|line| line.trim_start_matches("export ").split('=').next());
    let mut asked_for: Vec<_> = asked_for.flatten().collect();
    asked_for.sort_unstable();
    assert_eq!(asked_for, own_values.0.keys().collect::<Vec<_>>());

    let printed = run(&steps, own_values, &scratch()).await;
    let printed: Vec<_> = printed.split_terminator(END_OF_STEP).collect();
    assert_eq!(printed.len(), steps.len(), "{printed:#?}");
    let differences: String = (steps.iter().zip(printed))
        .filter(|(step, printed)| !reads_as(printed, step.shown))
        .map(|(step, printed)| {
            format!("\n{}--- printed:\n{printed}--- the guide shows:\n{}", step.commands, step.shown)
        })
        .collect();
    assert!(differences.is_empty(), "{differences}");
}

fn steps(guide: &str) -> Vec<Step<'_>> {
    let mut steps = Vec::<Step<'_>>::new();
    for block in guide.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => steps.push(Step { commands, shown: "" }),
            ("text", shown) => steps.last_mut().unwrap().shown = shown,
            (other, _) => panic!("a `{other}` block would be neither run nor compared"),
        }
    }
    steps
}

/// Everything that the shell printed.
async fn run(steps: &[Step<'_>], variables: &Variables, files: &Scratch) -> String {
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
        .envs(servers().0)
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
