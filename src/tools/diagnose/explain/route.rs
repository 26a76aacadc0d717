//! The route that a request found, or the one that it nearly did.

use std::collections::BTreeSet;

use crate::domain::access::Permission;
use crate::registry::fields::path_allows::{Allowance, PathAllows};
use crate::registry::{Method, Registry, RequestLine, Resolved, Route, Unrouted};
use crate::tools::diagnose::Fix;
use crate::tools::diagnose::token::list;

const MAX_NEAR_MISSES: usize = 4;

/// Which files the check sees. `None` where services play no part.
pub fn service(registry: &Registry, request: &RequestLine<'_>) -> Option<String> {
    if let Some(name) = registry.unknown_service(request) {
        return Some(format!("{}, which no file has, so the check sees no route", list([name])));
    }
    let matters = !registry.services().is_empty() || request.service.or(request.destination).is_some();
    let unnamed = "none, so the check sees only the files with no `service`";
    matters.then(|| registry.service_for(request).unwrap_or(unnamed).to_owned())
}

pub fn describe(route: &Route) -> String {
    let settings = route.settings();
    if settings.is_empty() { label(route) } else { format!("{}, with {settings}", label(route)) }
}

fn label(route: &Route) -> String {
    format!("{} ({} {}{})", route.operation, route.method, route.host.as_deref().unwrap_or_default(), route.path)
}

pub fn needs(resolved: &Resolved) -> String {
    let by_role = |permission @ Permission { name, lowest_role, .. }: &Permission| {
        let project = resolved.project.as_ref().map(|project| format!(" in project {project}")).unwrap_or_default();
        format!("{name}{project}, which takes at least the role {lowest_role}{}", permission.or_custom_roles())
    };
    match resolved.requirement() {
        None if resolved.is_preflight => "nothing: the route lets CORS preflights pass".to_owned(),
        None => "nothing: the route is public".to_owned(),
        Some(requirement) => requirement.describe(by_role),
    }
}

pub fn fix(registry: &Registry, request: &RequestLine<'_>, unrouted: Unrouted) -> Fix {
    let path = request.target.split('?').next().unwrap_or_default();
    let bare = RequestLine { target: path, ..*request };
    if registry.unknown_service(request).is_some() {
        let known = list(registry.services().iter().map(|service| &service.name));
        return Fix::new(format!("add a file with that `service`, or have the proxy name one of these: {known}"));
    }
    if let Some(fix) = by_path_allows(registry, request).or_else(|| by_service(registry, request)) {
        return fix;
    }
    if let Some([route, other]) = registry.clash(request) {
        let (route, other) = (label(&route), label(&other));
        return Fix::new(format!(
            "have the client send the request in its plain form: it matches {route}, and a backend could take it for \
             {other} with another rule or project"
        ));
    }
    if unrouted != Unrouted::NotFound {
        return Fix::new(match registry.resolve(&bare).ok().as_ref().and_then(|found| found.route.query.as_ref()) {
            Some(names) => format!("correct the query, or add to the route's `query`, which lists {}", list(names)),
            None => {
                "have the client send the request in its plain form: no `path_allows` admits this one on these routes"
                    .to_owned()
            }
        });
    }
    if let Some(method) = request.preflight_for
        && let Ok(found) = registry.resolve(&RequestLine { method, preflight_for: None, ..bare })
    {
        return Fix::new(format!("give the route {} `cors_preflight: true`", found.route.operation));
    }
    let near = near_misses(registry, &bare);
    let or_near = if near.is_empty() { String::new() } else { format!(", unless you meant {}", near.join(" or ")) };
    Fix::new(format!("add a route to the file in TOLLBOOK_ROUTES{or_near}")).run(&["routes", "list"])
}

/// The least that `path_allows` would have to gain.
fn by_path_allows(registry: &Registry, request: &RequestLine<'_>) -> Option<Fix> {
    let (more, found) = PathAllows::every().find_map(|it| Some((it, registry.resolve_supposing(request, it).ok()?)))?;
    let is_about_case = more.contains(Allowance::LetterCase);
    let more = more.iter().map(Allowance::as_str).collect::<Vec<_>>().join(", ");
    let route = label(&found.route);
    if is_about_case {
        let other = registry.clash(request).map_or("another route".to_owned(), |[_, other]| label(&other));
        return Some(Fix::new(format!(
            "if you meant {other}, spell the path as that route does; if you meant {route}, and the backend minds \
             letter case, add `path_allows: [{more}]` to that route"
        )));
    }
    Some(Fix::new(format!("if you meant {route}, send its plain form, or add `path_allows: [{more}]` to the route")))
}

fn by_service(registry: &Registry, request: &RequestLine<'_>) -> Option<Fix> {
    let names = registry.services().iter().map(|service| service.name.as_str());
    let serving: Vec<_> =
        names.filter(|name| registry.resolve(&RequestLine { service: Some(name), ..*request }).is_ok()).collect();
    (!serving.is_empty() && registry.service_for(request).is_none()).then(|| {
        let services = list(&serving);
        Fix::new(format!("have the check name a service that has this route ({services}); here, add --service NAME"))
    })
}

/// The routes that differ in the host or the method alone.
fn near_misses(registry: &Registry, request: &RequestLine<'_>) -> Vec<String> {
    let hosts = registry.routes().iter().filter_map(|route| route.host.as_deref());
    let hosts: BTreeSet<_> = hosts.map(|host| host.replace('*', "any")).collect();
    let variants = hosts
        .iter()
        .map(|host| RequestLine { host, ..*request })
        .chain(Method::ALL.iter().map(|method| RequestLine { method: method.as_str(), ..*request }));
    let mut near: Vec<_> =
        variants.filter_map(|variant| registry.resolve(&variant).ok()).map(|found| label(&found.route)).collect();
    // HEAD finds the GET route again.
    near.dedup();
    near.truncate(MAX_NEAR_MISSES);
    near
}
