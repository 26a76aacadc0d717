//! The schema: making it, upgrading it, and checking that a database has it.

pub mod migrate;
mod migrations;
pub mod readiness;
pub mod retention_floor;
pub mod version;
