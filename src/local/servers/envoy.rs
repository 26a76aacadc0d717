//! A real Envoy.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::tools;

/// Runs Envoy on the configuration file `config`.
pub fn command(config: &Path) -> Result<Command> {
    let mut command = Command::new(tools::envoy()?);
    command
        .arg("--config-path")
        .arg(config)
        // Hot restart would make this Envoy clash with any other on the machine.
        .arg("--disable-hot-restart")
        .args(["--concurrency", "1"])
        .args(["--log-level", "warning"])
        .args(["--file-flush-interval-msec", "200"]);
    Ok(command)
}
