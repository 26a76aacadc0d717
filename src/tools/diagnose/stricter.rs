//! Where a valid registry gets less than it seems to ask for. `routes check` and `doctor` say the same, as a
//! finding and its mend.

use super::token::list;
use crate::domain::identity::Typing;
use crate::domain::issuer::Issuer;
use crate::registry::Registry;
use crate::support::plural::counted;

pub fn bare_ids(registry: &Registry) -> Option<(String, &'static str)> {
    let routes: Vec<_> = registry.routes_with_bare_ids().map(|route| route.operation.as_str()).collect();
    let found = format!(
        "`subject_id` goes with no type on {} ({}), so there a program whose key belongs to a project arrives as TYPE:ID",
        counted(routes.len(), "route"),
        list(&routes)
    );
    (!routes.is_empty()).then_some((found, "send `subject` instead, or give such programs that name in the backend"))
}

/// Of the registry's own issuers.
pub fn assumed_agents(registry: &Registry) -> Option<(String, &'static str)> {
    let is_taken = |issuer: &&Issuer| {
        let mut blocks = registry.routes().iter().filter_map(|route| route.mcp.as_ref());
        blocks.any(|mcp| mcp.resource.as_ref().is_none_or(|resource| issuer.has_audience(resource.audience())))
    };
    let untyped = registry.issuers().iter().filter(|issuer| issuer.typing == Typing::Assumed).filter(is_taken);
    let names: Vec<_> = untyped.map(|issuer| issuer.name.as_str()).collect();
    let found =
        format!("on `mcp` routes, tokens count as agents' where their issuer has no `subject_type` ({})", list(&names));
    (!names.is_empty()).then_some((found, "write `subject_type: user` only if no model chooses their calls"))
}

/// What the proxies send cannot be seen from here.
pub fn services(registry: &Registry) -> Option<(String, &'static str)> {
    let names: Vec<_> = registry.services().iter().map(|service| service.name.as_str()).collect();
    let found = format!("a check is refused if it names any `service` but {}", list(&names));
    let mend =
        "add a file for each other name that a proxy sends; `envoy-config` and the chart name those that they would";
    (!names.is_empty()).then_some((found, mend))
}
