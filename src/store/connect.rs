//! Opening one connection.

use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use deadpool_postgres::ClientWrapper;
use tokio_postgres::config::{Host, TargetSessionAttrs};
use tokio_postgres::{AsyncMessage, Config};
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
    /// The last that worked, so that a dead host is not waited for on every connection.
    first_host: AtomicUsize,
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
        Ok(Self { settings, tls, first_host: AtomicUsize::new(0) })
    }

    pub async fn connect(&self) -> Result<Connection, ConnectError> {
        let password = self.settings.current_password()?;
        let hosts = &self.settings.hosts;
        let first = self.first_host.load(Ordering::Relaxed);
        let in_turn = hosts.iter().enumerate().cycle().skip(first);
        let mut failures = Vec::new();
        for (index, host) in in_turn.take(hosts.len()) {
            let mut host = host.clone();
            if let Some(password) = &password {
                host.password(password.expose());
            }
            match self.connect_to(&host).await {
                Ok(connection) => {
                    // Unless this host has been passed over meanwhile.
                    let _ = self.first_host.compare_exchange(first, index, Ordering::Relaxed, Ordering::Relaxed);
                    return Ok(connection);
                }
                Err(problem) => failures.push(format!("{} ({problem})", address(&host))),
            }
        }
        Err(ConnectError::Unreachable(failures.join(" or ")))
    }

    /// Tries the other hosts first from now on. A primary that has lost its standby to a promotion
    /// still takes logins; only its commits hang.
    pub fn pass_over_host(&self) {
        self.first_host.fetch_add(1, Ordering::Relaxed);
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
        let (client, mut socket) = tokio::time::timeout(limit, host.connect(self.tls.clone()))
            .await
            .map_err(|_| format!("no answer in {limit:?}"))?
            .map_err(|error| describe(&error))?;
        // The socket's end reaches whoever uses the client next.
        let drive = async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if is_unreplicated_commit(&message) {
                    tracing::error!(
                        "a commit was cancelled before the synchronous standby had it, and counts as failed"
                    );
                    break;
                }
            }
        };
        Ok(Connection::new(client, tokio::spawn(drive)))
    }
}

/// When a commit's wait for the standby is cancelled, PostgreSQL warns and then reports success,
/// though a failover would lose it. The warning has no code of its own, and its text is translated.
fn is_unreplicated_commit(message: &AsyncMessage) -> bool {
    matches!(message, AsyncMessage::Notice(notice) if notice.routine() == Some("SyncRepWaitForLSN"))
}

fn address(host: &Config) -> String {
    let port = host.get_ports().first().copied().unwrap_or(5432);
    match host.get_hosts().first() {
        Some(Host::Tcp(name)) => format!("{name}:{port}"),
        Some(Host::Unix(directory)) => format!("{}:{port}", directory.display()),
        None => format!("port {port}"),
    }
}
