//! An open connection, which knows its server and can tell when that has hung or been replaced.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use deadpool_postgres::ClientWrapper;
use futures_util::StreamExt;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::types::Type;

use super::hosts::Hosts;
use super::liveness::{LOOK_INTERVAL, Liveness, Sighting};
use super::login::{CONNECT_TIMEOUT, Login};
use super::primary::{Server, Want};
use crate::support::throttle::Throttle;

/// A command runs this first in each transaction, so that the server's defaults do not matter.
pub const LOCAL_SETTINGS: &str = include_str!("sql/local_settings.sql");

/// A change runs this last, so that even one that wrote nothing is confirmed by the standby.
pub const AWAIT_STANDBY: &str = include_str!("sql/await_standby.sql");

const ENSURE_PRIMARY_INTERVAL: Duration = Duration::from_secs(4);
const LONGEST_REUSE: Duration = Duration::from_mins(5);
const CANCEL_WAIT: Duration = Duration::from_millis(500);

/// The connection was given up, and must not be used again. A statement's result is unknown.
#[derive(Debug, thiserror::Error)]
#[error("PostgreSQL at {host} {why}")]
pub struct GivenUp {
    host: String,
    why: String,
}

/// Derefs to a `tokio_postgres::Client`. Dropping it closes the socket, even in mid-statement.
pub struct Connection {
    login: Login,
    hosts: Arc<Hosts>,
    needs_primary: bool,
    primary_checks: Throttle,
    opened: Instant,
    /// Where it goes when it is released.
    pub(super) home: Weak<Idle>,
}

/// A server's connections between requests. There are never more than it has had in use at once.
#[derive(Default)]
pub(super) struct Idle(Mutex<Vec<Connection>>);

impl Idle {
    pub async fn take(&self) -> Option<Connection> {
        let connection = {
            let mut idle = self.lock();
            idle.retain(|connection| connection.opened.elapsed() < LONGEST_REUSE && !connection.is_closed());
            idle.pop()?
        };
        connection.ensure_primary().await.ok().map(|()| connection)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Connection {
    pub fn new(login: Login, hosts: Arc<Hosts>, want: Want) -> Self {
        let primary_checks = Throttle::every(ENSURE_PRIMARY_INTERVAL);
        // The search that found this server counts as the first check.
        primary_checks.is_due();
        Self {
            login,
            hosts,
            needs_primary: !matches!(want, Want::Reader(_)),
            primary_checks,
            opened: Instant::now(),
            home: Weak::new(),
        }
    }

    /// Runs `last`. An answer shows that no statement is left running, so the connection can be used again.
    pub async fn release(self, last: &str) {
        let is_settled = matches!(timeout(Duration::from_secs(1), self.batch_execute(last)).await, Ok(Ok(())));
        if let Some(idle) = self.home.upgrade().filter(|_| is_settled) {
            idle.lock().push(self);
        }
    }

    pub fn server(&self) -> &Server {
        &self.login.server
    }

    /// True only if there is no pooler on the way, so that prepared statements and settings last.
    pub fn is_direct(&self) -> bool {
        self.login.process_id.is_some()
    }

    /// Whether the operator has declared commits durable with `fsync` off.
    pub fn has_durable_storage(&self) -> bool {
        self.hosts.settings.has_durable_storage
    }

    /// Waits for `statements` on this connection for up to `limit`, but only as long as its server
    /// is alive and has not been replaced.
    pub async fn watch<T>(&self, limit: Duration, statements: impl Future<Output = T>) -> Result<T, GivenUp> {
        let why = tokio::select! {
            biased;
            answer = statements => return Ok(answer),
            why = Box::pin(self.until_lost()) => why,
            () = sleep(limit) => format!("gave no answer in {limit:?}"),
        };
        // Not in the background, since a command may be about to exit.
        drop(timeout(CANCEL_WAIT, Box::pin(self.hosts.cancel(self.cancel_token()))).await);
        Err(self.give_up(why))
    }

    /// A replaced primary goes on answering reads, so a long reader calls this between them. It
    /// looks only every few seconds, and never for a connection that may be to a standby.
    pub async fn ensure_primary(&self) -> Result<(), GivenUp> {
        if !self.needs_primary || !self.primary_checks.is_due() {
            return Ok(());
        }
        let question = self.query_typed_one("SELECT current_setting('transaction_read_only')", &[]);
        // An error is left for the caller's next statement to meet and explain.
        if self.watch(Duration::from_secs(35), question).await?.is_ok_and(|row| matches!(row.try_get(0), Ok("on"))) {
            return Err(self.give_up("no longer takes writes".to_owned()));
        }
        if self.hosts.settings.hosts.len() > 1 {
            Liveness::default().observe(Box::pin(self.look()).await).map_err(|why| self.give_up(why))?;
        }
        Ok(())
    }

    /// Closes, in the background, a connection whose statement got no answer.
    pub fn abandon(self) {
        self.hosts.doubt_primary();
        tokio::spawn(async move { self.hosts.cancel(self.cancel_token()).await });
    }

    fn give_up(&self, why: String) -> GivenUp {
        self.hosts.doubt_primary();
        GivenUp { host: self.server().host.clone(), why }
    }

    async fn until_lost(&self) -> String {
        let (mut liveness, mut pause) = (Liveness::default(), LOOK_INTERVAL);
        loop {
            sleep(pause).await;
            match liveness.observe(self.look().await) {
                Ok(next) => pause = next,
                Err(why) => return why,
            }
        }
    }

    async fn look(&self) -> Sighting {
        let (ours, mut sighting) = (self.server(), Sighting::Alive);
        let Ok(mut asking) = self.hosts.ask_all(self.needs_primary) else { return sighting };
        while let Some((place, answer)) = asking.next().await {
            let is_our_host = self.hosts.address(place) == ours.host;
            match answer {
                Ok(other) if other.server.is(ours) => sighting = self.session_as_seen_by(&other).await,
                // One name may lead to many standbys, but to only one primary.
                Ok(Login { server, .. })
                    if server.replaces(ours) || (is_our_host && server.is_writable && ours.is_writable) =>
                {
                    return Sighting::ReplacedBy(server.host);
                }
                Err(failure) if is_our_host && failure.fix.is_none() => sighting = Sighting::Silent,
                Ok(_) | Err(_) => {}
            }
        }
        sighting
    }

    async fn session_as_seen_by(&self, other: &Login) -> Sighting {
        let Some(process_id) = self.login.process_id else { return Sighting::Alive };
        let sql = "SELECT CASE WHEN state LIKE 'idle%' THEN state_change END FROM pg_stat_activity WHERE pid = $1";
        match timeout(CONNECT_TIMEOUT, other.client.query_typed_opt(sql, &[(&process_id, Type::INT4)])).await {
            Ok(Ok(None)) => Sighting::Idle(None),
            Ok(Ok(Some(row))) => row.try_get(0).map_or(Sighting::Alive, |since| Sighting::Idle(Some(since))),
            Ok(Err(_)) | Err(_) => Sighting::Alive,
        }
    }
}

impl Deref for Connection {
    type Target = ClientWrapper;

    fn deref(&self) -> &ClientWrapper {
        &self.login.client
    }
}

impl DerefMut for Connection {
    fn deref_mut(&mut self) -> &mut ClientWrapper {
        &mut self.login.client
    }
}
