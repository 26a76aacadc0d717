//! The operations that a description says its API serves, with their full paths.

use std::net::Ipv4Addr;

use serde_json::Value;

use super::document::{Documents, Node, Object};
use super::notes::Notes;
use super::options::Options;
use super::parse;
use crate::registry::Method;
use crate::registry::validate::MAX_ROUTES;
use crate::support::terminal::{printable, quoted};

const PATH_ITEM_FIELDS: [&str; 4] = ["summary", "description", "servers", "parameters"];
/// GitHub's, the specification's and Azure's.
const MULTI_SEGMENT_MARKS: [&str; 3] = ["x-multi-segment", "allowReserved", "x-ms-skip-url-encoding"];
/// Within the name of a media type.
const STREAM_MARKS: [&str; 4] = ["stream", "ndjson", "jsonl", "json-seq"];

pub struct Operation {
    /// `METHOD PATH`, as the description has them.
    pub label: String,
    pub method: Method,
    /// With the base path.
    pub path: String,
    pub fields: Object,
    pub path_item: Object,
}

impl Operation {
    /// Whether it opens a socket, through which anything may be sent. Kubernetes marks `exec` in its own way.
    pub fn upgrades(&self) -> bool {
        self.fields.get("responses").is_some_and(|responses| responses.get("101").is_some())
            || self.fields.text("x-kubernetes-action").as_deref() == Some("connect")
    }

    /// Whether its answer is a stream or a download, by the media types of its responses.
    pub fn streams(&self, documents: &Documents<'_>) -> bool {
        let responses = self.fields.node("responses").and_then(|it| documents.resolve(it).ok());
        let responses = responses.iter().flat_map(Object::entries).filter_map(|(_, it)| documents.resolve(it).ok());
        let contents = responses.filter_map(|response| response.get("content")?.as_object().cloned());
        let produced =
            self.fields.get("produces").and_then(Value::as_array).into_iter().flatten().filter_map(parse::text);
        let mut types = contents.flat_map(|content| content.into_iter().map(|(name, _)| name)).chain(produced);
        types.any(|name| STREAM_MARKS.iter().any(|mark| name.contains(mark)))
    }

    /// The path's parameters whose values, the description says, hold slashes.
    pub fn multi_segment(&self, documents: &Documents<'_>) -> Vec<String> {
        let lists = [&self.path_item, &self.fields].map(|scope| scope.node("parameters"));
        let parameters = lists.iter().flatten().flat_map(Node::items).filter_map(|it| documents.resolve(it).ok());
        let is_marked = |it: &Object| MULTI_SEGMENT_MARKS.iter().any(|mark| it.get(mark) == Some(&Value::Bool(true)));
        let marked = parameters.filter(|it| it.text("in").as_deref() == Some("path") && is_marked(it));
        marked.filter_map(|it| it.text("name")).collect()
    }
}

pub fn list(
    documents: &Documents<'_>,
    root: &Object,
    options: &Options,
    notes: &mut Notes,
) -> Result<Vec<Operation>, String> {
    check_version(root)?;
    for section in ["webhooks", "x-ms-paths"] {
        if let Some(name) = root.get(section).and_then(|entries| entries.as_object()?.keys().next()) {
            notes.add_general(format!(
                "`{section}` are left out, {} among them; only `paths` become routes",
                quoted(name)
            ));
        }
    }
    let Some(paths) = root.node("paths") else { return Ok(Vec::new()) };
    let paths = documents.resolve(paths).map_err(|why| format!("cannot use `paths`: {}", printable(&why, 400)))?;

    let mut operations = Vec::new();
    for (path, item) in paths.entries().into_iter().filter(|(path, _)| !path.starts_with("x-")) {
        let Ok(path_item) = documents.resolve(item).map_err(|why| notes.add(format!("left out: {why}"), path)) else {
            continue;
        };
        for (key, node) in path_item.entries() {
            let Some(method) = method(key, path, notes) else { continue };
            let label = format!("{method} {path}");
            let Ok(fields) = documents.resolve(node).map_err(|why| notes.add(format!("left out: {why}"), &label))
            else {
                continue;
            };
            if fields.get("callbacks").is_some() {
                notes.add("callbacks are left out, because the API sends those and does not serve them", &label);
            }
            let base =
                options.base_path.clone().unwrap_or_else(|| base_path([&fields, &path_item, root], options, notes));
            let path = joined(&base, path);
            operations.push(Operation { label, method, path, fields, path_item: path_item.clone() });
        }
        if operations.len() > MAX_ROUTES {
            return Err(format!("it has more than {MAX_ROUTES} operations, which is all that a registry holds"));
        }
    }
    Ok(operations)
}

fn joined(base: &str, path: &str) -> String {
    let path = path.strip_prefix('/').unwrap_or(path);
    match base.trim_matches('/') {
        "" => format!("/{path}"),
        base => format!("/{base}/{path}"),
    }
}

fn check_version(root: &Object) -> Result<(), String> {
    let major = |field| root.text(field).and_then(|version| version.split('.').next().map(str::to_owned));
    match (major("openapi").as_deref(), major("swagger").as_deref()) {
        (Some("3"), _) | (_, Some("2")) => Ok(()),
        _ => Err("this is not an API description that Tollbook reads; those have `openapi: 3.x` or `swagger: 2.0`"
            .to_owned()),
    }
}

fn method(key: &str, path: &str, notes: &mut Notes) -> Option<Method> {
    let method = key.to_ascii_uppercase().parse().ok();
    let is_extension = key.starts_with("x-") && !key.ends_with("-any-method");
    if method.is_none() && !is_extension && !PATH_ITEM_FIELDS.contains(&key) {
        notes.add(format!("left out: {} is not a method that a route can have", quoted(key)), path);
    }
    method
}

/// `scopes` are the operation, its path item and the description: the nearest `servers` count.
fn base_path(scopes: [&Object; 3], options: &Options, notes: &mut Notes) -> String {
    let servers = scopes.iter().find_map(|scope| scope.get("servers")?.as_array().filter(|list| !list.is_empty()));
    let Some(servers) = servers else {
        return scopes.iter().find_map(|scope| scope.text("basePath")).unwrap_or_default();
    };
    let mut bases = servers.iter().map(|server| server_path(server, options, notes));
    let first = bases.next().unwrap_or_default();
    if let Some(other) = bases.find(|other| *other != first) {
        let [first, other] = [&first, &other].map(|base| quoted(&format!("/{base}")));
        notes.add_general(format!("the servers' base paths differ: {first} is used, not {other}; --base-path chooses"));
    }
    first
}

/// The path in a server's URL, with no slash at either end.
fn server_path(server: &Value, options: &Options, notes: &mut Notes) -> String {
    let mut url = server.get("url").and_then(Value::as_str).unwrap_or_default().to_owned();
    for (name, variable) in server.get("variables").and_then(Value::as_object).into_iter().flatten() {
        let placeholder = format!("{{{name}}}");
        let is_in_path = path_in(&url).contains(&placeholder);
        let Some(default) = variable.get("default").and_then(parse::text) else { continue };
        if is_in_path && options.project_params.contains(name) {
            continue;
        }
        if is_in_path {
            let [name, default] = [name, &default].map(|text| quoted(text));
            notes.add_general(format!("the base path's variable {name} is taken to be {default}; --base-path chooses"));
        }
        // Once, so that variables which name each other cannot multiply.
        url = url.replacen(&placeholder, &default, 1);
    }
    path_in(&url).trim_matches('/').to_owned()
}

/// Not a URL parser's job: these may be relative, lack a scheme, or have `{variables}` anywhere.
fn path_in(url: &str) -> &str {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let after_host = |rest| str::split_once(rest, '/').map_or("", |(_, path)| path);
    match url.split_once("://").map(|(_, rest)| rest).or_else(|| url.strip_prefix("//")) {
        Some(rest) => after_host(rest),
        None if url.split('/').next().is_some_and(is_host) => after_host(url),
        None => url.trim_start_matches("../").trim_start_matches("./").trim_start_matches('.'),
    }
}

/// Tells `api.example.com` from `v1.0` and `v2.beta`, at the start of a URL with no scheme.
fn is_host(first: &str) -> bool {
    let is_version = first.trim_start_matches(['v', 'V']).starts_with(|c: char| c.is_ascii_digit());
    let is_name = first.rsplit_once('.').is_some_and(|(rest, top)| {
        top.starts_with(|c: char| c.is_ascii_alphabetic()) && (rest.contains('.') || !is_version)
    });
    is_name || first == "localhost" || first.contains([':', '{']) || first.parse::<Ipv4Addr>().is_ok()
}
