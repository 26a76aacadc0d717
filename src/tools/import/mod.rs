//! Drafting a registry from another description of an API, or from its traffic. No request passes through here.

pub mod mcp;
pub mod openapi;
pub mod suggest;
