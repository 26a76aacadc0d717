//! A real Envoy.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use nix::sys::signal::Signal;
use tokio::net::TcpStream;

use super::process::Process;
use super::tools;

/// Runs Envoy on the configuration file `config`, and waits until it accepts connections on
/// `address`. Its own log and its access log go to `envoy.log` beside `config`.
pub async fn start(config: &Path, address: SocketAddr) -> Result<Process> {
    let mut command = Command::new(tools::envoy()?);
    command
        .arg("--config-path")
        .arg(config)
        // Hot restart would make this Envoy clash with any other on the machine.
        .arg("--disable-hot-restart")
        .args(["--concurrency", "1"])
        .args(["--log-level", "warning"])
        .args(["--file-flush-interval-msec", "200"]);
    let log = config.with_file_name("envoy.log");
    let envoy = Process::spawn("Envoy", &mut command, &log, Signal::SIGKILL)?;
    envoy.wait_until("listening", || async move { TcpStream::connect(address).await.is_ok() }).await?;
    Ok(envoy)
}
