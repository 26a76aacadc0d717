//! Finding rows, and counting them.

pub mod activity;
pub mod blocks;
pub mod callers;
pub mod counts;
pub mod explanation;
mod groups;
mod lines;
pub mod packed_check;
mod rankings;
mod results;
pub mod search;
pub mod summary;
pub mod unrecorded;
pub mod unwatched;
pub mod usage;
pub mod uses;
