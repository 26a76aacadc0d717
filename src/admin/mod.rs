//! Changes to keys, subjects, roles and limits.
//!
//! Each of `projects`, `subjects`, `keys`, `roles` and `limits` holds one kind of thing: its record, its
//! [commands](change) and its listing. `access` makes them match a file, and `reviews` sets
//! them beside their use in the audit.

pub mod access;
pub mod api_request;
pub mod approval_arguments;
mod approval_terms;
pub mod approvals;
pub mod authority;
pub mod budgets;
pub mod change;
pub mod delegation;
pub mod expiry;
pub mod guests;
pub mod keys;
pub mod leaving;
pub mod ledger;
pub mod limits;
pub mod noted_uses;
pub mod people;
pub mod portal_administrators;
pub mod projects;
pub mod questions;
pub mod reviews;
pub mod roles;
pub mod session;
pub mod sign_out;
mod spelling;
pub mod subjects;
pub mod when;
pub mod withdrawals;

pub use crate::store::admin_error::{AdminError, Hint};
