//! Settings that are valid, but with which a caller's credential may not count as its owner expects.

use super::Finding;
use super::settings::Settings;
use crate::admin::{keys, session};
use crate::config::credentials::{IMPORTED_KEY_PATTERN, imported_key_pattern};
use crate::config::serve::trusted_hops;
use crate::domain::carrier::Carrier;
use crate::domain::requirement::Access;
use crate::registry::Route;
use crate::store::pg::connect::Connector;
use crate::support::plural::counted;
use crate::tools::diagnose::Fix;
use crate::tools::diagnose::token::list;

pub fn check(settings: &Settings) -> Vec<Finding> {
    let routes_that = |holds: fn(&Route) -> bool| {
        let routes = settings.registry.iter().flat_map(|registry| registry.routes());
        let found = routes.filter(|route| route.access != Access::Public && holds(route));
        let names: Vec<_> = found.map(|route| route.operation.as_str()).collect();
        (!names.is_empty()).then(|| format!("{} ({})", counted(names.len(), "route"), list(&names)))
    };
    let peer = routes_that(|route| route.credentials.has(&Carrier::Peer)).map(|routes| {
        Finding::ok("credentials", format!("`peer` counts on {routes}; behind a gateway the peer is the gateway"))
    });
    let cors = routes_that(|route| !route.cors_origins.is_empty() && !route.cors_preflight).map(|routes| {
        Finding::warning(
            "cors",
            format!("`cors_origins` is set on {routes}, but a browser's preflight is refused there"),
            Fix::new("add `cors_preflight: true`, unless a route for OPTIONS or the proxy answers preflights"),
        )
    });
    let hops = trusted_hops().ok().filter(|hops| *hops > 0).map(|hops| {
        let found = format!(
            "x-forwarded-for is believed for {}, so no client may reach Envoy directly",
            counted(hops as usize, "hop")
        );
        Finding::ok("addresses", found)
    });
    [peer, cors, hops].into_iter().flatten().collect()
}

/// Where the keys cannot be read or the pattern is wrong, another check says so.
pub async fn check_imported_keys(connector: &Connector) -> Option<Finding> {
    let count = session::read(connector, keys::count_foreign).await.ok().filter(|count| *count > 0)?;
    let keys = counted(count.unsigned_abs(), "live key");
    Some(match imported_key_pattern().ok()? {
        Some(_) => Finding::ok("imported", format!("{IMPORTED_KEY_PATTERN} is set for another system's {keys}")),
        None => Finding::fault(
            "imported",
            format!("{IMPORTED_KEY_PATTERN} is not set: 401 for another system's {keys}"),
            Fix::new("set it as it was set for the import"),
        ),
    })
}
