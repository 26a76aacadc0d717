//! The ceiling: an ext_authz server on the gate's own gRPC stack that allows everything.

use std::net::SocketAddr;

use envoy_types::pb::envoy::service::auth::v3::authorization_client::AuthorizationClient;
use envoy_types::pb::envoy::service::auth::v3::authorization_server::{Authorization, AuthorizationServer};
use envoy_types::pb::envoy::service::auth::v3::{CheckRequest, CheckResponse};
use futures_util::TryStreamExt;
use tokio::sync::OnceCell;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use crate::coalescing::Coalescing;

/// With `gate`, it asks that gate once and repeats the answer for ever, which shows what the
/// identity headers and metadata alone cost.
pub async fn serve(address: SocketAddr, gate: Option<SocketAddr>) -> anyhow::Result<()> {
    let service = AuthorizationServer::new(AllowAll { gate, answer: OnceCell::new() });
    let connections = TcpIncoming::bind(address)?.with_nodelay(Some(true)).map_ok(Coalescing::new);
    Ok(Server::builder().add_service(service).serve_with_incoming(connections).await?)
}

struct AllowAll {
    gate: Option<SocketAddr>,
    answer: OnceCell<CheckResponse>,
}

#[tonic::async_trait]
impl Authorization for AllowAll {
    async fn check(&self, request: Request<CheckRequest>) -> Result<Response<CheckResponse>, Status> {
        // Envoy takes an empty response for an allow.
        let Some(gate) = self.gate else { return Ok(Response::new(CheckResponse::default())) };
        let answer = self.answer.get_or_try_init(|| Box::pin(ask(gate, request.into_inner()))).await;
        Ok(Response::new(answer.map_err(|error| Status::unavailable(error.to_string()))?.clone()))
    }
}

async fn ask(gate: SocketAddr, request: CheckRequest) -> anyhow::Result<CheckResponse> {
    Ok(AuthorizationClient::connect(format!("http://{gate}")).await?.check(request).await?.into_inner())
}
