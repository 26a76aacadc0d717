//! The demo does everything by running this same binary, as an operator would.

use std::env;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// `tollbook ARGS`, with these variables and none of the user's own.
pub fn command(args: &[&str], variables: &[(&str, &str)]) -> Result<Command> {
    let mut command = Command::new(env::current_exe().context("cannot find the tollbook binary")?);
    command.args(args).env_clear().envs(variables.iter().copied());
    Ok(command)
}

/// Runs a command to its end, and returns what it printed on standard output.
pub async fn run(args: &[&str], variables: &[(&str, &str)]) -> Result<String> {
    let output = tokio::process::Command::from(command(args, variables)?).kill_on_drop(true).output().await?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`tollbook {}` failed: {}", args.join(" "), complaint.trim_end());
    Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
}
