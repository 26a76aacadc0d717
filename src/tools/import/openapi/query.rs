//! The query names that clients send to an operation.

use std::collections::BTreeSet;

use serde_json::Value;

use super::document::{Documents, Node, Object};
use super::notes::Notes;
use super::operations::Operation;
use crate::registry::query::is_query_name;
use crate::support::terminal::quoted;

/// Schemas can refer to each other in a circle.
const MAX_SCHEMAS: usize = 256;
const ANY_KEY: &str = "it is an object whose keys become names";

/// `None`, with a note, where they cannot all be listed: half a list would refuse good requests.
pub fn names(
    root: &Object,
    operation: &Operation,
    documents: &Documents<'_>,
    notes: &mut Notes,
) -> Option<Vec<String>> {
    let note =
        |why| notes.add(format!("any query passes, because a parameter cannot be listed: {why}"), &operation.label);
    every_name(root, operation, documents).map_err(note).ok()
}

fn every_name(root: &Object, operation: &Operation, documents: &Documents<'_>) -> Result<Vec<String>, String> {
    let mut names: BTreeSet<_> = in_template(&operation.path).chain(of_credentials(root)).map(str::to_owned).collect();
    let lists = [&operation.path_item, &operation.fields].map(|scope| scope.node("parameters"));
    for parameter in lists.iter().flatten().flat_map(Node::items) {
        names.extend(of_parameter(&documents.resolve(parameter)?, documents)?);
    }
    match names.iter().find(|name| !is_query_name(name)) {
        Some(name) => Err(format!("{} is not a name that a route can list", quoted(name))),
        None => Ok(names.into_iter().collect()),
    }
}

/// As in `/search?kind={kind}`.
fn in_template(path: &str) -> impl Iterator<Item = &str> {
    let query = path.split_once('?').filter(|(before, _)| !before.ends_with('{')).map_or("", |(_, query)| query);
    query.split('&').filter_map(|pair| pair.split('=').next()).filter(|name| !name.is_empty())
}

/// Clients go on sending the backend's own key, which no operation lists as a parameter.
fn of_credentials(root: &Object) -> impl Iterator<Item = &str> {
    let schemes = root.get("components").and_then(|it| it.get("securitySchemes")).or(root.get("securityDefinitions"));
    let schemes = schemes.and_then(Value::as_object).into_iter().flat_map(|schemes| schemes.values());
    schemes.filter(|it| it.get("in").is_some_and(|at| at == "query")).filter_map(|it| it.get("name")?.as_str())
}

fn of_parameter(parameter: &Object, documents: &Documents<'_>) -> Result<Vec<String>, String> {
    match parameter.text("in").as_deref() {
        Some("query") => {}
        Some("querystring") => return Err(ANY_KEY.to_owned()),
        _ => return Ok(Vec::new()),
    }
    let name = parameter.text("name").unwrap_or_default();
    if parameter.text("style").as_deref() == Some("deepObject") {
        return Ok(vec![format!("{name}[*]"), name]);
    }
    let shape = Shape::of(parameter, documents)?;
    let mut names = Vec::new();
    if shape.is_list && !name.ends_with("[]") {
        names.push(format!("{name}[]"));
    }
    if shape.is_object && parameter.get("explode") != Some(&Value::Bool(false)) {
        if shape.takes_any_key || shape.properties.is_empty() {
            return Err(ANY_KEY.to_owned());
        }
        // The specification says `key=`, and many generated clients send `name[key]=`.
        names.extend(shape.properties.into_iter().chain([format!("{name}[*]")]));
    }
    names.push(name);
    Ok(names)
}

/// What a parameter may be, by any branch of its schema.
#[derive(Default)]
struct Shape {
    is_list: bool,
    is_object: bool,
    takes_any_key: bool,
    properties: Vec<String>,
}

impl Shape {
    fn of(parameter: &Object, documents: &Documents<'_>) -> Result<Self, String> {
        // Swagger 2 has the type on the parameter itself.
        let mut shape = Self { is_list: has_type(parameter, "array"), ..Self::default() };
        let mut unread: Vec<_> = parameter.node("schema").into_iter().collect();
        for _ in 0..MAX_SCHEMAS {
            let Some(node) = unread.pop() else { return Ok(shape) };
            if node.value().is_boolean() {
                continue;
            }
            let schema = documents.resolve(node)?;
            let properties = schema.get("properties").and_then(Value::as_object);
            let is_open = |key: &&str| schema.get(key).is_some_and(|value| value.as_bool() != Some(false));
            let takes_any_key = ["additionalProperties", "patternProperties"].iter().any(is_open);
            shape.is_list |= has_type(&schema, "array");
            shape.is_object |= has_type(&schema, "object") || properties.is_some() || takes_any_key;
            shape.takes_any_key |= takes_any_key;
            shape.properties.extend(properties.into_iter().flat_map(|it| it.keys().cloned()));
            unread.extend(
                ["allOf", "anyOf", "oneOf"].iter().filter_map(|key| schema.node(key)).flat_map(|it| it.items()),
            );
        }
        Err("its schema has too many parts".to_owned())
    }
}

fn has_type(schema: &Object, wanted: &str) -> bool {
    match schema.get("type") {
        Some(Value::Array(types)) => types.iter().any(|it| it == wanted),
        only => only.is_some_and(|it| it == wanted),
    }
}
