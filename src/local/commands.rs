//! A stack does its work by running this same binary, as an operator would.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::config::env::Variables;

/// Still this release when an upgrade has replaced the file, and the schema is still this release's.
const OURSELVES: &str = "/proc/self/exe";

/// `tollbook ARGS`, with these variables and no others.
pub fn command(args: &[&str], variables: &Variables) -> Command {
    let installed = std::env::current_exe().ok().filter(|path| is_same_file(path, Path::new(OURSELVES)));
    let mut command = Command::new(installed.unwrap_or_else(|| OURSELVES.into()));
    command.arg0("tollbook").args(args).env_clear().envs(variables);
    command
}

/// Runs a command to its end, and returns what it printed on standard output.
pub async fn run(args: &[&str], variables: &Variables) -> Result<String> {
    let mut command = tokio::process::Command::from(command(args, variables));
    let output = command.process_group(0).kill_on_drop(true).output().await.context("cannot run tollbook")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = complaint.trim_end().trim_start_matches("error: ");
    ensure!(output.status.success(), "`tollbook {}` failed: {complaint}", args.join(" "));
    Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let [one, other] = [one, other].map(|path| path.metadata().ok().map(|found| (found.dev(), found.ino())));
    one.is_some() && one == other
}
