//! `defaults:`, which gives a route each field that it leaves out.
//!
//! A route's own value replaces the default whole. Lists and mappings are never merged, so what a
//! route says can be read without looking elsewhere.

use super::file::RouteEntry;
use super::mistake::Mistakes;

/// The route with the defaults filled in, and the names of the fields that came from them.
pub fn apply(mut route: RouteEntry, defaults: &RouteEntry) -> (RouteEntry, Vec<&'static str>) {
    // `access` and `permission` are one choice. Half of it from the defaults would let API keys into
    // a console route, or the static token into a project's.
    let says_who_may_call = route.access.is_some() || route.permission.is_some();
    let has_permission = if says_who_may_call { route.permission.is_some() } else { defaults.permission.is_some() };
    let needs_project = has_permission && route.project.is_none() && route.project_param.is_none();

    let inherited = route.fill_from(defaults, |field| match field {
        "operation" => false,
        "access" | "permission" => !says_who_may_call,
        "project" | "project_param" => needs_project,
        _ => true,
    });
    (route, inherited)
}

/// Reports only the mistakes that no route would. Each value is checked on the routes that take it.
pub fn check(defaults: &RouteEntry, mistakes: &mut Mistakes) {
    defaults.report_unknown_fields(mistakes);
    if let Some(operation) = &defaults.operation {
        mistakes.add(operation.referenced, "`operation` cannot be a default; give each route a name of its own");
    }
}
