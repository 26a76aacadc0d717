//! Real servers on loopback, started by the code that `tollbook up` uses. The benchmark includes this folder too.

pub mod envoy;
pub mod postgres;
#[path = "../../../../src/local/servers/mod.rs"]
#[allow(dead_code, reason = "shared with `tollbook up`")]
mod servers;

pub use self::servers::{port, process, tools};
