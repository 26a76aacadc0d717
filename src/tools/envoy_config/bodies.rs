//! Which requests Envoy holds until it has their body.
//!
//! Envoy matches by a copy of the registry's rules. Where the two differ, a body is sent that the
//! gate ignores, or one is withheld and the gate refuses the request. Neither admits anybody.
//!
//! Envoy tries its routes one by one, so many of ours share one regular expression, whose cost depends only on the path.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::registry::fields::max_body::MaxBody;
use crate::registry::fields::path_allows::Allowance;
use crate::registry::overlaps::Overlaps;
use crate::registry::pattern::Segment;
use crate::registry::{Method, Route};

/// Past about this, RE2 has no memory left for its automaton, and falls back to a slow search.
const MAX_REGEX_BYTES: usize = 24 * 1024;

/// The parts of one route's regular expression, segment by segment.
type Parts = Vec<String>;

type Layer = (usize, Option<MaxBody>);

#[derive(Clone, PartialEq)]
pub struct BodyRule {
    /// Envoy's header matchers for some of the registry's routes.
    pub headers: Value,
    /// `None` for requests whose body is not sent.
    pub max_body: Option<MaxBody>,
}

/// Envoy's `with_request_body`. The extra byte lets the gate tell that a body is too long.
pub fn buffering(max_body: MaxBody) -> Value {
    json!({ "max_request_bytes": max_body.bytes() + 1, "allow_partial_message": true, "pack_as_bytes": true })
}

/// In the order of matching: the routes that read bodies, and those that take requests from them.
pub fn rules<'r>(routes: impl Iterator<Item = &'r Arc<Route>>) -> Vec<BodyRule> {
    let mut by_host = BTreeMap::<_, BTreeSet<Parts>>::new();
    for (layer, route) in layers(routes.collect()) {
        by_host.entry((layer, methods(route), host(route))).or_default().insert(path(route));
    }
    let mut by_paths = BTreeMap::<_, Vec<String>>::new();
    for ((layer, methods, host), paths) in by_host {
        for paths in regexes(&Vec::from_iter(paths)) {
            by_paths.entry((layer, methods.clone(), paths, host.is_some())).or_default().extend(host.clone());
        }
    }
    let rules = by_paths.into_iter().map(|(((_, max_body), methods, paths, has_host), hosts)| {
        let host = has_host.then(|| (":authority", format!(r"(?i){}\.?(?::\d*)?", any_of(hosts))));
        let matchers = [(":method", methods)].into_iter().chain(host).chain([(":path", paths)]);
        let matcher = |(name, regex)| json!({ "name": name, "string_match": { "safe_regex": { "regex": regex } } });
        BodyRule { headers: matchers.map(matcher).collect(), max_body }
    });
    rules.collect()
}

/// Numbers the routes that Envoy must know, so that each comes after the closer ones of the other kind. Those that
/// read bodies get the odd numbers, and the largest `max_body` of the routes whose requests they could match.
fn layers(mut routes: Vec<&Arc<Route>>) -> Vec<(Layer, &Arc<Route>)> {
    let rank = |route: &Route| (route.looseness(), route.path.is_prefix(), route.method.contains(Method::Any));
    routes.sort_by_cached_key(|route| rank(route));
    let [others, readers] =
        [false, true].map(|reads| Overlaps::among(routes.iter().copied().filter(|it| it.reads_body() == reads)));
    let (mut known, mut layered) = (HashMap::new(), Vec::new());
    for route in routes {
        let other_kind = if route.reads_body() { &others } else { &readers };
        let mut near = other_kind.with(route.host.as_deref(), route.path.segments());
        near.retain(|other| Method::ALL.iter().any(|&method| route.serves(method) && other.serves(method)));
        if route.reads_body() || near.iter().any(|reader| rank(route) < rank(reader)) {
            let after = near.iter().filter_map(|other| known.get(&Arc::as_ptr(other))).map(|layer| layer + 1).max();
            let layer = after.unwrap_or(usize::from(route.reads_body()));
            known.insert(Arc::as_ptr(route), layer);
            let alike = || readers.with(route.host.as_deref(), route.path.segments()).into_iter().map(|it| sent(it));
            let max_body = route.reads_body().then(|| alike().fold(sent(route), MaxBody::max));
            layered.push(((layer, max_body), route));
        }
    }
    layered
}

/// The refusal of an MCP message that is too long must name its id, which clients write last.
fn sent(route: &Route) -> MaxBody {
    if route.mcp.is_some() { route.max_body.max(MaxBody::OF_MCP_SERVERS) } else { route.max_body }
}

/// Together they match any of `paths`, with any query.
fn regexes(paths: &[Parts]) -> Vec<String> {
    let regex = union(paths.iter().map(Vec::as_slice).collect()) + r"(?:\?.*)?";
    if regex.len() <= MAX_REGEX_BYTES || paths.len() == 1 {
        return vec![regex];
    }
    paths.chunks(paths.len().div_ceil(2)).flat_map(regexes).collect()
}

/// What paths start or go on with alike is written once.
fn union(paths: Vec<&[String]>) -> String {
    let (mut by_first, mut options) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for path in paths {
        match path.split_first() {
            Some((first, rest)) => by_first.entry(first).or_default().push(rest),
            None => options.push(String::new()),
        }
    }
    let mut by_rest = BTreeMap::<_, Vec<_>>::new();
    for (first, rests) in by_first {
        by_rest.entry(union(rests)).or_default().push(first.clone());
    }
    options.extend(by_rest.into_iter().map(|(rest, firsts)| any_of(firsts) + &rest));
    any_of(options)
}

fn any_of(options: Vec<String>) -> String {
    if options.len() == 1 { options.concat() } else { format!("(?:{})", options.join("|")) }
}

fn methods(route: &Route) -> String {
    if route.method.contains(Method::Any) {
        return ".+".to_owned();
    }
    Vec::from_iter(Method::ALL.iter().filter(|&&method| route.serves(method)).map(|it| it.as_str())).join("|")
}

fn host(route: &Route) -> Option<String> {
    Some(route.host.as_ref()?.replace('.', r"\.").replace('[', r"\[").replace('*', ".+"))
}

/// For the path as it is sent. It minds letter case, as the gate does when it chooses the route.
fn path(route: &Route) -> Parts {
    let allows = |allowance| route.path_allows.contains(allowance);
    let slash = if allows(Allowance::EmptySegment) { "/+" } else { "/" };
    let parameters = if allows(Allowance::Semicolon) { "(?:;[^/?]*)?" } else { "" };
    let mut parts = Vec::new();
    for segment in route.path.segments() {
        let (open, text) = match segment {
            Segment::Literal(text) if text.is_empty() && allows(Allowance::TrailingSlash) => continue,
            Segment::Literal(text) => ("", literal(text)),
            Segment::Parameter { suffix, .. } => ("[^/?]+", literal(suffix)),
            Segment::Rest { .. } => ("[^?]+", String::new()),
        };
        parts.extend([format!("{slash}{open}"), text, parameters.to_owned()].into_iter().filter(|it| !it.is_empty()));
    }
    if allows(Allowance::TrailingSlash) {
        parts.push(format!("(?:{slash})?"));
    }
    parts
}

/// The gate takes punctuation as itself or as an escape, and unreserved characters only as themselves.
fn literal(text: &str) -> String {
    let byte = |byte: u8| match char::from(byte) {
        '.' => r"\.".to_owned(),
        plain if plain.is_ascii_alphanumeric() || "-_~".contains(plain) => plain.to_string(),
        punctuation if punctuation.is_ascii_graphic() => format!(r"(?:\{punctuation}|(?i:%{byte:02X}))"),
        _ => format!("(?i:%{byte:02X})"),
    };
    text.bytes().map(byte).collect()
}
