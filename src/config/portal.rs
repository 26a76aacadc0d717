//! The portal's two settings, which the gate reads too.

use std::net::SocketAddr;

use super::{SettingError, env, groups};
use crate::domain::circle::Administrators;
use crate::domain::group::GroupId;
use crate::domain::issuer::CONSOLE_ISSUER_NAME;

pub const LISTEN: &str = "TOLLBOOK_PORTAL_LISTEN";
pub const ADMIN_GROUPS: &str = groups::PORTAL_ADMIN;

pub fn address() -> Result<SocketAddr, SettingError> {
    env::address(LISTEN, 9194)
}

/// Whether the gate has the portal's routes.
pub fn is_on() -> Result<bool, SettingError> {
    Ok(env::setting(LISTEN)?.is_some())
}

/// A group is named as the token lists it, or as a grant does.
pub fn administrators() -> Result<Administrators, SettingError> {
    let Some(setting) = env::setting(ADMIN_GROUPS)? else { return Ok(Administrators::default()) };
    let as_in_grants = format!("group:{CONSOLE_ISSUER_NAME}:");
    let group = |name: &String| {
        let name = name.strip_prefix(&as_in_grants).unwrap_or(name);
        GroupId::new(&format!("{CONSOLE_ISSUER_NAME}:{name}")).map_err(|rule| setting.error(rule))
    };
    groups::list(&setting)?.iter().map(group).collect::<Result<_, _>>()
}
