//! Routes for the requests that shadow mode saw and the registry lacks.
//!
//! Anyone can send a request, so a suggestion is never public, and never lets a reader write.

mod files;
mod paths;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::domain::access::Permission;
use crate::domain::requirement::Access;
use crate::domain::unrecorded::Unrecorded;
use crate::registry::fields::path_allows::Allowance;
use crate::registry::pattern::Pattern;
use crate::registry::shape::{ID, REST};
use crate::registry::{Method, ProjectSource, Registry, RequestLine, Route};

/// `routes check` refuses it, so a route cannot be used until someone has chosen.
const TO_CHOOSE: &str = "\"?\"";
const MAX_OPERATION_BYTES: usize = 120;
const EXAMPLES: usize = 3;

#[derive(Default)]
pub struct Suggestions {
    /// Items for a registry's `routes`, with comments.
    pub lines: Vec<String>,
    pub routes: usize,
    /// What needs something other than a new route.
    pub notes: BTreeSet<String>,
}

struct Seen {
    service: Option<String>,
    host: String,
    method: Method,
    segments: Vec<String>,
    folded_words: Vec<String>,
    requests: i64,
    may_stream: bool,
}

/// Of the kinds of request that become one route: the service, the host, the path, and whether they write.
type Key = (Option<String>, String, Vec<String>, bool);

pub fn suggest<'a>(registry: &Registry, kinds: impl IntoIterator<Item = (&'a Unrecorded, i64)>) -> Suggestions {
    let mut suggestions = Suggestions::default();
    let mut all: Vec<_> = kinds
        .into_iter()
        .filter_map(|(kind, requests)| sift(registry, kind, requests, &mut suggestions.notes))
        .collect();
    let routes_of = |service: &Option<String>| -> Vec<&Route> {
        registry.routes().iter().filter(|route| route.service == *service).map(|route| &**route).collect()
    };
    for seen in &mut all {
        let routes = routes_of(&seen.service);
        paths::adopt_parameters(seen, &routes);
    }
    files::fold(&mut all);
    paths::fold_names(&mut all);

    let mut merged = BTreeMap::<Key, Vec<Seen>>::new();
    for seen in all {
        let key = (seen.service.clone(), seen.host.clone(), seen.segments.clone(), writes(seen.method));
        merged.entry(key).or_default().push(seen);
    }
    let mut names: HashSet<_> = registry.routes().iter().map(|route| route.operation.to_string()).collect();
    let mut current_service = &None;
    for (key, seen) in &merged {
        let Some(lines) = write_route(key, seen, &routes_of(&key.0), &mut names) else { continue };
        if let Some(service) = key.0.as_ref().filter(|_| *current_service != key.0) {
            suggestions.lines.push(format!("# For the file with `service: {service}`:"));
        }
        current_service = &key.0;
        suggestions.lines.extend(lines);
        suggestions.routes += 1;
    }
    suggestions
}

/// `None` where a new route is not, or is no longer, what these requests need.
fn sift(registry: &Registry, kind: &Unrecorded, requests: i64, notes: &mut BTreeSet<String>) -> Option<Seen> {
    let method: Method = kind.method.parse().ok()?;
    let service = Some(kind.service.as_str()).filter(|name| !name.is_empty());
    let line = RequestLine { method: &kind.method, host: &kind.host, service, ..RequestLine::default() };
    let filled = |path: &str| path.replace(ID, "0id0").replace(REST, "0id0");
    let route_for = |path: &str| registry.route_for(&RequestLine { target: &filled(path), ..line });
    let sent = RequestLine { target: &filled(&kind.path), ..line };
    if let Some([route, _]) = registry.clash(&sent) {
        if registry.resolve_supposing(&sent, [Allowance::LetterCase].into_iter().collect()).is_ok() {
            let (path, route) = (&kind.path, &route.operation);
            notes.insert(format!(
                "{method} {path} needs `path_allows: [letter_case]` on {route}, if the backend minds case"
            ));
        }
        return None;
    }
    let may_stream = kind.why == Unrecorded::NO_ROUTE_FOR_STREAM;
    if kind.why != Unrecorded::NO_ROUTE && !may_stream {
        return None;
    }
    if route_for(&kind.path).is_some() {
        return None;
    }
    let other_ending = kind.path.strip_suffix('/').map_or_else(|| format!("{}/", kind.path), str::to_owned);
    if let Some(route) = route_for(&other_ending) {
        notes.insert(format!("{method} {} needs `path_allows: [trailing_slash]` on {}", kind.path, route.operation));
        return None;
    }
    Some(Seen {
        service: service.map(str::to_owned),
        host: kind.host.clone(),
        method,
        segments: kind.path.strip_prefix('/')?.split('/').map(str::to_owned).collect(),
        folded_words: Vec::new(),
        requests,
        may_stream,
    })
}

fn write_route(key: &Key, seen: &[Seen], routes: &[&Route], names: &mut HashSet<String>) -> Option<[String; 2]> {
    let (_, host, segments, is_write) = key;
    let path: Pattern = paths::join(segments).parse().ok()?;
    let mut methods: BTreeSet<_> = seen.iter().map(|seen| seen.method).collect();
    if methods.contains(&Method::Get) {
        methods.remove(&Method::Head);
    }
    let methods: Vec<_> = methods.into_iter().map(Method::as_str).collect();
    let operation = name(methods.first()?, segments, names);
    let method = if methods.len() == 1 { methods.concat() } else { format!("[{}]", methods.join(", ")) };
    let host = if host.is_empty() { String::new() } else { format!(" host: {host:?},") };

    let model = model(segments, *is_write, routes);
    let permission = model.map_or(TO_CHOOSE.to_owned(), |(_, permission)| scalar(permission.name.as_str()));
    let project = match model.and_then(|(route, _)| route.project.as_ref()) {
        Some(ProjectSource::Fixed(project)) => format!("project: {}", scalar(project.as_str())),
        Some(ProjectSource::Parameter(name)) if path.parameters().any(|ours| ours == name) => {
            format!("project_param: {}", scalar(name))
        }
        _ => format!("project: {TO_CHOOSE}"),
    };

    let mut remark = format!("  # Requests: {}.", seen.iter().map(|seen| seen.requests).sum::<i64>());
    let words: BTreeSet<_> = seen.iter().flat_map(|seen| &seen.folded_words).map(String::as_str).collect();
    if !words.is_empty() {
        let examples = words.iter().copied().take(EXAMPLES).collect::<Vec<_>>().join(", ");
        remark += &format!(" {} words were taken for ids, such as {examples}.", words.len());
    }
    remark += &model.map_or(" Choose its permission.".to_owned(), |(route, _)| {
        format!(" The permission is that of {}.", route.operation)
    });
    let follow = if seen.iter().any(|seen| seen.may_stream) { ", follow: true" } else { "" };
    let (path, access) = (path.to_string(), format!("permission: {permission}, {project}{follow}"));
    Some([remark, format!("  - {{ operation: {operation}, method: {method},{host} path: {path:?}, {access} }}")])
}

/// The likest route that reads, or that writes. Among equals, the one that demands the most.
fn model<'r>(segments: &[String], is_write: bool, routes: &[&'r Route]) -> Option<(&'r Route, &'r Permission)> {
    let candidates = routes.iter().filter_map(|route| {
        let Access::Protected(requirement) = &route.access else { return None };
        let permission = requirement.only_permission()?;
        let is_alike = route.method.iter().any(|method| writes(method) == is_write);
        (is_alike && !(is_write && permission.read_only)).then_some((*route, permission))
    });
    // Of several that are equal, `max_by_key` takes the last.
    candidates.rev().max_by_key(|(route, permission)| (paths::likeness(segments, route), permission.lowest_role))
}

fn writes(method: Method) -> bool {
    !matches!(method, Method::Get | Method::Head | Method::Options | Method::Query)
}

/// Such as `get.api.v1.labels`.
fn name(method: &str, segments: &[String], taken: &mut HashSet<String>) -> String {
    let words = segments.iter().map(|segment| segment.rsplit('}').next().unwrap_or_default());
    let words = words.flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let method = method.to_ascii_lowercase();
    let mut base = words.filter(|word| !word.is_empty()).fold(method, |name, word| format!("{name}.{word}"));
    if !base.contains('.') {
        base += ".root";
    }
    base.truncate(MAX_OPERATION_BYTES);
    let numbered = (2..=taken.len() + 2).map(|number| format!("{base}.{number}"));
    let name = std::iter::once(base.clone()).chain(numbered).find(|name| !taken.contains(name)).unwrap_or_default();
    taken.insert(name.clone());
    name
}

/// A name as YAML, in quotes if it could be read as anything but text.
fn scalar(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic()) && !name.contains(':');
    if is_plain && !name.eq_ignore_ascii_case("null") { name.to_owned() } else { format!("{name:?}") }
}
