//! A real Envoy.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use nix::sys::signal::Signal;
use tokio::net::TcpStream;

use super::servers::envoy::command;
use super::servers::process::Process;

/// Runs Envoy on the configuration file `config`, and waits until it accepts connections on
/// `address`. Its own log and its access log go to `envoy.log` beside `config`.
pub async fn start(config: &Path, address: SocketAddr) -> Result<Process> {
    let envoy = Process::spawn("Envoy", &mut command(config)?, &config.with_file_name("envoy.log"), Signal::SIGKILL)?;
    envoy.wait_until("listening", || async move { TcpStream::connect(address).await.is_ok() }).await?;
    Ok(envoy)
}
