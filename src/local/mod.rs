//! The whole product on one machine: `tollbook up`, and the demo's samples on top of it.
//!
//! A [`directory::Directory`] holds what lasts, and a [`stack::Stack`] runs on it. Other commands find it by
//! [`discovery`].

mod commands;
mod database;
#[cfg(feature = "demo")]
pub mod demo;
pub mod directory;
pub mod discovery;
mod drafts;
pub mod flags;
mod gate;
mod notice;
mod orphans;
mod proxy;
mod restored;
mod routes;
mod sealer;
#[allow(dead_code, reason = "the tests and the benchmark use the rest")]
mod servers;
mod stack;
mod supervisor;
pub mod up;
mod variables;

pub use self::directory::InUse;
