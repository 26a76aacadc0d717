//! Tollbook's parsers, compiled from its own sources. That way its library need not export them,
//! and the fuzzers build without gRPC, TLS or PostgreSQL.

#![allow(dead_code, reason = "the parsers' neighbours come along")]

#[path = "../../src/domain/mod.rs"]
pub mod domain;
#[path = "../../src/tools/import/mod.rs"]
pub mod import;
#[path = "../../src/authn/oidc/jwt.rs"]
pub mod jwt;
#[path = "../../src/mcp/mod.rs"]
pub mod mcp;
#[path = "../../src/registry/mod.rs"]
pub mod registry;
#[path = "../../src/rules/mod.rs"]
pub mod rules;
#[path = "../../src/support"]
mod support {
    pub mod letter_case;
    pub mod terminal;
    pub mod text_file;
}

/// A message may be shown in a terminal, whatever file it is about.
pub fn assert_printable(message: &str) {
    assert!(!message.contains(|c: char| c.is_control() && c != '\n'), "{message:?}");
}
