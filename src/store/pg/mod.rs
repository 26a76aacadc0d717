//! Finding the primary, and staying connected to it.

mod backend_key;
pub mod connect;
pub mod connection;
pub mod database;
mod hosts;
mod liveness;
mod login;
mod outage;
pub(super) mod pool;
pub mod primary;
mod spares;
pub(super) mod statement;
pub mod term;
mod tls;
