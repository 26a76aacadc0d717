//! A stack in a temporary directory, in front of the sample backend and beside the sample issuer.

use std::fs;
use std::io::Write;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;
use tokio_postgres::{Client, Config, NoTls};

use super::backend;
use super::issuer::{self, Issuer};
use crate::config::env::Variables;
use crate::domain::pepper::Pepper;
use crate::domain::secret::Secret;
use crate::local::database::Wanted;
use crate::local::directory::Directory;
use crate::local::proxy::Front;
use crate::local::servers::port::Port;
use crate::local::servers::process::Scratch;
use crate::local::servers::tools;
use crate::local::stack::{Plan, Ports, Stack};
use crate::registry;
use crate::tools::envoy_config::Backends;

const DATABASE: &str = "tollbook";
/// Its members administer the portal.
const ADMIN_GROUP: &str = "security";

/// Every port is on 127.0.0.1, and 0 stands for any free one.
#[derive(Clone, Copy, clap::Args)]
pub struct PortNumbers {
    /// Envoy's port, for the pages and the API; 0 picks a free one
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

/// Fields are dropped in order: the servers, then their files.
pub struct Demo {
    pub stack: Stack,
    pub issuer: Issuer,
    pub secrets: Secrets,
    _files: Scratch,
}

pub struct Secrets {
    pub static_token: Secret,
    pub policy_write_token: Secret,
}

impl Demo {
    pub async fn start(out: &mut impl Write, numbers: PortNumbers) -> Result<Self> {
        // What is most likely to be wrong is found before anything starts.
        tools::envoy()?;
        let claim = |number, flag| Port::chosen((Ipv4Addr::LOCALHOST, number).into(), flag);
        let port = claim(numbers.port, "--port")?;
        let (gate, ops) = (claim(numbers.authz_port, "--authz-port")?, claim(numbers.ops_port, "--ops-port")?);
        let backend = claim(numbers.backend_port, "--backend-port")?.address();
        let postgres = claim(numbers.postgres_port, "--postgres-port")?;
        let random = Pepper::generate;
        let secrets = Secrets { static_token: random()?, policy_write_token: random()? };

        writeln!(out, "Starting Tollbook on this machine alone, with a database that lasts until it stops.\n")?;
        tokio::spawn(axum::serve(TcpListener::bind(backend).await?, backend::router()).into_future());
        let issuer = Issuer::start().await?;
        let files = Scratch::new()?;
        let (directory, lock) = Directory::take(files.path()).await?;
        let sample = || Some(backend.into());
        let plan = Plan {
            front: Front {
                port,
                tls: None,
                backends: Backends { api: sample(), usage: sample(), ..Backends::default() },
            },
            ports: Ports { gate, ops, portal: Port::free()? },
            database: Wanted { given: None, name: DATABASE.parse()?, pepper: None, port: Some(postgres) },
            routes: write_routes(&directory)?,
            variables: variables(&directory, &issuer, &secrets)?,
        };
        let stack = Stack::start(directory, lock, plan).await?;
        stack.proxy.wait_until_ready().await?;

        let version = tools::postgres()?.major_version;
        for (name, at, job) in [
            (&*format!("PostgreSQL {version}"), stack.database.logins.hosts(), "keeps keys, roles and the audit"),
            ("OIDC issuer", &issuer.url, "a sample, which signs users' tokens"),
            ("Backend", &backend.to_string(), "a sample, with no auth code in it"),
            ("Tollbook", &stack.ports.gate.address().to_string(), "decides, and commits a row before it answers"),
            ("Envoy", &stack.proxy.address().to_string(), "asks Tollbook about every request"),
        ] {
            writeln!(out, "   {name:<16}{at:<25}{job}")?;
        }
        Ok(Self { stack, issuer, secrets, _files: files })
    }

    /// Runs `tollbook WORDS` as the administrator, and returns what it printed.
    pub async fn admin(&self, words: &str) -> Result<String> {
        self.stack.admin(&words.split(' ').collect::<Vec<_>>()).await
    }

    pub async fn superuser(&self) -> Result<Client> {
        let login = self.stack.database.private.as_ref().and_then(|private| private.administrator.hosts.first());
        connect(login.context("the demo has no database")?.clone().dbname(DATABASE)).await
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.stack.proxy.address())
    }
}

pub async fn connect(login: &Config) -> Result<Client> {
    let (client, connection) = login.connect(NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// The built-in registry, in which an agent may now ask to start a run, and the sample teams' own.
fn write_routes(directory: &Directory) -> Result<std::path::PathBuf> {
    let built_in =
        registry::BUILT_IN.replace("run.start: { role: operator }", "run.start: { role: operator, approval: agents }");
    ensure!(built_in != registry::BUILT_IN, "the built-in registry has no run.start for operators");
    let routes = directory.path().join("routes");
    fs::create_dir(&routes)?;
    fs::write(routes.join("built-in.yaml"), built_in)?;
    fs::write(routes.join("teams.yaml"), include_str!("teams/routes.yaml"))?;
    Ok(routes)
}

/// None of the user's own.
fn variables(directory: &Directory, issuer: &Issuer, secrets: &Secrets) -> Result<Variables> {
    directory.write("issuer.pem", &issuer.certificate_pem)?;
    let ca_file = directory.file("issuer.pem").display().to_string();
    let variables = [
        ("TOLLBOOK_TOKEN", secrets.static_token.expose()),
        ("TOLLBOOK_POLICY_WRITE_TOKEN", secrets.policy_write_token.expose()),
        ("TOLLBOOK_OIDC_ISSUER", &issuer.url),
        ("TOLLBOOK_OIDC_CLIENT_ID", issuer::CLIENT_ID),
        ("TOLLBOOK_OIDC_ALLOWED_GROUPS", issuer::GROUP),
        ("TOLLBOOK_OIDC_CA_FILE", &ca_file),
        ("TOLLBOOK_PORTAL_ADMIN_GROUPS", ADMIN_GROUP),
    ];
    Ok(variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into())
}
