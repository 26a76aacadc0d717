//! How two routes differ, apart from who may call them.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{Effect, Note};
use crate::registry::Route;
use crate::registry::fields::one_line;

pub fn compare(old: &Route, new: &Route) -> Vec<Note> {
    let of_catalogs = compare_catalogs(old, new);
    let is_read = old.reads_body() && new.reads_body();
    let by_size = Effect::of(is_read && new.max_body > old.max_body, is_read && new.max_body < old.max_body);
    let (old, new) = (fields(old), fields(new));
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let note = |name: &String| {
        let [old, new] = [&old, &new].map(|fields| fields.get(name).unwrap_or(&Value::Null));
        let effect = match name.as_str() {
            "mode" => Effect::of(new == "shadow", old == "shadow"),
            "cors_preflight" => Effect::of(*new == true, *old == true),
            "query" if old == "any" || new == "any" => Effect::of(new == "any", old == "any"),
            "query" | "path_allows" | "credentials" | "approval_ignores" => of_lists(items(old), items(new)),
            "max_body" => by_size,
            _ => Effect::Neither,
        };
        (old != new).then(|| (effect, format!("{name}: {} -> {}", shown(old), shown(new))))
    };
    names.into_iter().filter_map(note).chain(of_catalogs).collect()
}

/// Who may call a tool that comes or goes is compared as access.
fn compare_catalogs(old: &Route, new: &Route) -> Vec<Note> {
    let [Some(old), Some(new)] = [old, new].map(|route| route.mcp.as_ref()) else { return Vec::new() };
    let (old, new) = match (old.catalog(), new.catalog()) {
        (Some(old), Some(new)) => (old, new),
        (None, Some(_)) => return vec![(Effect::Narrows, "arguments that the catalogue lacks are refused".to_owned())],
        (Some(_), None) => {
            return vec![(Effect::Widens, "the server lists its own tools, with any arguments".to_owned())];
        }
        (None, None) => return Vec::new(),
    };
    let effect = |tool: &str| match old.tool(tool).zip(new.tool(tool)) {
        Some((old, new)) => Effect::of(new.takes_more_than(old), old.takes_more_than(new)),
        None => Effect::Neither,
    };
    let notes = old.changes_to(new).into_iter();
    notes.map(|change| (effect(change.tool), format!("catalogue: {change}"))).collect()
}

/// For a list in which each entry admits more.
pub fn of_lists<T: PartialEq>(old: &[T], new: &[T]) -> Effect {
    Effect::of(new.iter().any(|it| !old.contains(it)), old.iter().any(|it| !new.contains(it)))
}

fn fields(route: &Route) -> Map<String, Value> {
    let mut fields = if let Value::Object(fields) = json!(route.settings()) { fields } else { Map::new() };
    // The block's permissions are compared as access.
    if let Some(Value::Object(mcp)) = fields.get_mut("mcp") {
        mcp.retain(|name, _| !["tools", "resources", "prompts", "methods"].contains(&name.as_str()));
    }
    let always = [
        ("mode", json!(if route.shadow { "shadow" } else { "enforce" })),
        ("query", route.query.as_ref().map_or_else(|| json!("any"), |names| json!(names))),
        ("path_allows", json!(route.path_allows)),
        ("credentials", json!(route.credentials)),
        ("cors_preflight", json!(route.cors_preflight)),
        ("forward_authorization", json!(route.forward_authorization)),
    ];
    fields.extend(always.map(|(name, value)| (name.to_owned(), value)));
    fields
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn shown(value: &Value) -> String {
    if value.is_null() { "not set".to_owned() } else { one_line(value) }
}
