//! From a bearer to a principal.

pub mod oidc;
