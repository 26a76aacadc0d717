//! Opening one connection.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use deadpool_postgres::ClientWrapper;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{describe, tls};
use crate::config::SettingError;
use crate::config::database::{self, DatabaseSettings};

/// For each host, from the first packet to the end of the login; `connect_timeout` overrides it.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);

/// Derefs to a `tokio_postgres::Client`. Dropping it closes the socket, even in mid-statement.
pub type Connection = ClientWrapper;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// Only a server that takes writes: anything else may hold stale facts.
    Primary,
    /// As the URL says, so that the audit can be read from a standby.
    Any,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error("cannot connect to PostgreSQL at {0}; check that it is running, and {url}", url = database::URL)]
    Unreachable(String),
}

pub struct Connector {
    settings: DatabaseSettings,
    tls: MakeRustlsConnect,
    /// Tried first, so that a dead first host is not waited for on every connection.
    last_good_host: AtomicUsize,
}

impl Connector {
    pub fn from_env(target: Target) -> Result<Self, SettingError> {
        Self::new(DatabaseSettings::from_env()?, target)
    }

    pub fn new(mut settings: DatabaseSettings, target: Target) -> Result<Self, SettingError> {
        let (mode, tls) = tls::configure(&settings.tls).map_err(|problem| SettingError::new(database::URL, problem))?;
        for host in &mut settings.hosts {
            host.ssl_mode(mode);
            if host.get_application_name().is_none() {
                host.application_name("tollbook");
            }
            // The default of two hours outlasts the NAT and load-balancer entries on the way.
            host.keepalives_idle(host.get_keepalives_idle().min(KEEPALIVE_IDLE));
            if target == Target::Primary {
                host.target_session_attrs(TargetSessionAttrs::ReadWrite);
            }
        }
        Ok(Self { settings, tls, last_good_host: AtomicUsize::new(0) })
    }

    pub async fn connect(&self) -> Result<Connection, ConnectError> {
        let password = self.settings.current_password()?;
        let hosts = &self.settings.hosts;
        let in_turn = hosts.iter().enumerate().cycle().skip(self.last_good_host.load(Ordering::Relaxed));
        let mut failures = Vec::new();
        for (index, host) in in_turn.take(hosts.len()) {
            let mut host = host.clone();
            if let Some(password) = &password {
                host.password(password.expose());
            }
            match self.connect_to(&host).await {
                Ok(connection) => {
                    self.last_good_host.store(index, Ordering::Relaxed);
                    return Ok(connection);
                }
                Err(problem) => failures.push(format!("{} ({problem})", address(&host))),
            }
        }
        Err(ConnectError::Unreachable(failures.join(" or ")))
    }

    /// Closes a connection whose statement got no answer. The server is asked to give the statement
    /// up, or a commit that waits for a lost standby would hold its connection slot for ever.
    pub fn abandon(&self, connection: Connection) {
        let (token, tls) = (connection.cancel_token(), self.tls.clone());
        tokio::spawn(async move {
            drop(tokio::time::timeout(CONNECT_TIMEOUT, token.cancel_query(tls)).await);
            drop(connection);
        });
    }

    async fn connect_to(&self, host: &Config) -> Result<Connection, String> {
        // The driver's own timeout ends with the TCP handshake, which a hung server still completes.
        let limit = host.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let (client, socket) = tokio::time::timeout(limit, host.connect(self.tls.clone()))
            .await
            .map_err(|_| format!("no answer in {limit:?}"))?
            .map_err(|error| describe(&error))?;
        // The socket's failure reaches whoever uses the client next.
        Ok(Connection::new(client, tokio::spawn(async { drop(socket.await) })))
    }
}

fn address(host: &Config) -> String {
    let port = host.get_ports().first().copied().unwrap_or(5432);
    match host.get_hosts().first() {
        Some(Host::Tcp(name)) => format!("{name}:{port}"),
        Some(Host::Unix(directory)) => format!("{}:{port}", directory.display()),
        None => format!("port {port}"),
    }
}
