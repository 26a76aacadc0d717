//! Changes to keys, subjects and roles, and the tools that read and keep the audit.

pub mod audit;
