//! External authorization for Envoy and Istio that commits an audit row before it answers.
//!
//! The product is the `tollbook` binary; this library has no interface but [`run`].

mod admin;
mod admission;
mod authn;
mod cli;
mod config;
mod demo;
mod diagnose;
mod domain;
mod envoy_config;
mod logging;
mod pem_file;
mod plural;
mod routes;
mod server;
mod shell;
mod shutdown;
mod store;
mod text_file;
mod throttle;

pub use cli::run;
