//! What helps to set the gate up and to understand it. No request passes through any of this.

pub mod diagnose;
pub mod envoy_config;
pub mod import;
pub mod mcp_listing;
