//! The primary as the gate sees it: a few checked connections, replaced when one of them fails.

use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{BuildError, Object, Pool, Status};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tokio_postgres::error::{Severity, SqlState};

use super::connect::Connector;
pub use super::outage::Unavailable;
pub use super::pool::STATEMENT_TIMEOUT;
use super::pool::{Connections, Opener};
use super::spares::Spares;
use super::term::Term;
use crate::store::describe;

/// For lookups, the three lanes of audit writes, and the readiness checks with the other chores.
const MAX_CONNECTIONS: usize = 5;

/// How old a passed readiness check may be when traffic, or a probe, prompts another.
const RECHECK_FOR_TRAFFIC: Duration = Duration::from_secs(30);
const RECHECK_FOR_PROBES: Duration = Duration::from_secs(2);

/// Well inside the second that Kubernetes gives a probe.
const PROBE_WAIT: Duration = Duration::from_millis(400);

/// How often a gate whose URL has several hosts looks for a promotion among them.
const SURVEY_INTERVAL: Duration = Duration::from_secs(5);

pub type Lease = Object<Opener>;

#[derive(Clone)]
pub struct Database {
    connections: Arc<Connections>,
    pool: Pool<Opener>,
    spares: Spares,
    /// Held while a check runs, so there is only ever one.
    last_check: Arc<Mutex<Option<Instant>>>,
}

impl Database {
    /// Connects on first use, and only to a database that passes the readiness checks.
    pub fn checked(connector: Connector) -> Result<Self, BuildError> {
        Ok(Self::new(Connections::new(connector, true))?.following_promotions())
    }

    /// For a process that stays up: moves to a promoted host even while the former primary answers.
    pub fn following_promotions(self) -> Self {
        let connections = self.connections.clone();
        tokio::spawn(async move {
            while connections.has_several_hosts() {
                connections.survey().await;
                tokio::time::sleep(SURVEY_INTERVAL).await;
            }
        });
        self
    }

    /// For tools that look facts up under another role and admit nothing.
    pub fn unchecked(connector: Connector) -> Result<Self, BuildError> {
        Self::new(Connections::new(connector, false))
    }

    fn new(connections: Connections) -> Result<Self, BuildError> {
        let connections = Arc::new(connections);
        let pool = Opener::pool(connections.clone(), false, MAX_CONNECTIONS)?;
        Ok(Self { pool, spares: Spares::new(connections.clone())?, connections, last_check: Arc::default() })
    }

    pub fn is_ready(&self) -> bool {
        self.connections.is_ready()
    }

    /// Whether the database is ready, and the last attempt to use it succeeded.
    pub fn is_usable(&self) -> bool {
        self.is_ready() && !self.connections.outage().is_failing
    }

    pub fn term(&self) -> Term {
        self.connections.terms.current()
    }

    /// Checks again if it is time to, but answers promptly even if the database does not.
    pub async fn probe(&self) -> bool {
        self.recheck_if_older_than(if self.is_ready() { RECHECK_FOR_PROBES } else { Duration::ZERO });
        drop(timeout(PROBE_WAIT, self.last_check.lock()).await);
        self.is_ready()
    }

    pub fn writable_hosts(&self) -> usize {
        self.connections.writable_hosts()
    }

    pub fn statuses(&self) -> [Status; 2] {
        [self.pool.status(), self.spares.status()]
    }

    pub async fn lease(&self) -> Result<Lease, Unavailable> {
        self.recheck_if_older_than(RECHECK_FOR_TRAFFIC);
        self.pool.get().await.map_err(|_| Unavailable)
    }

    /// An idle spare connection, if there is one. Never waits.
    pub fn spare(&self) -> Option<Lease> {
        self.recheck_if_older_than(RECHECK_FOR_TRAFFIC);
        self.spares.take()
    }

    /// Ends a lease with what its statement returned; `None` if that took too long.
    pub fn settle<T>(&self, lease: Lease, result: Option<Result<T, tokio_postgres::Error>>) -> Result<T, Unavailable> {
        let connections = &self.connections;
        match result {
            Some(Ok(_)) if lease.term.is_over() => Err(Unavailable),
            Some(Ok(value)) => {
                connections.outage().is_failing = false;
                Ok(value)
            }
            Some(Err(error)) => {
                if leaves_the_connection_usable(&error) {
                    self.recheck_if_older_than(RECHECK_FOR_PROBES);
                } else {
                    connections.retire_with(&lease);
                }
                Err(connections.report_outage(&describe(&error)))
            }
            None => {
                connections.retire_with(&lease);
                Object::take(lease).connection.abandon();
                Err(connections.report_outage(&format!("no answer in {STATEMENT_TIMEOUT:?}")))
            }
        }
    }

    fn recheck_if_older_than(&self, age: Duration) {
        let Ok(mut last_check) = self.last_check.clone().try_lock_owned() else { return };
        if last_check.is_some_and(|at| at.elapsed() < age) {
            return;
        }
        self.connections.close_retired(&self.pool);
        self.spares.close_retired(&self.connections);
        let (pool, connections) = (self.pool.clone(), self.connections.clone());
        tokio::spawn(async move {
            // A connection that is new has only just been checked.
            if let Ok(lease) = pool.get().await
                && Object::metrics(&lease).recycled.is_some()
                && connections.check_readiness(&lease.connection).await.is_err()
            {
                drop(Object::take(lease));
            }
            *last_check = Some(Instant::now());
        });
    }
}

fn leaves_the_connection_usable(error: &tokio_postgres::Error) -> bool {
    error.as_db_error().is_some_and(|error| {
        error.parsed_severity() == Some(Severity::Error) && *error.code() != SqlState::READ_ONLY_SQL_TRANSACTION
    })
}
