//! Whether the gate is alive, and whether proxies should send checks here. Any thread may ask, and none waits for
//! long on the one that serves checks.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::time::timeout;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse, health_server};

use crate::config::serve::Mode;
use crate::store::pg::database::Database;

const SERVICES: [&str; 2] = ["", "envoy.service.auth.v3.Authorization"];
const MAX_REQUEST_BYTES: usize = 1_024;
/// Inside the second that Kubernetes gives a probe.
const PROBE_WAIT: Duration = Duration::from_millis(600);
/// A busy thread still goes through its queue many times a second.
const STUCK_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Health {
    database: Database,
    mode: Mode,
    is_draining: Arc<AtomicBool>,
    /// The runtime that serves checks, and owns the database's connections.
    serving: Handle,
    /// When it was given a task that it has not run yet.
    unanswered_since: Arc<Mutex<Option<Instant>>>,
}

impl Health {
    pub fn new(database: Database, mode: Mode) -> Self {
        Self {
            database,
            mode,
            is_draining: Arc::default(),
            serving: Handle::current(),
            unanswered_since: Arc::default(),
        }
    }

    pub fn into_service(self) -> health_server::HealthServer<Self> {
        health_server::HealthServer::new(self).max_decoding_message_size(MAX_REQUEST_BYTES)
    }

    pub fn start_draining(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    /// Judged by what became of an earlier probe, so that no probe has to wait for the answer.
    pub fn is_stuck(&self) -> bool {
        let mut since = self.unanswered_since.lock().unwrap_or_else(PoisonError::into_inner);
        let ask = || {
            let since = self.unanswered_since.clone();
            self.serving.spawn(async move { *since.lock().unwrap_or_else(PoisonError::into_inner) = None });
            Instant::now()
        };
        since.get_or_insert_with(ask).elapsed() > STUCK_AFTER
    }

    pub async fn is_ready(&self) -> bool {
        if self.is_draining.load(Ordering::Relaxed) || self.is_stuck() {
            return false;
        }
        let database = self.database.clone();
        drop(timeout(PROBE_WAIT, self.serving.spawn(async move { database.probe().await })).await);
        // Shadow mode must not break traffic, which it would by leaving the proxy with no gate.
        self.database.is_ready() || self.mode == Mode::Shadow
    }
}

#[tonic::async_trait]
impl health_server::Health for Health {
    async fn check(&self, request: Request<HealthCheckRequest>) -> Result<Response<HealthCheckResponse>, Status> {
        if !SERVICES.contains(&request.get_ref().service.as_str()) {
            return Err(Status::not_found("no such service"));
        }
        let status = if self.is_ready().await { ServingStatus::Serving } else { ServingStatus::NotServing };
        Ok(Response::new(HealthCheckResponse { status: status.into() }))
    }

    type WatchStream = tokio_stream::Empty<Result<HealthCheckResponse, Status>>;

    /// `UNIMPLEMENTED` tells a client to poll instead. Each poll is what prompts a readiness check.
    async fn watch(&self, _: Request<HealthCheckRequest>) -> Result<Response<Self::WatchStream>, Status> {
        Err(Status::unimplemented("use Check"))
    }
}
