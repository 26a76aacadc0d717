//! Asking all of the URL's hosts at once, so that one that hangs holds up no other.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{CancelToken, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::login::{self, CONNECT_TIMEOUT, Login, LoginFailure};
use super::primary::{self, LastPrimary, Refusal, Server, Want};
use super::tls;
use crate::config::SettingError;
use crate::config::database::{DatabaseSettings, SessionAttrs, URL};

const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);

/// Each message reads "cause; fix".
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error("cannot connect to PostgreSQL at {causes}; {fix}")]
    Unreachable { causes: String, fix: String },
    #[error("{}", describe_several_writable(.hosts, .latest.as_deref()))]
    SeveralWritable { hosts: Vec<String>, latest: Option<String> },
    #[error(
        "PostgreSQL at {stale} is a former primary, which lacks what was written since {by} took over; \
         bring the new primary back, or give it up for good by taking it out of {URL} and restarting"
    )]
    Replaced { stale: String, by: String },
}

pub fn describe_several_writable(hosts: &[String], latest: Option<&str>) -> String {
    let keep = latest.map_or("the true primary".to_owned(), |host| format!("{host}, which was promoted last"));
    format!(
        "{} each take writes, so a change could go to a server that the gates do not read; \
         stop all but {keep}, or name only that one in {URL}",
        hosts.join(" and ")
    )
}

/// The result of a search.
pub struct Found {
    pub login: Result<Login, ConnectError>,
    /// The writable hosts, among those that had answered when the search ended.
    pub writable_hosts: Vec<String>,
}

pub struct Hosts {
    pub settings: DatabaseSettings,
    tls: MakeRustlsConnect,
    last_primary: Mutex<LastPrimary>,
}

type Answer = (usize, Result<Login, LoginFailure>);

impl Hosts {
    pub fn new(mut settings: DatabaseSettings) -> Result<Self, SettingError> {
        let (mode, tls) =
            tls::configure(&settings.tls).map_err(|problem| SettingError::new(&settings.tls.set_by, problem))?;
        for host in &mut settings.hosts {
            // As in libpq, sslmode does not apply to a Unix socket.
            host.ssl_mode(if matches!(host.get_hosts(), [Host::Unix(_)]) { SslMode::Disable } else { mode });
            // The default of two hours outlasts the NAT and load-balancer entries on the way.
            host.keepalives_idle(host.get_keepalives_idle().min(KEEPALIVE_IDLE));
        }
        Ok(Self { settings, tls, last_primary: Mutex::default() })
    }

    /// Stops waiting for other hosts as soon as the primary is beyond doubt.
    pub async fn find(&self, want: Want) -> Found {
        self.search(want, |server| want == Want::Primary && self.last_primary().is_settled_by(server)).await
    }

    pub async fn find_among_all(&self, want: Want) -> Found {
        self.search(want, |_| false).await
    }

    pub fn doubt_primary(&self) {
        self.last_primary().doubt();
    }

    /// Each host's login as it ends, with the host's place in the URL.
    pub fn ask_all(
        &self,
        prefers_writable: bool,
    ) -> Result<FuturesUnordered<impl Future<Output = Answer> + Send + '_>, SettingError> {
        let hosts = self.settings.hosts.iter().map(|host| self.settings.with_password(host));
        let ask = move |(place, host): (usize, Config)| async move {
            let login = match prefers_writable {
                true => login::log_in(&host, &self.settings, &self.tls).await,
                false => login::log_in_once(&host, &self.settings, &self.tls).await,
            };
            (place, login)
        };
        Ok(hosts.collect::<Result<Vec<_>, _>>()?.into_iter().enumerate().map(ask).collect())
    }

    pub fn address(&self, place: usize) -> String {
        self.settings.hosts.get(place).map(login::address).unwrap_or_default()
    }

    /// Asks the server to give a statement up. Otherwise a commit that waits for a lost standby
    /// would hold its connection slot for ever.
    pub async fn cancel(&self, statement: CancelToken) {
        drop(tokio::time::timeout(CONNECT_TIMEOUT, statement.cancel_query(self.tls.clone())).await);
    }

    async fn search(&self, want: Want, ends_search: impl Fn(&Server) -> bool) -> Found {
        use SessionAttrs::{Any, PreferStandby, ReadOnly, Standby};
        let mut asking = match self.ask_all(!matches!(want, Want::Reader(Any | PreferStandby | ReadOnly | Standby))) {
            Ok(asking) => asking,
            Err(error) => return Found { login: Err(error.into()), writable_hosts: Vec::new() },
        };
        let mut answers = Vec::new();
        while let Some(answer) = asking.next().await {
            let is_last = answer.1.as_ref().is_ok_and(|login| ends_search(&login.server));
            answers.push(answer);
            if is_last {
                break;
            }
        }
        answers.sort_by_key(|(place, _)| *place);

        let servers: Vec<_> = answers.iter().filter_map(|(_, login)| Some(&login.as_ref().ok()?.server)).collect();
        let writable_hosts = primary::writable_hosts(&servers);
        let choice = self.last_primary().choose(&servers, want);
        let unreachable = self.unreachable(&answers, want);
        let login = match choice {
            Ok(index) => answers.into_iter().filter_map(|(_, login)| login.ok()).nth(index).ok_or(unreachable),
            Err(Refusal::NoneSuits) => Err(unreachable),
            Err(Refusal::SeveralWritable { hosts, latest }) => Err(ConnectError::SeveralWritable { hosts, latest }),
            Err(Refusal::Replaced { stale, by }) => Err(ConnectError::Replaced { stale, by }),
        };
        Found { login, writable_hosts }
    }

    fn unreachable(&self, answers: &[Answer], want: Want) -> ConnectError {
        let (unsuitable, fix_for_unsuitable) = match want {
            Want::Reader(_) => ("it is not what target_session_attrs asks for", format!("list one that is in {URL}")),
            _ => ("database does not allow writes", format!("list the primary in {URL}")),
        };
        let causes = answers.iter().map(|(place, login)| {
            let cause = login.as_ref().err().map_or(unsuitable, |failure| &failure.cause);
            format!("{} ({cause})", self.address(*place))
        });
        let failures = || answers.iter().filter_map(|(_, login)| login.as_ref().err());
        let fix = failures().find_map(|failure| failure.fix.clone()).unwrap_or_else(|| match failures().next() {
            Some(_) => format!("check that it is running, and {URL}"),
            None => fix_for_unsuitable,
        });
        ConnectError::Unreachable { causes: causes.collect::<Vec<_>>().join(" or "), fix }
    }

    fn last_primary(&self) -> MutexGuard<'_, LastPrimary> {
        self.last_primary.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
