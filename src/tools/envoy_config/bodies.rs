//! Which requests Envoy holds until it has their body.
//!
//! Envoy matches by a copy of the registry's rules. Where the two differ, a body is sent that the
//! gate ignores, or one is withheld and the gate refuses the request. Neither admits anybody.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::domain::content::BODY_LIMIT;
use crate::registry::fields::path_allows::Allowance;
use crate::registry::pattern::Segment;
use crate::registry::{Method, Route};

#[derive(Clone, PartialEq)]
pub struct BodyRule {
    /// Envoy's header matchers for one of the registry's routes.
    pub headers: Value,
    pub sends_body: bool,
}

/// Envoy's `with_request_body`. The extra byte lets the gate tell that a body is too long.
pub fn buffering() -> Value {
    json!({ "max_request_bytes": BODY_LIMIT + 1, "allow_partial_message": true, "pack_as_bytes": true })
}

/// In the order of matching: the routes that read bodies, and those that take requests from them.
pub fn rules<'r>(routes: impl Iterator<Item = &'r Arc<Route>>) -> Vec<BodyRule> {
    let (readers, others): (Vec<_>, Vec<_>) = routes.partition(|route| route.reads_body());
    let is_exception = |route: &&Arc<Route>| {
        readers.iter().any(|reader| may_overlap(route, reader) && route.looseness() < reader.looseness())
    };
    let mut routes: Vec<_> = others.into_iter().filter(is_exception).chain(readers.iter().copied()).collect();
    routes.sort_by_cached_key(|route| route.looseness());
    routes.iter().map(|route| BodyRule { headers: headers(route), sends_body: route.reads_body() }).collect()
}

fn may_overlap(one: &Route, other: &Route) -> bool {
    let is_rest = |segment: &Segment| matches!(segment, Segment::Rest { .. });
    let pairs = one.path.segments().iter().zip(other.path.segments());
    let mut aligned = pairs.take_while(|(one, other)| !is_rest(one) && !is_rest(other));
    one.method.iter().any(|method| other.method.contains(method))
        && !aligned.any(|pair| matches!(pair, (Segment::Literal(one), Segment::Literal(other)) if one != other))
}

fn headers(route: &Route) -> Value {
    let implied = route.method.contains(Method::Get).then_some(Method::Head);
    let methods: Vec<_> = route.method.iter().chain(implied).map(Method::as_str).collect();
    let host = route.host.as_deref().map(|host| {
        let name = host.replace('.', r"\.").replace('[', r"\[").replace('*', ".+");
        (":authority", format!(r"(?i){name}\.?(:\d*)?"))
    });
    let matchers = [(":method", methods.join("|")), (":path", path(route))].into_iter().chain(host);
    matchers
        .map(|(name, regex)| json!({ "name": name, "string_match": { "safe_regex": { "regex": regex } } }))
        .collect()
}

/// For the path as it is sent, with its query.
fn path(route: &Route) -> String {
    let allows = |allowance| route.path_allows.contains(allowance);
    let slash = if allows(Allowance::EmptySegment) { "/+" } else { "/" };
    let parameters = if allows(Allowance::Semicolon) { "(;[^/?]*)?" } else { "" };
    let mut regex = String::new();
    for segment in route.path.segments() {
        let text = match segment {
            Segment::Literal(text) if text.is_empty() && allows(Allowance::TrailingSlash) => continue,
            Segment::Literal(text) => literal(text),
            Segment::Parameter { suffix, .. } => format!("[^/?]+{}", literal(suffix)),
            Segment::Rest { .. } => "[^?]+".to_owned(),
        };
        regex.extend([slash, &text, parameters]);
    }
    if allows(Allowance::TrailingSlash) {
        regex.extend(["(", slash, ")?"]);
    }
    regex + r"(\?.*)?"
}

/// The gate takes punctuation as itself or as an escape, and unreserved characters only as themselves.
fn literal(text: &str) -> String {
    let byte = |byte: u8| match char::from(byte) {
        '.' => r"\.".to_owned(),
        plain if plain.is_ascii_alphanumeric() || "-_~".contains(plain) => plain.to_string(),
        punctuation if punctuation.is_ascii_graphic() => format!(r"(\{punctuation}|(?i:%{byte:02X}))"),
        _ => format!("(?i:%{byte:02X})"),
    };
    text.bytes().map(byte).collect()
}
