//! The variables that list groups.

use super::SettingError;
use super::env::{self, Setting};
use crate::domain::group;

pub const ALLOWED: &str = "TOLLBOOK_OIDC_ALLOWED_GROUPS";
pub const WRITE: &str = "TOLLBOOK_OIDC_WRITE_GROUPS";
pub const PORTAL_ADMIN: &str = "TOLLBOOK_PORTAL_ADMIN_GROUPS";

pub fn list(found: &Setting) -> Result<Vec<String>, SettingError> {
    group::parse_list(found.value()).map_err(|rule| found.error(rule))
}

/// Of every list, where a start would stop at the first.
pub fn errors() -> Vec<SettingError> {
    let read = |variable| env::setting(variable)?.as_ref().map(list).transpose();
    [ALLOWED, WRITE, PORTAL_ADMIN].into_iter().filter_map(|variable| read(variable).err()).collect()
}
