//! A stack's Envoy, which takes new routes without closing a connection.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use reqwest::Client;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::directory::{Directory, for_sockets, write_whole};
use super::servers::envoy;
use super::servers::port::Port;
use super::supervisor::{Program, Server};
use crate::config::oidc::OidcSettings;
use crate::config::serve::{check_timeout, trusted_hops};
use crate::registry::Registry;
use crate::tools::envoy_config::{Backends, EnvoyConfig, KeyPairFiles, LiveConfig, SignIn, Site};

const ENVOY: Program = Program { title: "Envoy", name: "envoy", kill_with: Signal::SIGKILL };
const UPDATE_WAIT: Duration = Duration::from_secs(15);
/// For Envoy's workers to follow its main thread, and for the checks that they began before that to reach the gate.
const SETTLE: Duration = Duration::from_millis(250);

/// Where requests come in, and where they go.
pub struct Front {
    pub port: Port,
    pub tls: Option<KeyPairFiles>,
    pub backends: Backends,
}

/// Envoy's files, and what they are made from.
pub struct Setup {
    front: Front,
    gate: SocketAddr,
    /// Wherever it is set up, so that an edit can add the first `session` route.
    sign_in: Option<SignIn>,
    folder: PathBuf,
    admin_socket: PathBuf,
}

pub struct Proxy {
    pub server: Server,
    setup: Setup,
    admin: Client,
    bootstrap: Value,
    /// Of the routes that Envoy is known to have.
    version: RefCell<Option<String>>,
}

impl Setup {
    pub async fn new(directory: &Directory, mut front: Front, gate: &Port, portal: &Port) -> Result<Self> {
        front.backends.portal = Some(portal.address().into());
        let folder = directory.folder("envoy")?;
        let sign_in = SignIn::from_env().await?;
        ensure!(
            sign_in.as_ref().is_none_or(|it| it.secret_file().is_file()),
            "{}: it names no file; put the client's secret in one, and give its path",
            crate::config::session::SECRET_FILE
        );
        Ok(Self { front, gate: gate.address(), sign_in, admin_socket: for_sockets(&folder)?.join("admin"), folder })
    }

    /// Writes the pages' files on the way.
    pub fn render(&self, registry: &Registry, also: Option<&Registry>) -> Result<LiveConfig> {
        let sites_of = |registry| self.front.backends.clone().sites(registry, None);
        let mut sites = sites_of(registry)?;
        let old_sites = also.map(sites_of).transpose()?.unwrap_or_default();
        sites.iter_mut().zip(old_sites).for_each(|(site, old)| site.bridge_from(&old));
        let config = EnvoyConfig {
            listen: self.front.port.address(),
            listener_tls: self.front.tls.clone(),
            admin: None,
            gates: vec![self.gate.into()],
            gate_tls: None,
            gate_timeout: check_timeout()?,
            trusted_hops: trusted_hops()?,
            sites,
            oidc: OidcSettings::from_env()?,
            sign_in: self.sign_in.clone(),
            mounted_at: None,
        };
        config.write_pages(&self.folder)?;
        config.live(&self.folder, &self.routes_file(), &self.admin_socket)
    }

    fn routes_file(&self) -> PathBuf {
        self.folder.join("routes.json")
    }
}

impl Proxy {
    pub fn start(directory: &Directory, setup: Setup, config: LiveConfig) -> Result<Self> {
        let LiveConfig { bootstrap, routes, version } = config;
        let file = setup.folder.join("envoy.json");
        write_whole(&file, &format!("{bootstrap:#}"))?;
        write_whole(&setup.routes_file(), &format!("{routes:#}"))?;
        let admin = Client::builder().unix_socket(setup.admin_socket.clone()).tls_certs_only([]).timeout(UPDATE_WAIT);
        let server = Server::start(ENVOY, directory, move || envoy::command(&file))?;
        Ok(Self { server, setup, admin: admin.build()?, bootstrap, version: Some(version).into() })
    }

    pub fn address(&self) -> SocketAddr {
        self.setup.front.port.address()
    }

    pub fn mismatches(&self, registry: &Registry) -> Vec<String> {
        self.setup.front.backends.mismatches(registry)
    }

    /// The portal's own host, if it has one: a name, or the start of one and `*`.
    pub fn portal_domain(&self, registry: &Registry) -> Option<String> {
        let sites = self.setup.front.backends.clone().sites(registry, None).ok()?;
        sites.iter().flat_map(Site::portal_domains).last().cloned()
    }

    pub async fn wait_until_ready(&self) -> Result<()> {
        let process = self.server.process();
        process.wait_until("ready", || self.says("ready", "LIVE")).await?;
        let version = self.version.borrow().clone().unwrap_or_default();
        ensure!(self.has(&version).await, "Envoy refused its routes. Its log ends:\n{}", process.log_tail());
        Ok(())
    }

    /// Returns once Envoy sends the gate what `registry` needs, and what `also` does.
    pub async fn serve(&self, registry: &Registry, also: Option<&Registry>) -> Result<()> {
        let LiveConfig { bootstrap, routes, version } = self.setup.render(registry, also)?;
        ensure!(bootstrap == self.bootstrap, "Envoy cannot take these routes as it runs; start `tollbook up` again");
        if self.version.borrow().as_ref() == Some(&version) {
            return Ok(());
        }
        self.version.take();
        write_whole(&self.setup.routes_file(), &format!("{routes:#}"))?;
        let process = self.server.process();
        let taken = timeout(UPDATE_WAIT, process.wait_until("updated", || self.has(&version))).await;
        taken.context("Envoy has not taken its new routes; see its log")??;
        sleep(SETTLE).await;
        self.version.replace(Some(version));
        Ok(())
    }

    async fn has(&self, version: &str) -> bool {
        self.says("stats?filter=version_text", version).await
    }

    async fn says(&self, path: &str, text: &str) -> bool {
        let answer = async { self.admin.get(format!("http://envoy/{path}")).send().await?.text().await };
        answer.await.is_ok_and(|answer| answer.contains(text))
    }
}
