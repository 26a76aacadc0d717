//! Starts the demo's servers, each after those that it needs.

use std::fs;
use std::io::{ErrorKind, Write};
use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Result, anyhow};
use nix::sys::signal::Signal;
use tokio::net::TcpListener;

use super::issuer::{self, Issuer};
use super::local::port::Port;
use super::local::postgres::{ADMIN_LOGIN, Cluster, OWNER_LOGIN, RUNTIME_LOGIN};
use super::local::process::{PATIENCE, Process, Scratch};
use super::local::{envoy, tools};
use super::{backend, cli};
use crate::domain::pepper::Pepper;
use crate::domain::secret::Secret;

/// Every port is on 127.0.0.1, and 0 stands for any free one.
#[derive(Clone, Copy, clap::Args)]
pub struct PortNumbers {
    /// Envoy's port, for the console and the API; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 8080)]
    port: u16,
    /// The gate's gRPC port
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    authz_port: u16,
    /// The gate's port for probes and metrics
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    ops_port: u16,
    /// The sample backend's port
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    backend_port: u16,
    /// PostgreSQL's port
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    postgres_port: u16,
}

/// Fields are dropped in order: the servers from front to back, then their files.
pub struct Stack {
    pub envoy: Process,
    pub gate: Process,
    pub postgres: Process,
    pub cluster: Cluster,
    pub issuer: Issuer,
    pub secrets: Secrets,
    pub client: reqwest::Client,
    pub files: Scratch,
    pub front: Port,
    pub ops: Port,
}

pub struct Secrets {
    pub pepper: Secret,
    pub static_token: Secret,
    pub policy_write_token: Secret,
}

impl Stack {
    pub async fn start(out: &mut impl Write, numbers: PortNumbers) -> Result<Self> {
        // What is most likely to be wrong is found before anything starts.
        tools::envoy()?;
        let front = claim(numbers.port, "--port")?;
        let authz = claim(numbers.authz_port, "--authz-port")?;
        let ops = claim(numbers.ops_port, "--ops-port")?;
        let backend = claim(numbers.backend_port, "--backend-port")?;
        let cluster = Cluster::new(claim(numbers.postgres_port, "--postgres-port")?)?;
        let files = Scratch::new()?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build()?;
        let random = Pepper::generate;
        let secrets = Secrets { pepper: random()?, static_token: random()?, policy_write_token: random()? };

        writeln!(out, "Starting Tollbook on this machine alone, with a database that lasts until it stops.\n")?;
        let mut started =
            |name: &str, at: &dyn ToString, job: &str| writeln!(out, "   {name:<16}{:<25}{job}", at.to_string());

        let postgres = start_database(&cluster).await?;
        let name = format!("PostgreSQL {}", cluster.programs.major_version);
        started(&name, &cluster.port.address(), "keeps keys, roles and the audit")?;

        let issuer = Issuer::start().await?;
        started("OIDC issuer", &issuer.url, "a sample, which signs users' tokens")?;

        tokio::spawn(axum::serve(TcpListener::bind(backend.address()).await?, backend::router()).into_future());
        started("Backend", &backend.address(), "a sample, with no auth code in it")?;

        let ca_file = files.path().join("issuer.pem");
        fs::write(&ca_file, &issuer.certificate_pem)?;
        let variables = [
            ("TOLLBOOK_LISTEN", &*authz.address().to_string()),
            ("TOLLBOOK_OPS_LISTEN", &ops.address().to_string()),
            ("TOLLBOOK_DATABASE_URL", &cluster.url(RUNTIME_LOGIN)),
            ("TOLLBOOK_PEPPER", secrets.pepper.expose()),
            ("TOLLBOOK_TOKEN", secrets.static_token.expose()),
            ("TOLLBOOK_POLICY_WRITE_TOKEN", secrets.policy_write_token.expose()),
            ("TOLLBOOK_OIDC_ISSUER", &issuer.url),
            ("TOLLBOOK_OIDC_CLIENT_ID", issuer::CLIENT_ID),
            ("TOLLBOOK_OIDC_ALLOWED_GROUPS", issuer::GROUP),
            ("TOLLBOOK_OIDC_CA_FILE", &ca_file.to_string_lossy()),
        ];
        let mut serve = cli::command(&["serve"], &variables)?;
        let gate = Process::spawn("the gate", &mut serve, &files.path().join("gate.log"), Signal::SIGKILL)?;
        gate.wait_until("ready", || is_ready(&client, ops.address())).await?;
        started("Tollbook", &authz.address(), "decides, and commits a row before it answers")?;

        let envoy = start_envoy(files.path(), &variables, [&front, &authz, &backend].map(Port::address)).await?;
        started("Envoy", &front.address(), "asks Tollbook about every request")?;

        Ok(Self { envoy, gate, postgres, cluster, issuer, secrets, client, files, front, ops })
    }

    /// Runs `tollbook WORDS` as the administrator, and returns what it printed.
    pub async fn admin(&self, words: &str) -> Result<String> {
        let url = self.cluster.url(ADMIN_LOGIN);
        let variables = [("TOLLBOOK_DATABASE_URL", &*url), ("TOLLBOOK_PEPPER", self.secrets.pepper.expose())];
        cli::run(&words.split(' ').collect::<Vec<_>>(), &variables).await
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.front.address())
    }
}

fn claim(number: u16, flag: &str) -> Result<Port> {
    if number == 0 {
        return Port::free();
    }
    Port::claim(number).map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("port {number} is already in use; choose another with {flag}, or `{flag} 0` for any free one")
        }
        _ => anyhow!("cannot listen on port {number} ({error}); choose another with {flag}"),
    })
}

async fn start_database(cluster: &Cluster) -> Result<Process> {
    cluster.initialize(&[]).await?;
    let postgres = cluster.start(&[]).await?;
    cluster.create_database().await?;
    cli::run(&["migrate"], &[("TOLLBOOK_DATABASE_URL", &cluster.url(OWNER_LOGIN))]).await?;
    cluster.create_logins().await?;
    Ok(postgres)
}

async fn is_ready(client: &reqwest::Client, ops: SocketAddr) -> bool {
    client.get(format!("http://{ops}/readyz")).send().await.is_ok_and(|response| response.status().is_success())
}

async fn start_envoy(directory: &Path, variables: &[(&str, &str)], addresses: [SocketAddr; 3]) -> Result<Process> {
    let [front, gate, backend] = addresses;
    let args = [
        "envoy-config",
        &format!("--listen={front}"),
        &format!("--authz={gate}"),
        &format!("--usage-backend={backend}"),
        &format!("--api-backend={backend}"),
        &format!("--out={}", directory.display()),
    ];
    cli::run(&args, variables).await?;
    envoy::start(&directory.join("envoy.yaml"), front).await
}
