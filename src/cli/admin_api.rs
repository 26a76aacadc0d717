//! `tollbook admin-api`

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::service::InterceptorLayer;
use tonic::transport::Server;
use tonic_reflection::server::Builder as Reflection;

use super::{Failure, manage};
use crate::admin::access::MAX_FILE_BYTES;
use crate::admin::{AdminError, change};
use crate::api::grpc::clients::AllowedClients;
use crate::api::grpc::proto::access_service_server::AccessServiceServer;
use crate::api::grpc::proto::admin_service_server::AdminServiceServer;
use crate::api::grpc::proto::approval_service_server::ApprovalServiceServer;
use crate::api::grpc::{AdminApi, proto};
use crate::config::{SettingError, credentials, env};
use crate::logging;
use crate::serve::listener::Limits;
use crate::serve::tls::TlsFiles;
use crate::store::pg::connect::{Connector, Target};
use crate::support::shutdown::StopSignals;

const LISTEN: &str = "TOLLBOOK_ADMIN_LISTEN";
const MAX_REQUEST_BYTES: usize = 16 * 1024;
const MAX_STREAMS: u32 = 64;

/// A certificate whose CA has been withdrawn is noticed at the next handshake.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(600);

/// For calls in progress to finish, within the 30 seconds that Kubernetes allows by default.
const GRACE: Duration = Duration::from_secs(20);

/// Serve keys, subjects, roles, limits and reviews over gRPC, with mutual TLS
///
/// Needs TOLLBOOK_DATABASE_URL, logged in under tollbook_admin, and TOLLBOOK_PEPPER to issue and
/// rotate keys. Only a client whose certificate has a URI or DNS name in
/// TOLLBOOK_ADMIN_ALLOWED_CLIENTS may call, and the audit names it. It listens on
/// TOLLBOOK_ADMIN_LISTEN (127.0.0.1:9193).
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  TOLLBOOK_ADMIN_TLS_CERT_FILE=tls.crt TOLLBOOK_ADMIN_TLS_KEY_FILE=tls.key \\
  TOLLBOOK_ADMIN_TLS_CLIENT_CA_FILE=ca.crt \\
  TOLLBOOK_ADMIN_ALLOWED_CLIENTS=spiffe://example.org/portal tollbook admin-api")]
pub struct Args {}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        logging::init()?;
        let address = env::address(LISTEN, 9193)?;
        let tls = mutual_tls()?;
        let clients = AllowedClients::from_env()?;
        let peppers = credentials::peppers()?;
        let connector = Connector::from_env(Target::Primary)?;

        let mut signals = StopSignals::listen()?;
        tokio::select! {
            checked = check_database(&connector) => checked?,
            _ = signals.next() => return Ok(()),
        }
        if peppers.current().is_none() {
            tracing::warn!("{} is not set, so keys can be neither issued nor rotated", credentials::PEPPER);
        }
        let listener = crate::serve::bind(address, LISTEN).await?;
        tracing::info!(grpc = %listener.local_addr()?, "listening");

        let go_away = CancellationToken::new();
        let api = AdminApi::new(connector, peppers);
        let mut serving = tokio::spawn(serve_grpc(listener, tls, clients, api, go_away.clone()));
        tokio::select! {
            _ = signals.next() => go_away.cancel(),
            ended = &mut serving => return Ok(ended?.context("the gRPC server failed")?),
        }
        tracing::info!("finishing the calls in progress");
        tokio::select! {
            _ = tokio::time::timeout(GRACE, serving) => {}
            _ = signals.next() => {}
        }
        tracing::info!("stopped");
        Ok(())
    }
}

fn mutual_tls() -> Result<TlsFiles, SettingError> {
    let (variable, fix) = match TlsFiles::from_env("TOLLBOOK_ADMIN_TLS")? {
        Some(tls) if tls.requires_client_certificates() => return Ok(tls),
        Some(_) => ("TOLLBOOK_ADMIN_TLS_CLIENT_CA_FILE", "the PEM certificates of the CAs that sign the clients'"),
        None => (
            "TOLLBOOK_ADMIN_TLS_CERT_FILE",
            "the server's PEM certificate, and set TOLLBOOK_ADMIN_TLS_KEY_FILE and TOLLBOOK_ADMIN_TLS_CLIENT_CA_FILE",
        ),
    };
    Err(SettingError::new(
        variable,
        format!("is required, as the admin API takes only mutual TLS; set it to the path of {fix}"),
    ))
}

/// The wrong role or schema stops the start. A database that is only down does not.
pub(super) async fn check_database(connector: &Connector) -> Result<(), Failure> {
    match change::check_access(connector).await {
        Err(error @ AdminError::Unavailable(_)) => {
            tracing::warn!(%error, "calls will fail until the database answers");
            Ok(())
        }
        checked => checked.map_err(manage::failure),
    }
}

async fn serve_grpc(
    listener: TcpListener,
    tls: TlsFiles,
    clients: AllowedClients,
    api: AdminApi,
    go_away: CancellationToken,
) -> anyhow::Result<()> {
    let reflection = || Reflection::configure().register_encoded_file_descriptor_set(proto::DESCRIPTORS);
    let api = Arc::new(api);
    Server::builder()
        .max_concurrent_streams(MAX_STREAMS)
        .http2_keepalive_interval(Some(Duration::from_secs(60)))
        .max_connection_age(MAX_CONNECTION_AGE)
        .max_connection_age_grace(Duration::from_secs(120))
        .layer(InterceptorLayer::new(clients))
        .add_service(ApprovalServiceServer::from_arc(api.clone()).max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(AccessServiceServer::from_arc(api.clone()).max_decoding_message_size(MAX_FILE_BYTES as usize))
        .add_service(AdminServiceServer::from_arc(api).max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(reflection().build_v1()?.max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(reflection().build_v1alpha()?.max_decoding_message_size(MAX_REQUEST_BYTES))
        .serve_with_incoming_shutdown(tls.accept(listener, Limits::long_lived()), go_away.cancelled_owned())
        .await?;
    Ok(())
}
