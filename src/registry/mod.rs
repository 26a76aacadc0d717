//! The route registry: which operation a request is, and what that demands of its caller.
//!
//! Loading goes `source` → `file` (YAML) → `validate` → `table`; a request goes `target` → `matcher` → [`Resolved`].

mod assembly;
mod callers;
pub mod case_clashes;
mod catalogs;
pub mod conditions;
mod defaults;
pub mod examples;
pub mod fields;
mod file;
mod host;
mod issuers;
mod limit;
pub mod mapping;
mod matcher;
mod method;
pub mod mistake;
pub mod overlaps;
pub mod pattern;
pub mod portal;
pub mod query;
mod readings;
mod route;
pub mod samples;
mod service;
pub mod shape;
mod source;
pub mod table;
pub mod target;
pub mod tree;
pub mod used;
pub mod validate;
mod waits;
pub mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

pub use method::{Method, Methods};
pub use route::{ProjectSource, Route};
pub use service::Service;
pub use source::{BUILT_IN, Files, LoadError, SNAPSHOT};

use crate::domain::access::Permission;
use crate::domain::identifier::ProjectId;
use crate::domain::issuer::Issuer;
use crate::domain::requirement::{Access, Requirement};
use crate::domain::watched::WatchedPermission;
use fields::path_allows::{Allowance, PathAllows};
use matcher::Matcher;
use service::Services;
use target::{ESCAPED_SLASH, Target};

#[derive(Default)]
pub struct Registry {
    /// By `RouteIndex`. A `{**rest}` route is here again for each of its prefixes.
    indexed: Vec<Arc<Route>>,
    routes: Vec<Arc<Route>>,
    services: Services,
    portal: Option<table::Table>,
    permissions: Vec<Permission>,
    watched: BTreeMap<String, Arc<WatchedPermission>>,
    all_operations: Vec<String>,
    issuers: Vec<Issuer>,
    examples: Vec<examples::Example>,
    digest: String,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct RequestLine<'a> {
    /// `UPGRADE` for a GET that asks to switch protocols.
    pub method: &'a str,
    /// As sent, with its port.
    pub host: &'a str,
    /// The path and query, undecoded.
    pub target: &'a str,
    /// `access-control-request-method`, when the request is an OPTIONS with that and an `origin`.
    pub preflight_for: Option<&'a str>,
    /// The check's context extension `service`.
    pub service: Option<&'a str>,
    /// The check's `destination.principal`.
    pub destination: Option<&'a str>,
}

#[derive(Debug, Clone)]
pub struct Resolved {
    pub route: Arc<Route>,
    pub project: Option<ProjectId>,
    /// A CORS preflight for `route`. It passes as public.
    pub is_preflight: bool,
    path: String,
}

impl Resolved {
    /// `None` where anyone passes, with no row.
    pub fn requirement(&self) -> Option<&Requirement> {
        match &self.route.access {
            Access::Protected(requirement) if !self.is_preflight => Some(requirement),
            _ => None,
        }
    }

    pub fn params(&self) -> impl Iterator<Item = (&str, String)> {
        self.route.path.parameters().filter_map(|name| Some((name, self.param(name)?)))
    }

    /// The decoded value of one of the path's parameters. It is the caller's text, of up to 8 KiB.
    pub fn param(&self, name: &str) -> Option<String> {
        self.route.path.value_of(name, &self.path).map(|value| value.replace(char::from(ESCAPED_SLASH), "/"))
    }
}

const WEAKER_UPGRADE: &str = "the path's UPGRADE route asks less than its GET route, or has another project";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unrouted {
    /// Says why, without repeating any of the request.
    Invalid(&'static str),
    NotFound,
}

impl Registry {
    pub fn resolve(&self, request: &RequestLine<'_>) -> Result<Resolved, Unrouted> {
        self.resolve_supposing(request, PathAllows::default())
    }

    /// As if every route's `path_allows` also listed `supposed`.
    pub fn resolve_supposing(&self, request: &RequestLine<'_>, supposed: PathAllows) -> Result<Resolved, Unrouted> {
        let target = Target::parse(request.target).map_err(Unrouted::Invalid)?;
        let matcher = self.matcher(request, supposed)?;
        let found = matcher.choose(&target).map_err(|refused| refused.why)?;
        if let Some(listed) = &found.route.query {
            let allows_semicolon = matcher.allows(found.route).contains(Allowance::Semicolon);
            query::check(target.query, listed, allows_semicolon).map_err(Unrouted::Invalid)?;
        }
        let project = found.route.project_in(&found.path).map_err(Unrouted::Invalid)?;
        let (route, is_preflight) = (Arc::clone(found.route), found.is_preflight);
        // A backend may ignore the upgrade, and answer the request as a plain GET.
        if request.method == Method::Upgrade.as_str() && route.method.contains(Method::Upgrade) {
            match self.resolve_supposing(&RequestLine { method: "GET", ..*request }, supposed) {
                Ok(plain)
                    if route.is_as_strict_as(&plain.route)
                        && plain.project.iter().all(|it| Some(it) == project.as_ref()) => {}
                Ok(_) => return Err(Unrouted::Invalid(WEAKER_UPGRADE)),
                Err(Unrouted::NotFound) => {}
                Err(invalid) => return Err(invalid),
            }
        }
        Ok(Resolved { route, project, is_preflight, path: found.path.into_owned() })
    }

    /// The route that a request is for, even if that route refuses its query or its project id.
    pub fn route_for(&self, request: &RequestLine<'_>) -> Option<Arc<Route>> {
        self.route_and_project_for(request).map(|(route, _)| route)
    }

    /// The same, with the request's project where that can be read.
    pub fn route_and_project_for(&self, request: &RequestLine<'_>) -> Option<(Arc<Route>, Option<ProjectId>)> {
        let target = Target::parse(request.target).ok()?;
        let matcher = self.matcher(request, PathAllows::default()).ok()?;
        let found = matcher.choose(&target).ok()?;
        Some((Arc::clone(found.route), found.route.project_in(&found.path).ok().flatten()))
    }

    /// For a request that is refused as ambiguous: the route that it matches, and one that a reading of it reaches.
    pub fn clash(&self, request: &RequestLine<'_>) -> Option<[Arc<Route>; 2]> {
        let target = Target::parse(request.target).ok()?;
        let matcher = self.matcher(request, PathAllows::default()).ok()?;
        Some(matcher.choose(&target).err()?.clash?.map(Arc::clone))
    }

    fn matcher<'a>(&'a self, request: &'a RequestLine<'a>, supposed: PathAllows) -> Result<Matcher<'a>, Unrouted> {
        let (service, table) = self.services.select(request);
        let is_unnamed = service.is_none() && self.unknown_service(request).is_none();
        let (table, portal) = match self.portal.as_ref().filter(|_| is_unnamed) {
            Some(portal) if portal::is_under_root(request.target) => (portal, None),
            portal => (table, portal.and_then(|portal| portal.site("").ok())),
        };
        let site = table.site(request.host).map_err(Unrouted::Invalid)?;
        Ok(Matcher { routes: &self.indexed, site, portal, request, supposed })
    }

    /// The service that the check names, where files have services and none has this one. Such a check sees no
    /// route: the other files' routes and backend credentials were written for other backends.
    pub fn unknown_service<'a>(&self, request: &RequestLine<'a>) -> Option<&'a str> {
        self.services.unknown(request)
    }

    /// `None` for a check that sees no service's file.
    pub fn service_for(&self, request: &RequestLine<'_>) -> Option<&str> {
        self.services.select(request).0
    }

    /// The request's host, where its service's routes tell hosts apart.
    pub fn host_of(&self, request: &RequestLine<'_>) -> Option<String> {
        self.services.select(request).1.site(request.host).ok()?.host.map(String::from)
    }

    /// The headers that any route of the request's service sets. A client's own copy must never pass.
    pub fn mapped_headers(&self, request: &RequestLine<'_>) -> &BTreeSet<String> {
        &self.services.select(request).1.mapped_headers
    }

    /// The routes whose backend is told a subject's id with no type.
    pub fn routes_with_bare_ids(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.routes.iter().filter(|route| route.access != Access::Public && route.backend.sends_bare_id())
    }

    pub fn authorization_files(&self) -> BTreeSet<&Path> {
        self.routes.iter().filter_map(|route| Some(route.backend.authorization_file.as_ref()?.path.as_path())).collect()
    }

    /// In the order of their files' names.
    pub fn services(&self) -> &[Service] {
        &self.services.list
    }

    /// The routes of every service, each once, in the files' order.
    pub fn routes(&self) -> &[Arc<Route>] {
        &self.routes
    }

    /// What a service's requests can match, the prefixes of `{**rest}` too. `None` is the files with no `service`.
    pub fn routes_of<'a>(&'a self, service: Option<&'a str>) -> impl Iterator<Item = &'a Arc<Route>> {
        self.indexed.iter().filter(move |route| route.service.as_deref() == service)
    }

    /// See [`Files::digest`].
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The permissions of every file, so a name may be there twice.
    pub fn permissions(&self) -> &[Permission] {
        &self.permissions
    }

    /// The `tests` of every file.
    pub fn examples(&self) -> &[examples::Example] {
        &self.examples
    }

    /// The registry's own issuers, without the one that `TOLLBOOK_OIDC_ISSUER` names.
    pub fn issuers(&self) -> &[Issuer] {
        &self.issuers
    }
}

#[cfg(test)]
mod tests;
