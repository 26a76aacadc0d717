//! A private PostgreSQL cluster, set up as an operator would set up a real one.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use nix::unistd::{User, geteuid};
use tokio_postgres::{Client, Config, NoTls};

use super::port::Port;
use super::process::{Process, Scratch};
use super::tools::{self, PostgresPrograms};

pub const DATABASE: &str = "tollbook";
pub const SUPERUSER: &str = "postgres";
/// Owns the database and runs `tollbook migrate`. No superuser, as on managed PostgreSQL.
pub const OWNER_LOGIN: &str = "migrator";
pub const RUNTIME_LOGIN: &str = "gate";
pub const ADMIN_LOGIN: &str = "admin";
pub const AUDITOR_LOGIN: &str = "auditor";
pub const ARCHIVIST_LOGIN: &str = "archivist";

/// A cluster's files, port and password. The server is the [`Process`] that `start` returns.
///
/// Other users of the machine are kept out: TCP needs the random password, and the Unix socket,
/// which needs none, is in a private directory.
pub struct Cluster {
    pub programs: PostgresPrograms,
    pub port: Port,
    pub password: String,
    /// Whom the server runs as when we are root, which PostgreSQL refuses to be.
    account: Option<User>,
    home: Scratch,
    logs: Scratch,
}

impl Cluster {
    pub fn new(port: Port) -> Result<Self> {
        let mut password = [0; 16];
        getrandom::fill(&mut password)?;
        let cluster = Self {
            programs: tools::postgres()?,
            port,
            password: hex::encode(password),
            account: geteuid().is_root().then(unprivileged_account).transpose()?,
            home: Scratch::new()?,
            logs: Scratch::new()?,
        };
        cluster.hand_over(cluster.home())?;
        Ok(cluster)
    }

    /// Makes the data directory. `options` are further ones for `initdb`.
    pub async fn initialize(&self, options: &[&str]) -> Result<()> {
        let mut initdb = self.command("initdb");
        initdb
            .args(["--username", SUPERUSER, "--encoding=UTF8", "--no-locale", "--no-sync"])
            .args(["--auth-local=trust", "--auth-host=scram-sha-256"])
            .args(options);
        let log = self.logs.path().join("initdb.log");
        let initdb = Process::spawn("initdb", &mut initdb, &log, Signal::SIGTERM).with_context(|| {
            let user = self.account.as_ref().map_or("this user", |account| &account.name);
            format!("{user} must be able to read and run {}", self.programs.directory.display())
        })?;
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

    /// One of PostgreSQL's programs (or any other, by absolute path), run as the server's user.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.programs.directory.join(program));
        command.env_clear().env("PGDATA", self.data_directory()).current_dir(self.home());
        if let Some(account) = &self.account {
            command.uid(account.uid.as_raw()).gid(account.gid.as_raw());
        }
        command
    }

    /// Gives a file or directory to the server's user.
    pub fn hand_over(&self, path: &Path) -> Result<()> {
        if let Some(account) = &self.account {
            chown(path, Some(account.uid.as_raw()), Some(account.gid.as_raw()))?;
        }
        Ok(())
    }

    /// The server's private directory, which holds its socket and its data directory.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn data_directory(&self) -> PathBuf {
        self.home().join("data")
    }
}

/// Opens a connection, which closes when the client is dropped.
pub async fn connect(config: &Config) -> Result<Client> {
    let (client, connection) = config.connect(NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

fn unprivileged_account() -> Result<User> {
    ["postgres", "nobody"]
        .into_iter()
        .find_map(|name| User::from_name(name).ok().flatten())
        .context("PostgreSQL will not run as root, and there is no `postgres` or `nobody` user to run it as")
}
