//! Settings, read from the environment and checked before anything is opened.

pub mod approvals;
pub mod client;
pub mod credentials;
pub mod database;
pub mod env;
pub mod groups;
pub mod oidc;
pub mod portal;
pub mod registry;
pub mod serve;
pub mod session;

/// Names the variable and the fix, and never a secret's value.
#[derive(Debug, thiserror::Error)]
#[error("{variable}: {problem}")]
pub struct SettingError {
    variable: String,
    problem: String,
}

impl SettingError {
    pub fn new(variable: impl Into<String>, problem: impl ToString) -> Self {
        Self { variable: variable.into(), problem: problem.to_string() }
    }
}
