//! The ceiling: an ext_authz server on the gate's own gRPC stack that allows everything.

use std::net::SocketAddr;

use envoy_types::pb::envoy::service::auth::v3::authorization_server::{Authorization, AuthorizationServer};
use envoy_types::pb::envoy::service::auth::v3::{CheckRequest, CheckResponse};
use tonic::transport::Server;
use tonic::{Request, Response, Status};

pub async fn serve(address: SocketAddr) -> anyhow::Result<()> {
    Ok(Server::builder().tcp_nodelay(true).add_service(AuthorizationServer::new(AllowAll)).serve(address).await?)
}

struct AllowAll;

#[tonic::async_trait]
impl Authorization for AllowAll {
    /// Envoy takes an empty response for an allow.
    async fn check(&self, _: Request<CheckRequest>) -> Result<Response<CheckResponse>, Status> {
        Ok(Response::new(CheckResponse::default()))
    }
}
