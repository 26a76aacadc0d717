//! `tollbook envoy-config`, and what a real Envoy does with the configuration that it writes.

mod backend_urls;
mod behind_nginx;
mod bodies;
mod clients;
mod command;
mod console_files;
mod gate_failures;
mod identity_routes;
mod prefixes;
mod proxying;
mod services;
mod tls;
