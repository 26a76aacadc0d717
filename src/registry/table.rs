//! One tree of paths for each host and method.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::host;
use super::method::Method;
use super::pattern::{Pattern, Segment};
use super::tree::{Conflict, Registration, RouteIndex, Tree};
use crate::support::letter_case::fold;

type Trees = BTreeMap<Method, Tree>;

#[derive(Default)]
pub struct Table {
    by_host: HashMap<String, Trees>,
    /// Under `example.com` for `*.example.com`.
    by_domain: HashMap<String, Trees>,
    any_host: Trees,
    has_final_slash: bool,
    /// Whether folding changes any route's text.
    has_capitals: bool,
    /// The headers that any route's `backend.headers` sets.
    pub(super) mapped_headers: BTreeSet<String>,
}

/// The routes that serve one host.
pub struct Site<'a> {
    table: &'a Table,
    pub(super) host: Option<Cow<'a, str>>,
}

impl Table {
    pub fn site<'a>(&'a self, authority: &'a str) -> Result<Site<'a>, &'static str> {
        if authority.is_empty() || (self.by_host.is_empty() && self.by_domain.is_empty()) {
            return Ok(Site { table: self, host: None });
        }
        let host = host::of_request(authority).ok_or("the host is not a name or address with an optional port")?;
        Ok(Site { table: self, host: Some(host) })
    }

    pub fn insert(
        &mut self,
        host: Option<&str>,
        method: Method,
        path: &Pattern,
        route: RouteIndex,
    ) -> Result<(), Conflict> {
        self.register(host, method, path, route, false)
    }

    pub(super) fn register(
        &mut self,
        host: Option<&str>,
        method: Method,
        path: &Pattern,
        route: RouteIndex,
        by_any_method: bool,
    ) -> Result<(), Conflict> {
        self.has_final_slash |= path.has_final_slash();
        self.has_capitals |= path.segments().iter().any(|segment| match segment {
            Segment::Literal(text) | Segment::Parameter { suffix: text, .. } => fold(text) != *text,
            Segment::Rest { .. } => false,
        });
        let trees = match host.map(|host| (host, host.strip_prefix("*."))) {
            Some((_, Some(domain))) => self.by_domain.entry(domain.to_owned()).or_default(),
            Some((host, None)) => self.by_host.entry(host.to_owned()).or_default(),
            None => &mut self.any_host,
        };
        let how = Registration { is_prefix: path.is_prefix(), by_any_method, by_get: false };
        if method == Method::Get && !by_any_method {
            trees.entry(Method::Head).or_default().insert(
                path.segments(),
                route,
                Registration { by_get: true, ..how },
            )?;
        }
        trees.entry(method).or_default().insert(path.segments(), route, how)
    }
}

impl Site<'_> {
    pub fn find(&self, method: Method, path: &str) -> Option<RouteIndex> {
        let path = path.strip_prefix('/')?;
        self.trees(method).find_map(|tree| tree.find(path))
    }

    /// The routes that a router which ignores letter case could find for `path`, and prefer to `exact`.
    pub fn find_folded(&self, method: Method, path: &str, exact: Option<RouteIndex>) -> Vec<RouteIndex> {
        let (folded, mut found) = (fold(path.strip_prefix('/').unwrap_or(path)), Vec::new());
        let is_same_search = exact.is_some() && !self.table.has_capitals && matches!(folded, Cow::Borrowed(_));
        let mut visit = |route| {
            found.extend((Some(route) != exact).then_some(route));
            Some(route) == exact
        };
        let _ = is_same_search || self.trees(method).any(|tree| tree.visit_folded(&folded, &mut visit));
        found
    }

    /// The routes for the host itself come first, then those for its longest domain, and last those for any host.
    fn trees(&self, method: Method) -> impl Iterator<Item = &Tree> {
        let by_host = self.host.as_deref().into_iter().flat_map(|host| {
            let domains = host.match_indices('.').filter_map(|(dot, _)| self.table.by_domain.get(host.get(dot + 1..)?));
            self.table.by_host.get(host).into_iter().chain(domains)
        });
        by_host.chain([&self.table.any_host]).filter_map(move |trees| trees.get(&method))
    }

    /// False where adding or removing a final slash cannot change the answer, which saves a lookup.
    pub fn final_slash_may_matter(&self, path: &str) -> bool {
        self.table.has_final_slash || path.ends_with('/')
    }
}
