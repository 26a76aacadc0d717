//! As much of `config` as `routes` needs to compile. No target reads a setting.

#[path = "../../src/config/env.rs"]
pub mod env;

#[derive(Debug, thiserror::Error)]
#[error("{0}: {1}")]
pub struct SettingError(String, String);

impl SettingError {
    pub fn new(variable: impl Into<String>, problem: impl ToString) -> Self {
        Self(variable.into(), problem.to_string())
    }
}
