//! Logging in to one host, and finding out which server it is.

use std::future::poll_fn;
use std::time::Duration;

use deadpool_postgres::ClientWrapper;
use tokio::time::timeout;
use tokio_postgres::config::{Host, TargetSessionAttrs};
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::backend_key;
use super::primary::{Server, Timeline};
use crate::config::database::{DatabaseSettings, TlsSettings, URL};
use crate::store::describe;

/// For each host, from the first packet to the end of the login; `connect_timeout` overrides it.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Login {
    /// Dropping it closes the socket, even in mid-statement.
    pub client: ClientWrapper,
    pub server: Server,
    /// The server's process for this session. `None` behind a pooler, where there is no one process.
    pub process_id: Option<i32>,
}

#[derive(Debug)]
pub struct LoginFailure {
    pub cause: String,
    /// `None` if the host did not answer, for which there is only general advice.
    pub fix: Option<String>,
}

pub async fn log_in(
    host: &Config,
    settings: &DatabaseSettings,
    tls: &MakeRustlsConnect,
) -> Result<Login, LoginFailure> {
    let login = log_in_once(host, settings, tls).await?;
    if login.server.is_writable || !has_several_addresses(host).await {
        return Ok(login);
    }
    // One name may stand for a primary and its standbys. The driver then tries each address.
    let mut host = host.clone();
    host.target_session_attrs(TargetSessionAttrs::ReadWrite);
    Ok(log_in_once(&host, settings, tls).await.unwrap_or(login))
}

pub async fn log_in_once(
    host: &Config,
    settings: &DatabaseSettings,
    tls: &MakeRustlsConnect,
) -> Result<Login, LoginFailure> {
    // The driver's own timeout ends with the TCP handshake, which a hung server still completes.
    let limit = host.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
    let silence =
        |fix: Option<&str>| LoginFailure { cause: format!("no answer in {limit:?}"), fix: fix.map(Into::into) };
    let failure = |error: Error| LoginFailure { cause: describe(&error), fix: fix_for(&error, host, &settings.tls) };

    let (client, mut socket) =
        timeout(limit, host.connect(tls.clone())).await.map_err(|_| silence(None))?.map_err(failure)?;
    // An error that ends this task is reported by the client's next statement.
    let drive = async move {
        while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
            if is_unreplicated_commit(&message) {
                tracing::error!("a commit was cancelled before the synchronous standby had it, and counts as failed");
                break;
            }
        }
    };
    let client = ClientWrapper::new(client, tokio::spawn(drive));
    timeout(limit, set_up(client, address(host), settings))
        .await
        .map_err(|_| silence(Some("the login was taken, so look at the pooler's free connections and at its server")))?
        .map_err(failure)
}

async fn set_up(client: ClientWrapper, host: String, settings: &DatabaseSettings) -> Result<Login, Error> {
    let row = client.query_typed_one(include_str!("sql/identify_server.sql"), &[]).await?;
    let real_id: i32 = row.try_get("process_id")?;
    let process_id = backend_key::process_id(&client).await.filter(|&id| id == real_id && !settings.is_pooled);
    if process_id.is_some() {
        client.batch_execute(include_str!("sql/session_settings.sql")).await?;
    }
    let server = Server {
        host,
        started: row.try_get("started")?,
        is_standby: row.try_get("is_standby")?,
        is_writable: row.try_get("is_writable")?,
        timeline: if settings.hosts.len() > 1 { timeline(&client).await? } else { None },
    };
    Ok(Login { client, server, process_id })
}

async fn timeline(client: &Client) -> Result<Option<Timeline>, Error> {
    // A managed service may lack or withhold these functions. Any other failure must fail the login.
    let is_withheld = |code: &SqlState| ["42", "0A", "55", "XX"].iter().any(|class| code.code().starts_with(class));
    match client.query_typed_one(include_str!("sql/find_timeline.sql"), &[]).await {
        Ok(row) => Ok(Some(Timeline { cluster: row.try_get("cluster")?, number: row.try_get("number")? })),
        Err(error) if error.code().is_some_and(is_withheld) => Ok(None),
        Err(error) => Err(error),
    }
}

async fn has_several_addresses(host: &Config) -> bool {
    let ([Host::Tcp(name)], []) = (host.get_hosts(), host.get_hostaddrs()) else { return false };
    let addresses = timeout(CONNECT_TIMEOUT, tokio::net::lookup_host((name.as_str(), 0))).await;
    addresses.is_ok_and(|found| found.is_ok_and(|addresses| addresses.count() > 1))
}

/// When a commit's wait for the standby is cancelled, PostgreSQL warns and then reports success,
/// though a failover would lose it. The warning has no code of its own, and its text is translated.
fn is_unreplicated_commit(message: &AsyncMessage) -> bool {
    matches!(message, AsyncMessage::Notice(notice) if notice.routine() == Some("SyncRepWaitForLSN"))
}

fn fix_for(error: &Error, host: &Config, tls: &TlsSettings) -> Option<String> {
    let Some(code) = error.code() else {
        // The driver tells its kinds of error apart only in words.
        return match error.to_string().as_str() {
            "error performing TLS handshake" if tls.given_mode.is_none() && tls.is_remote => Some(format!(
                "a server on another machine is verified by default, so connect by a name that its certificate has, \
                 with its CA as sslrootcert=FILE in {URL}; or, where a mesh protects the connection, add sslmode=prefer"
            )),
            "error performing TLS handshake" => {
                Some("check sslmode and sslrootcert, and connect by a name that the certificate has".to_owned())
            }
            "invalid configuration" | "authentication error" => Some(format!("check the login and password in {URL}")),
            _ => None,
        };
    };
    Some(match *code {
        SqlState::INSUFFICIENT_PRIVILEGE => {
            let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
            let login = host.get_user().unwrap_or("LOGIN");
            let database = host.get_dbname().unwrap_or(login);
            format!(
                "have the database's owner run: GRANT CONNECT ON DATABASE {} TO {}",
                quoted(database),
                quoted(login)
            )
        }
        SqlState::INVALID_PASSWORD => format!("check the login and password in {URL}"),
        SqlState::INVALID_AUTHORIZATION_SPECIFICATION => {
            format!("check the login and sslmode in {URL}, and the server's pg_hba.conf")
        }
        SqlState::INVALID_CATALOG_NAME => format!("create the database, or correct its name in {URL}"),
        SqlState::TOO_MANY_CONNECTIONS => "free some connections, or raise the limit".to_owned(),
        SqlState::CANNOT_CONNECT_NOW => "try again once it has started".to_owned(),
        _ => format!("see the server's log, and check {URL}"),
    })
}

pub fn address(host: &Config) -> String {
    let port = host.get_ports().first().copied().unwrap_or(5432);
    match host.get_hosts().first() {
        Some(Host::Tcp(name)) => format!("{name}:{port}"),
        Some(Host::Unix(directory)) => format!("{}:{port}", directory.display()),
        None => format!("port {port}"),
    }
}
