//! Subjects, keys, roles, policy and audit events: plain types and pure rules, with no I/O.

pub mod access;
pub mod address_voucher;
pub mod api_key;
pub mod approval;
pub mod audit;
pub mod bearer;
pub mod carrier;
mod ceiling;
pub mod circle;
pub mod client_address;
pub mod content;
pub mod details;
pub mod facts;
pub mod grant;
pub mod grantee;
pub mod group;
pub mod headers;
pub mod identifier;
pub mod identity;
pub mod identity_field;
pub mod imported_key;
pub mod issuer;
pub mod key_bounds;
pub mod limit;
pub mod mcp_session;
pub mod page;
pub mod pepper;
pub mod person;
pub mod policy;
#[cfg(test)]
pub mod properties;
pub mod quota;
pub mod reason;
pub mod requirement;
pub mod result;
mod role;
pub mod secret;
pub mod session;
pub mod subject;
pub mod text;
pub mod unrecorded;
pub mod varying;
mod vocabulary;
pub mod watched;
pub mod work;

pub(crate) use vocabulary::vocabulary;

/// A value that is not of its kind. The message says what would be, and never repeats the value,
/// which could be a secret typed in the wrong place.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl Invalid {
    pub fn new(rule: impl Into<String>) -> Self {
        Self(rule.into())
    }
}
