//! The registry that `TOLLBOOK_ROUTES` names.

use std::path::{Path, PathBuf};

use super::{SettingError, env, groups, oidc, portal};
use crate::domain::issuer::{CONSOLE_ISSUER_NAME, Issuer};
use crate::registry::{Files, Registry};

const VARIABLE: &str = "TOLLBOOK_ROUTES";
const WATCH: &str = "TOLLBOOK_ROUTES_WATCH";

pub fn from_env() -> Result<Registry, SettingError> {
    check(&read(path_from_env()?.as_deref())?)
}

/// Without the portal's routes, and not held against the other variables.
pub fn files_from_env() -> Result<Registry, SettingError> {
    Registry::load(path_from_env()?.as_deref()).map_err(|error| SettingError::new(VARIABLE, error))
}

pub fn read(path: Option<&Path>) -> Result<Files, SettingError> {
    Files::read(path).map_err(|error| SettingError::new(VARIABLE, error))
}

pub fn check(files: &Files) -> Result<Registry, SettingError> {
    let registry = files.check().map_err(|error| SettingError::new(VARIABLE, error))?;
    check_for_serving(&registry)?;
    with_portal(registry)
}

/// Adds the portal's routes, if it is on.
pub fn with_portal(registry: Registry) -> Result<Registry, SettingError> {
    if !portal::is_on()? {
        return Ok(registry);
    }
    registry.with_portal(&portal::administrators()?).map_err(|clash| SettingError::new(VARIABLE, clash))
}

pub fn path_from_env() -> Result<Option<PathBuf>, SettingError> {
    Ok(env::setting(VARIABLE)?.map(|setting| setting.value().into()))
}

pub fn is_watched() -> Result<bool, SettingError> {
    let is_watched = env::parsed(WATCH, false, "true or false")?;
    if is_watched && path_from_env()?.is_none() {
        return Err(SettingError::new(WATCH, format!("the built-in registry never changes; set {VARIABLE} too")));
    }
    Ok(is_watched)
}

/// What a gate needs beyond what `routes check` can know: the console's groups.
pub fn check_for_serving(registry: &Registry) -> Result<(), SettingError> {
    check_against_env(registry)?;
    let issuers = all_issuers(registry);
    let has_console = issuers.iter().any(|issuer| issuer.name == CONSOLE_ISSUER_NAME);
    let needs_groups = registry.routes().iter().find(|route| route.access.is_for_console());
    if let Some(route) = needs_groups.filter(|_| has_console && issuers.iter().all(|it| it.allowed_groups.is_empty())) {
        let fix = "set it to the groups that may open the console";
        return Err(SettingError::new(groups::ALLOWED, format!("is required by the route {}; {fix}", route.operation)));
    }
    Ok(())
}

fn all_issuers(registry: &Registry) -> Vec<Issuer> {
    oidc::all_issuers(oidc::OidcSettings::from_env().ok().flatten().as_ref(), registry.issuers())
}

/// A token's `iss` and audience must pick one issuer, the console's included, and an MCP resource must have one.
pub fn check_against_env(registry: &Registry) -> Result<(), SettingError> {
    oidc::check_against_console(registry.issuers())?;
    let issuers = all_issuers(registry);
    let has_console = issuers.iter().any(|issuer| issuer.name == CONSOLE_ISSUER_NAME);
    // `routes check` can run in a shell that lacks the console's variables.
    let acting = issuers.iter().filter(|it| has_console || it.acts_for.as_deref() != Some(CONSOLE_ISSUER_NAME));
    let of_issuers = acting.filter_map(|issuer| issuer.acted_for(&issuers).err());
    let faults = registry.routes().iter().filter_map(|route| {
        Some(format!("route {}: {}", route.operation, route.mcp_resource()?.lacks_issuer(&issuers)?))
    });
    Some(of_issuers.chain(faults).collect::<Vec<_>>().join("\n"))
        .filter(|all| !all.is_empty())
        .map_or(Ok(()), |all| Err(SettingError::new(VARIABLE, all)))
}
