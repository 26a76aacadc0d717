//! Whether proxies should send checks here, for `/readyz` and `grpc.health.v1`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse, health_server};

use crate::config::serve::Mode;
use crate::store::pg::database::Database;

const SERVICES: [&str; 2] = ["", "envoy.service.auth.v3.Authorization"];

#[derive(Clone)]
pub struct Health {
    database: Database,
    mode: Mode,
    is_draining: Arc<AtomicBool>,
}

impl Health {
    pub fn new(database: Database, mode: Mode) -> Self {
        Self { database, mode, is_draining: Arc::default() }
    }

    pub fn start_draining(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    pub async fn is_ready(&self) -> bool {
        // Shadow mode must not break traffic, which it would by leaving the proxy with no gate.
        !self.is_draining.load(Ordering::Relaxed) && (self.database.probe().await || self.mode == Mode::Shadow)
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
