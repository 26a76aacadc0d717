//! A throwaway PostgreSQL cluster on a TCP port, with one password for all its logins.

use std::fs;
use std::ops::Deref;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use tokio_postgres::{Client, Config, NoTls};

use super::servers::port::Port;
use super::servers::postgres::Home;
pub use super::servers::postgres::SUPERUSER;
use super::servers::process::{Process, Scratch};
use super::servers::tools;

pub const DATABASE: &str = "tollbook";
/// Owns the database and runs `tollbook migrate`. No superuser, as on managed PostgreSQL.
pub const OWNER_LOGIN: &str = "migrator";
pub const RUNTIME_LOGIN: &str = "gate";
pub const ADMIN_LOGIN: &str = "admin";
pub const AUDITOR_LOGIN: &str = "auditor";
pub const ARCHIVIST_LOGIN: &str = "archivist";

/// A cluster's files, port and password. The server is the [`Process`] that `start` returns.
pub struct Cluster {
    pub port: Port,
    pub password: String,
    home: Home,
    _files: Scratch,
    logs: Scratch,
}

impl Deref for Cluster {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

impl Cluster {
    pub fn new(port: Port) -> Result<Self> {
        let mut password = [0; 16];
        getrandom::fill(&mut password)?;
        let files = Scratch::new()?;
        let home = Home::new(tools::postgres()?, files.path().to_owned())?;
        Ok(Self { port, password: hex::encode(password), home, _files: files, logs: Scratch::new()? })
    }

    /// Makes the data directory. `options` are further ones for `initdb`.
    pub async fn initialize(&self, options: &[&str]) -> Result<()> {
        let log = self.logs.path().join("initdb.log");
        let initdb = Process::spawn("initdb", self.initdb().arg("--no-sync").args(options), &log, Signal::SIGTERM)?;
        ensure!(initdb.wait().await?.success(), "initdb failed: {}", initdb.log());
        Ok(())
    }

    /// Starts the server with these `postgresql.conf` settings, and waits until it takes logins.
    /// Commits are durable unless `settings` say otherwise.
    pub async fn start(&self, settings: &[(&str, &str)]) -> Result<Process> {
        let port = self.port.address().port().to_string();
        let home = self.home().to_string_lossy();
        let own = [
            ("listen_addresses", "127.0.0.1"),
            ("port", &port),
            ("unix_socket_directories", &home),
            ("timezone", "UTC"),
        ];
        let lines: String = own
            .iter()
            .chain(settings)
            .map(|(name, value)| format!("{name} = '{}'\n", value.replace('\'', "''")))
            .collect();
        fs::write(self.data_directory().join("postgresql.conf"), lines)?;

        let log = self.logs.path().join("postgres.log");
        // SIGQUIT ends every backend at once and, unlike SIGKILL, frees the shared memory.
        let server = Process::spawn("PostgreSQL", &mut self.command("postgres"), &log, Signal::SIGQUIT)?;
        server.wait_until("up", || async { self.superuser("postgres").await.is_ok() }).await?;
        Ok(server)
    }

    /// Makes the empty database and its owner.
    pub async fn create_database(&self) -> Result<()> {
        let client = self.superuser("postgres").await?;
        let password = &self.password;
        for statement in [
            format!("CREATE ROLE {OWNER_LOGIN} LOGIN CREATEROLE PASSWORD '{password}'"),
            format!("CREATE DATABASE {DATABASE} OWNER {OWNER_LOGIN}"),
        ] {
            client.batch_execute(&statement).await?;
        }
        Ok(())
    }

    /// Makes a login in each of the group roles that `tollbook migrate` created.
    pub async fn create_logins(&self) -> Result<()> {
        let password = &self.password;
        let statements = [
            (RUNTIME_LOGIN, "tollbook_runtime"),
            (ADMIN_LOGIN, "tollbook_admin"),
            (AUDITOR_LOGIN, "tollbook_auditor"),
            (ARCHIVIST_LOGIN, "tollbook_archivist"),
        ]
        .map(|(login, role)| format!("CREATE ROLE {login} LOGIN PASSWORD '{password}' IN ROLE {role};"));
        Ok(self.superuser(DATABASE).await?.batch_execute(&statements.concat()).await?)
    }

    pub fn url(&self, login: &str) -> String {
        format!("postgres://{login}:{}@{}/{DATABASE}", self.password, self.port.address())
    }

    pub async fn superuser(&self, database: &str) -> Result<Client> {
        let mut config = Config::new();
        config.host_path(self.home()).port(self.port.address().port());
        connect(config.user(SUPERUSER).dbname(database)).await
    }
}

/// Opens a connection, which closes when the client is dropped.
pub async fn connect(config: &Config) -> Result<Client> {
    let (client, connection) = config.connect(NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}
