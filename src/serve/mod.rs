//! `serve`: puts the gate together, opens its two ports, and stops without failing a request.

mod backend_files;
mod check;
mod coalescing;
#[cfg(test)]
mod coalescing_tests;
#[cfg(test)]
mod costly_inputs;
mod follow;
mod headers;
mod health;
mod incoming;
mod intake;
pub mod listener;
mod long_messages;
mod mcp_refusal;
mod ops;
mod outgoing;
mod rate_limit;
mod refusal_page;
mod reload;
mod rules;
mod socket;
pub mod tls;
pub mod traces;
mod webhook;

mod proto {
    tonic::include_proto!("envoy.service.auth.v3");
}

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Server;

use crate::config::serve::ServeSettings;
use crate::gate::Gate;
use crate::gate::metrics::AdmissionMetrics;
use crate::store::metrics::StoreMetrics;
use crate::store::pg::connect::{Connector, Target};
use crate::store::pg::database::Database;
use crate::support::shutdown::StopSignals;
use check::{CheckFirst, CheckService};
use coalescing::Coalescing;
use follow::FollowService;
use health::Health;
use intake::Intake;
use listener::Limits;
use ops::Ops;
use reload::Reloader;
use rules::{RuleSource, RulesMetrics};
use tls::TlsFiles;
use traces::Traces;

/// Above the default limit on checks in flight, so that it is the gate that sheds, with its own 503.
const MAX_STREAMS: u32 = 4_096;

/// Beyond the check timeout, for the proxy to read the last answers and close.
const CLOSE_GRACE: Duration = Duration::from_secs(1);

pub async fn serve(settings: ServeSettings) -> anyhow::Result<()> {
    // Installed first, because SIGHUP kills the process until it has a handler.
    let hangups = signal(SignalKind::hangup())?;
    let settings = Arc::new(settings);
    let tls = TlsFiles::from_env("TOLLBOOK_TLS")?;
    let traces = Traces::from_env()?.map(Arc::new);
    let ops = assemble(&settings, hangups)?;
    let (gate, health) = (ops.gate.clone(), ops.health.clone());

    let mut signals = StopSignals::listen()?;
    let grpc_listener = bind(settings.listen, "TOLLBOOK_LISTEN").await?;
    let ops_listener = bind(settings.ops_listen, "TOLLBOOK_OPS_LISTEN").await?;
    tracing::info!(grpc = %grpc_listener.local_addr()?, ops = %ops_listener.local_addr()?, tls = tls.is_some(), "listening");
    ops.start(ops_listener)?;
    let first_check = health.clone();
    tokio::spawn(async move { first_check.is_ready().await });

    let go_away = CancellationToken::new();
    let service = CheckService {
        gate: gate.clone(),
        intake: Intake::new(),
        traces: traces.clone(),
        trusted_hops: settings.trusted_hops,
    };
    let limits = Limits::long_lived().at_most(settings.max_connections as usize);
    let mut grpc = tokio::spawn(serve_grpc(grpc_listener, limits, tls, service, health.clone(), go_away.clone()));
    let stop = tokio::select! {
        stop = signals.next() => stop,
        ended = &mut grpc => return ended?.context("the gRPC server failed"),
    };

    // Unready first, then GOAWAY, then the last audit writes.
    health.start_draining();
    gate.drain_open_requests(settings.drain);
    signals.drain(stop, settings.drain).await;
    gate.end_waits();
    gate.drain_open_requests(Duration::ZERO);
    go_away.cancel();
    drop(timeout(settings.gate.check_timeout + CLOSE_GRACE, grpc).await);
    gate.finish().await;
    if let Some(traces) = traces {
        traces.shutdown().await;
    }
    tracing::info!("stopped");
    Ok(())
}

/// Checks the remaining settings, and waits for no connection.
fn assemble(settings: &Arc<ServeSettings>, hangups: Signal) -> anyhow::Result<Ops> {
    let mut metrics = prometheus_client::registry::Registry::with_prefix("tollbook");
    let source = RuleSource::new(settings.clone(), &mut metrics)?;
    let rules = source.build(&source.read()?)?;
    let database = Database::checked(Connector::new(settings.database.clone(), Target::Primary)?)?;

    let admission_metrics = AdmissionMetrics::register(&mut metrics);
    let store_metrics = StoreMetrics::register(&mut metrics);
    crate::store::seal_age::report(database.clone(), &mut metrics);

    let gate = Arc::new(Gate::new(settings.gate, rules, database.clone(), admission_metrics, &store_metrics));
    tokio::spawn(Reloader::new(gate.clone(), source, RulesMetrics::register(&mut metrics)).run(hangups));
    tokio::spawn(gate.clone().report_tallies());
    tokio::spawn(gate.clone().keep_people_noted());
    tokio::spawn(gate.clone().watch_permissions());
    tokio::spawn(gate.clone().watch_open_requests());
    backend_files::follow(gate.clone(), &mut metrics);
    webhook::start(settings.webhook.clone(), gate.clone(), database.clone(), &mut metrics)?;
    Ok(Ops { health: Health::new(database.clone(), settings.gate.mode), gate, database, store_metrics, metrics })
}

pub async fn bind(address: SocketAddr, variable: &str) -> anyhow::Result<TcpListener> {
    listener::listen(address)
        .with_context(|| format!("{variable}: cannot listen on {address}; free it or choose another address"))
}

async fn serve_grpc(
    listener: TcpListener,
    limits: Limits,
    tls: Option<TlsFiles>,
    service: CheckService,
    health: Health,
    go_away: CancellationToken,
) -> Result<(), tonic::transport::Error> {
    let others = Routes::new(FollowService(service.gate.clone())).add_service(health.into_service()).prepare();
    let service = CheckFirst(Arc::new(service), others);
    let server = Server::builder()
        .max_concurrent_streams(MAX_STREAMS)
        // Envoy resets a stream for each client that hangs up. At h2's default of 20, a burst of
        // those would cost everyone else the connection.
        .http2_max_pending_accept_reset_streams(Some(MAX_STREAMS as usize))
        .http2_keepalive_interval(Some(Duration::from_secs(60)));
    let go_away = go_away.cancelled_owned();
    match tls {
        Some(tls) => server
            .serve_with_incoming_shutdown(service, tls.accept(listener, limits).map_ok(Coalescing::new), go_away)
            .boxed(),
        None => {
            let connections = listener::accept_plain(listener, limits);
            let connections = ReceiverStream::new(connections).map(Ok::<_, std::io::Error>);
            server.serve_with_incoming_shutdown(service, connections.map_ok(Coalescing::new), go_away).boxed()
        }
    }
    .await
}
