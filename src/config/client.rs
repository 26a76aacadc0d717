//! What a command is told in order to go through the portal's API.

use std::path::{self, PathBuf};

use super::{SettingError, env};
use crate::domain::bearer;
use crate::domain::secret::Secret;

pub const URL: &str = "TOLLBOOK_URL";
pub const API_TOKEN: &str = "TOLLBOOK_API_TOKEN";
pub const CA_FILE: &str = "TOLLBOOK_CA_FILE";

pub fn api_token() -> Result<Option<Secret>, SettingError> {
    match env::secret(API_TOKEN)? {
        Some(token) if !bearer::is_presentable(token.value()) => Err(token.error("must be one token and nothing else")),
        token => Ok(token.map(|token| token.value().into())),
    }
}

/// In a form that holds in any working directory.
pub fn ca_file() -> Result<Option<PathBuf>, SettingError> {
    env::setting(CA_FILE)?.map(|file| path::absolute(file.value()).map_err(|error| file.error(error))).transpose()
}
