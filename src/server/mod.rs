//! Check in and out, health, metrics and shutdown.

pub mod tls;
pub mod traces;
