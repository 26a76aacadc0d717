//! Two faces on the commands of `admin`: JSON for the portal, and gRPC for a control plane.

pub mod client;
pub mod grpc;
pub mod http;
