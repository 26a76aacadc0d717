//! Real servers on loopback that cannot outlive the program that started them.
//!
//! The tests and the benchmark include this folder with `#[path]`, so it uses nothing else in the
//! crate.

pub mod envoy;
pub mod port;
pub mod postgres;
pub mod process;
pub mod tools;
