//! The signals that ask a long-running command to stop.

use std::io;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// SIGTERM, from a supervisor.
    Terminate,
    /// Ctrl-C, from a person.
    Interrupt,
}

pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    /// From here on, neither signal kills the process.
    pub fn listen() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    pub async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.terminate.recv() => Stop::Terminate,
            _ = self.interrupt.recv() => Stop::Interrupt,
        }
    }

    /// Gives proxies time to move away from a server that is no longer ready. Ctrl-C or another signal skips that.
    pub async fn drain(&mut self, stop: Stop, drain: Duration) {
        if stop == Stop::Terminate {
            tracing::info!(?drain, "no longer ready, and serving while proxies move away");
            drop(timeout(drain, self.next()).await);
        }
    }
}
