//! Faults under load. Each ends in the same checker.

mod agents;
mod database;
mod failover;
mod gates;
mod issuer;
mod neighbours;
mod overload;
mod portal;
mod refusals;
mod strangers;
mod streams;
