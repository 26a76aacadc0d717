//! `tollbook envoy-config`, and what a real Envoy does with the configuration that it writes.

mod command;
mod console_files;
mod gate_failures;
mod proxying;
mod tls;
