//! Finding rows, and counting them.

pub mod activity;
pub mod callers;
pub mod explanation;
pub mod search;
pub mod shadow;
pub mod summary;
pub mod uses;
