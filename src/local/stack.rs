//! An installation's servers: started in order, kept running, and stopped in order.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::select_all;
use nix::sys::signal::Signal;
use reqwest::Client;
use tokio::time::timeout;

use super::database::{Database, Wanted};
use super::directory::{Directory, Lock};
use super::gate::{self, Gate};
use super::notice::notice;
use super::proxy::{Front, Proxy, Setup};
use super::routes::Routes;
use super::sealer::{self, Sealer};
use super::servers::port::Port;
use super::supervisor::{Program, Server};
use super::{commands, restored, variables};
use crate::config;
use crate::config::env::Variables;
use crate::domain::pepper::Pepper;
use crate::gate::assertions::KEY_VARIABLE;
use crate::store::bootstrap::Login;

/// The variables that the gate last ran with, for other commands.
pub const SETTINGS: &str = "settings.json";
const ASSERTION_KEY: &str = "assertion-key";
const PORTAL: Program = Program { title: "the portal", name: "portal", kill_with: Signal::SIGKILL };
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const LAST_SEAL_WAIT: Duration = Duration::from_secs(10);

pub struct Plan {
    pub front: Front,
    pub ports: Ports,
    pub database: Wanted,
    pub routes: PathBuf,
    /// For the gate and the portal, besides those that the stack sets.
    pub variables: Variables,
}

/// Those behind Envoy.
pub struct Ports {
    pub gate: Port,
    pub ops: Port,
    pub portal: Port,
}

/// Dropping it kills the servers, from front to back.
pub struct Stack {
    pub proxy: Proxy,
    portal: Option<Server>,
    pub gate: Gate,
    pub database: Database,
    pub sealer: Sealer,
    pub routes: Routes,
    pub ports: Ports,
    pub directory: Directory,
    pub client: Client,
    variables: Variables,
    _lock: Lock,
}

impl Stack {
    /// All but the portal and the sealer. From here on this process reads the gate's settings as its own.
    pub async fn start(directory: Directory, lock: Lock, plan: Plan) -> Result<Self> {
        let Plan { front, ports, database, routes, mut variables } = plan;
        variables::set(&mut variables, "TOLLBOOK_LISTEN", ports.gate.address());
        variables::set(&mut variables, "TOLLBOOK_OPS_LISTEN", ports.ops.address());
        variables::set(&mut variables, config::portal::LISTEN, ports.portal.address());
        variables::set(&mut variables, "TOLLBOOK_ROUTES", routes.display());
        provide_assertion_key(&directory, &mut variables)?;
        config::env::replace(variables.clone());
        let routes = Routes::read(routes)?;
        let setup = Setup::new(&directory, front, &ports.gate, &ports.portal).await?;
        let envoy_config = setup.render(&routes.registry, None)?;

        // The gate and the portal are not told of it.
        let mut with_key = variables.clone();
        let verifiers = sealer::provide_key(&directory, &mut with_key, directory.read_json(SETTINGS)?)?;

        let database = Database::start(&directory, database, &variables).await?;
        directory.write_json(SETTINGS, &variables::to_keep(&with_key))?;
        let as_owner = database.logins.variables(Login::Owner, &with_key)?;
        let replaced = restored::replace_log_of_a_copy(&directory, &as_owner, database.logins.is_private()).await?;
        let verifiers = replaced.map_or(verifiers, |new| vec![new]);
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(REQUEST_TIMEOUT).build()?;
        let as_gate = database.logins.variables(Login::Runtime, &variables)?;
        let gate = Gate::start(&directory, &routes.files, as_gate, ports.ops.address(), &client)?;
        // The port opens only once a request can be decided.
        gate.wait_until_ready().await?;
        let proxy = Proxy::start(&directory, setup, envoy_config)?;
        let as_archivist = database.logins.variables(Login::Archivist, &with_key)?;
        let sealer =
            Sealer { variables: as_archivist, seals: directory.path().join("seals.txt"), verifiers, follower: None };
        Ok(Self {
            proxy,
            portal: None,
            gate,
            database,
            sealer,
            routes,
            ports,
            directory,
            client,
            variables,
            _lock: lock,
        })
    }

    pub fn start_portal(&mut self) -> Result<()> {
        let mut variables = self.database.logins.variables(Login::Admin, &self.variables)?;
        gate::use_snapshot(&self.directory, &mut variables);
        let portal = Server::start(PORTAL, &self.directory, move || Ok(commands::command(&["portal"], &variables)))?;
        self.portal = Some(portal);
        Ok(())
    }

    pub async fn wait_for_portal(&self) -> Result<()> {
        let Some(portal) = &self.portal else { return Ok(()) };
        let probe = format!("http://{}/readyz", self.ports.portal.address());
        let is_ready = || async { self.client.get(&probe).send().await.is_ok_and(|it| it.status().is_success()) };
        portal.process().wait_until("ready", is_ready).await
    }

    /// Runs `tollbook ARGS` as the administrator, and returns what it printed.
    pub async fn admin(&self, args: &[&str]) -> Result<String> {
        commands::run(args, &self.database.logins.variables(Login::Admin, &self.variables)?).await
    }

    pub async fn keep_running(&mut self) -> Infallible {
        let postgres = self.database.private.as_ref().map(|private| &private.server);
        let servers = [&self.proxy.server, &self.gate.server].into_iter().chain(&self.portal).chain(postgres);
        let servers = servers.chain(&self.sealer.follower);
        tokio::select! {
            (never, ..) = select_all(servers.map(|server| Box::pin(server.keep_running()))) => never,
            never = self.routes.follow_edits(&self.gate, &self.proxy) => never,
            never = self.sealer.keep_up() => never,
        }
    }

    /// Leaves every row sealed, and the private database shut down cleanly.
    pub async fn stop(self) {
        for server in
            [&self.proxy.server, &self.gate.server].into_iter().chain(&self.portal).chain(&self.sealer.follower)
        {
            server.stop().await;
        }
        if !matches!(timeout(LAST_SEAL_WAIT, self.sealer.seal()).await, Ok(Ok(()))) {
            notice("The last rows are not sealed yet. The next start will seal them.");
        }
        if let Some(private) = &self.database.private {
            private.server.stop().await;
        }
    }
}

/// Unless the user has one.
fn provide_assertion_key(directory: &Directory, variables: &mut Variables) -> Result<()> {
    if variables.keys().any(|name| variables::is_same_setting(name, KEY_VARIABLE)) {
        return Ok(());
    }
    if directory.read(ASSERTION_KEY)?.is_none() {
        directory.write(ASSERTION_KEY, Pepper::generate()?.expose())?;
    }
    variables::set(variables, &format!("{KEY_VARIABLE}_FILE"), directory.file(ASSERTION_KEY).display());
    Ok(())
}
