//! The audit's partitions, and the archives that old ones become.

pub(super) mod archive;
pub mod partitions;
pub mod retire;
