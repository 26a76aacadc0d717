//! A stack's gate, which runs on a snapshot of the routes: it can start again while an edit to them is broken.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use nix::sys::signal::Signal;
use reqwest::Client;

use super::directory::Directory;
use super::servers::process::POLL_INTERVAL;
use super::supervisor::{Program, Server};
use super::{commands, variables};
use crate::config::env::Variables;
use crate::registry::{Files, SNAPSHOT};

const GATE: Program = Program { title: "the gate", name: "gate", kill_with: Signal::SIGKILL };
const RELOAD_WAIT: Duration = Duration::from_secs(15);
const REFUSALS: &str = r#"tollbook_registry_reloads_total{result="refused"}"#;

pub struct Gate {
    pub server: Server,
    directory: Directory,
    ops: SocketAddr,
    client: Client,
}

impl Gate {
    pub fn start(
        directory: &Directory,
        routes: &Files,
        mut variables: Variables,
        ops: SocketAddr,
        client: &Client,
    ) -> Result<Self> {
        directory.write_json(&snapshot(), routes)?;
        use_snapshot(directory, &mut variables);
        let server = Server::start(GATE, directory, move || Ok(commands::command(&["serve"], &variables)))?;
        Ok(Self { server, directory: directory.clone(), ops, client: client.clone() })
    }

    pub async fn wait_until_ready(&self) -> Result<()> {
        self.server.process().wait_until("ready", || async { self.get("readyz").await.is_some() }).await
    }

    /// Returns once the gate has recorded `new` and decides by it. After an error it is back on `old`.
    pub async fn reload(&self, old: &Files, new: &Files) -> Result<()> {
        let result = self.load(new).await;
        if result.is_err() {
            self.directory.write_json(&snapshot(), old)?;
            // It goes on trying routes that it could not record, until it is given others.
            let is_settled = self.get("metrics").await.is_none() || result.as_ref().is_err_and(|it| it.is::<Refused>());
            if !is_settled {
                self.server.process().signal(Signal::SIGHUP);
            }
        }
        result
    }

    async fn load(&self, routes: &Files) -> Result<()> {
        let refusals = |metrics: &str| metrics.lines().find(|line| line.starts_with(REFUSALS)).map(str::to_owned);
        // A gate that does not answer yet would die of the signal.
        let Some(before) = self.get("metrics").await else { bail!("the gate is not running") };
        let process = self.server.process();
        self.directory.write_json(&snapshot(), routes)?;
        process.signal(Signal::SIGHUP);
        let deadline = Instant::now() + RELOAD_WAIT;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            process.ensure_running()?;
            match self.get("metrics").await {
                Some(now) if now.contains(routes.digest()) => return Ok(()),
                Some(now) if refusals(&now) != refusals(&before) => {
                    if let Some(refused) = Refused::in_log(&process.log_tail()) {
                        return Err(refused.into());
                    }
                }
                _ => {}
            }
            ensure!(Instant::now() < deadline, "the gate has not recorded them; see its log, and the database's");
        }
    }

    async fn get(&self, path: &str) -> Option<String> {
        let response = self.client.get(format!("http://{}/{path}", self.ops)).send().await.ok()?;
        response.error_for_status().ok()?.text().await.ok()
    }
}

/// Only the gate reads the files that routes name, so only it can say what is wrong with those.
#[derive(Debug, thiserror::Error)]
#[error("the gate refused them: {0}")]
struct Refused(String);

impl Refused {
    fn in_log(log: &str) -> Option<Self> {
        let line = log.lines().rfind(|line| line.contains("cannot reload the registry"))?;
        Some(Self(line.split_once("problem=").map_or(line, |(_, problem)| problem).to_owned()))
    }
}

/// Has a server read the routes that are in force, and leaves it to the stack to say when they change.
pub fn use_snapshot(directory: &Directory, variables: &mut Variables) {
    variables::set(variables, "TOLLBOOK_ROUTES", directory.file(&snapshot()).display());
    variables::set(variables, "TOLLBOOK_ROUTES_WATCH", false);
}

fn snapshot() -> String {
    format!("routes.{SNAPSHOT}")
}
