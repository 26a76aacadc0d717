//! External authorization for Envoy and Istio that commits an audit row before it answers.
//!
//! The product is the `tollbook` binary; this library has no interface but [`run`].

// These macros panic when their stream is a closed pipe or a full disk.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

mod admin;
mod api;
mod audit;
mod authn;
mod cli;
mod config;
mod domain;
mod gate;
mod local;
mod logging;
mod mcp;
mod registry;
mod rules;
mod serve;
mod store;
mod support;
mod tools;

pub use cli::run;
