//! Making pooled connections, none of which is used before it has passed the readiness checks.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use deadpool::managed::{BuildError, Manager, Metrics, Pool, QueueMode, RecycleError, RecycleResult};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::connect::{Connection, Connector, describe_several_writable};
use super::outage::{Outage, Unavailable};
use super::primary::Server;
use super::term::{Term, Terms};
use crate::store::schema::readiness;
use crate::store::{describe, version_warning};
use crate::support::throttle::Throttle;

pub const STATEMENT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Pooled {
    pub connection: Connection,
    pub term: Term,
    generation: u64,
}

pub struct Connections {
    connector: Connector,
    pub terms: Terms,
    checks_readiness: bool,
    /// The result of the last readiness checks that finished. An outage leaves it unchanged.
    is_ready: AtomicBool,
    outage: Mutex<Outage>,
    /// As the last survey counted them.
    writable_hosts: AtomicUsize,
    fault_log: Throttle,
    several_writable_log: Throttle,
}

impl Connections {
    pub fn new(connector: Connector, checks_readiness: bool) -> Self {
        Self {
            connector,
            terms: Terms::default(),
            checks_readiness,
            is_ready: AtomicBool::new(false),
            outage: Mutex::default(),
            writable_hosts: AtomicUsize::new(0),
            fault_log: Throttle::every(Duration::from_secs(5)),
            several_writable_log: Throttle::every(Duration::from_secs(60)),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed)
    }

    pub fn outage(&self) -> MutexGuard<'_, Outage> {
        self.outage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_several_hosts(&self) -> bool {
        self.connector.settings().hosts.len() > 1
    }

    pub fn writable_hosts(&self) -> usize {
        match self.has_several_hosts() {
            true => self.writable_hosts.load(Ordering::Relaxed),
            false => usize::from(self.is_ready() && !self.outage().is_failing),
        }
    }

    /// Neither this connection nor any that was opened with it will be handed out again.
    pub fn retire_with(&self, failed: &Pooled) {
        self.outage().retire(failed.generation);
    }

    fn is_current(&self, pooled: &Pooled) -> bool {
        pooled.generation == self.outage().generation() && !pooled.term.is_over() && !pooled.connection.is_closed()
    }

    /// Otherwise a retired connection that nobody asks for would keep its place on the server.
    pub fn close_retired(&self, pool: &Pool<Opener>) {
        pool.retain(|pooled, _| self.is_current(pooled));
    }

    pub fn report_outage(&self, problem: &str) -> Unavailable {
        if self.outage().note_failure(Instant::now()) {
            tracing::error!(problem, "the database is unavailable");
        }
        Unavailable
    }

    /// Moves to a host that has been promoted. Nothing else would show it, while the old primary
    /// goes on committing.
    pub async fn survey(&self) {
        let survey = self.connector.survey().await;
        self.writable_hosts.store(survey.writable_hosts.len(), Ordering::Relaxed);
        let server = survey.connection.as_ref().ok().map(Connection::server);
        if let Some(server) = server {
            self.follow(server, false);
        }
        if survey.writable_hosts.len() > 1 && self.several_writable_log.is_due() {
            let problem = describe_several_writable(&survey.writable_hosts, None);
            tracing::error!(problem, using = server.map(|it| it.host.as_str()), "more than one host takes writes");
        }
    }

    pub async fn check_readiness(&self, connection: &Connection) -> Result<(), Unavailable> {
        if !self.checks_readiness {
            return Ok(());
        }
        // The timeout applies to each check. With one timeout for them all, a database that is slow but
        // still in time for every commit would lose each connection, and get no new one.
        let progress = Notify::new();
        let stalled = async { while timeout(STATEMENT_TIMEOUT, progress.notified()).await.is_ok() {} };
        let report = tokio::select! {
            biased;
            report = readiness::check(connection, || progress.notify_one()) => {
                report.map_err(|error| self.report_outage(&describe(&error)))?
            }
            () = stalled => return Err(self.report_outage("no answer to the readiness checks")),
        };
        let was_ready = self.is_ready.swap(report.faults.is_empty(), Ordering::Relaxed);
        if report.faults.is_empty() {
            if !was_ready {
                tracing::info!("ready");
                version_warning(report.server_version).inspect(|warning| tracing::warn!("{warning}"));
            }
            return Ok(());
        }
        let generation = self.outage().generation();
        self.outage().retire(generation);
        if self.fault_log.is_due() || was_ready {
            for fault in report.faults {
                tracing::error!(check = fault.check, problem = fault.problem, "not ready");
            }
        }
        Err(Unavailable)
    }

    async fn open(&self, is_spare: bool) -> Result<Pooled, Unavailable> {
        let generation = self.outage().generation();
        let connection = self.connector.connect().await.map_err(|error| {
            if !is_spare {
                return self.report_outage(&error.to_string());
            }
            tracing::warn!(%error, "a further connection did not open, so fewer statements will overlap");
            Unavailable
        })?;
        let ends_outage = self.outage().note_connection();
        let term = self.follow(connection.server(), ends_outage);
        self.check_readiness(&connection).await?;
        Ok(Pooled { connection, term, generation })
    }

    fn follow(&self, server: &Server, ends_outage: bool) -> Term {
        let (term, is_new) = self.terms.follow(server.started);
        if ends_outage || is_new {
            tracing::info!(server = server.host, started = %server.started, "connected to the database");
        }
        term
    }
}

/// Fills one pool. All of a gate's pools share their [`Connections`].
pub struct Opener {
    connections: Arc<Connections>,
    is_spare: bool,
}

impl Opener {
    pub fn pool(connections: Arc<Connections>, is_spare: bool, size: usize) -> Result<Pool<Self>, BuildError> {
        // The connection that was used last has the warmest caches.
        Pool::builder(Self { connections, is_spare }).max_size(size).queue_mode(QueueMode::Lifo).build()
    }
}

impl Manager for Opener {
    type Type = Pooled;
    type Error = Unavailable;

    async fn create(&self) -> Result<Pooled, Unavailable> {
        let Self { connections, is_spare } = self;
        if !connections.outage().may_connect(Instant::now()) {
            return Err(Unavailable);
        }
        let opened = connections.open(*is_spare).await;
        if !is_spare {
            connections.outage().note_attempt(opened.is_err(), Instant::now());
        }
        opened
    }

    async fn recycle(&self, pooled: &mut Pooled, _: &Metrics) -> RecycleResult<Unavailable> {
        if self.connections.is_current(pooled) { Ok(()) } else { Err(RecycleError::Backend(Unavailable)) }
    }
}
