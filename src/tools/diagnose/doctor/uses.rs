//! A `limit` or a `used` that names a permission of which nothing is ever a use.

use super::Finding;
use super::settings::Settings;
use crate::tools::diagnose::Fix;
use crate::tools::diagnose::token::list;

pub fn check(settings: &Settings) -> Option<Finding> {
    let registry = settings.registry.as_ref()?;
    let idle = registry.never_used();
    let fix = "name the permission of the route or the tool itself; to connect to an MCP server is no use of one";
    (!idle.is_empty()).then(|| {
        let found =
            format!("no route or tool is a use of {}, so a `limit` or a `used` finds nothing there", list(&idle));
        Finding::warning("uses", found, Fix::new(fix))
    })
}
