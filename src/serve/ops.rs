//! The port for probes, Prometheus and the assertions' keys.
//! It has a thread of its own, so that it answers however busy the gate is.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use super::health::Health;
use super::listener::{self, Accepted, Limits};
use crate::gate::Gate;
use crate::gate::assertions::KEY_SET_PATH;
use crate::logging;
use crate::store::metrics::StoreMetrics;
use crate::store::pg::database::Database;

pub struct Ops {
    pub health: Health,
    pub gate: Arc<Gate>,
    pub database: Database,
    pub store_metrics: StoreMetrics,
    pub metrics: Registry,
}

struct Gauges {
    in_flight: Gauge,
    ready: Gauge,
}

type Shared = State<Arc<(Ops, Gauges)>>;

impl Ops {
    pub fn start(self, port: TcpListener) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let port = {
            let _entered = runtime.enter();
            TcpListener::from_std(port.into_std()?)?
        };
        let serve =
            async { axum::serve(Accepted(listener::accept_plain(port, Limits::short_lived())), self.router()).await };
        std::thread::Builder::new().name("probes".to_owned()).spawn(move || runtime.block_on(serve)).map(drop)
    }

    fn router(mut self) -> Router {
        self.metrics.register("log_lines_dropped", "Lines that standard error did not take", logging::dropped_lines());
        let gauges = Gauges { in_flight: Gauge::default(), ready: Gauge::default() };
        self.metrics.register("in_flight", "Protected checks being decided", gauges.in_flight.clone());
        self.metrics.register("ready", "1 if the database passed its last readiness checks", gauges.ready.clone());
        let grpc_health = self.health.clone().into_service();
        Router::new()
            .route("/healthz", get(healthz))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .route(KEY_SET_PATH, get(key_set))
            .layer(map_response(close_afterwards))
            .route_service("/grpc.health.v1.Health/{method}", grpc_health)
            .with_state(Arc::new((self, gauges)))
    }
}

/// A connection here has seconds to live, so no client should plan on a second request.
async fn close_afterwards(response: Response) -> impl IntoResponse {
    ([(header::CONNECTION, "close")], response)
}

async fn healthz(State(shared): Shared) -> impl IntoResponse {
    if shared.0.health.is_stuck() {
        (StatusCode::SERVICE_UNAVAILABLE, "the thread that serves checks is stuck; restart the gate\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn readyz(State(shared): Shared) -> impl IntoResponse {
    if shared.0.health.is_ready().await {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready; the log says why\n")
    }
}

async fn key_set(State(shared): Shared) -> Result<impl IntoResponse, StatusCode> {
    let keys = shared.0.gate.rules().assertions.key_set().ok_or(StatusCode::NOT_FOUND)?;
    Ok(([(header::CONTENT_TYPE, "application/json")], keys))
}

async fn metrics(State(shared): Shared) -> Result<impl IntoResponse, StatusCode> {
    let (ops, gauges) = &*shared;
    gauges.in_flight.set(ops.gate.in_flight() as i64);
    gauges.ready.set(ops.database.is_ready().into());
    ops.store_metrics.sample(&ops.database);
    let mut text = String::new();
    encode(&mut text, &ops.metrics).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
