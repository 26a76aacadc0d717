//! The API's OpenAPI document, made from the routes and from their handlers' types.

use std::collections::HashMap;

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::fields::{Field, Place};
use super::handler::{Answer, Handler};
use super::problem::Problem;
use super::{reads, searches, writes};
use crate::domain::identifier::OperationId;
use crate::domain::requirement::Access;
use crate::registry::portal::{self as routes, Endpoint};
use crate::registry::{Registry, Route};

const BASE: &str = "/tollbook/v1";

pub struct Api {
    pub operations: HashMap<OperationId, Operation>,
    pub document: String,
}

pub struct Operation {
    pub endpoint: Endpoint,
    pub handler: Handler,
    pub fields: Vec<Field>,
}

impl Api {
    pub fn new(registry: &Registry) -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        let (mut schemas, mut operations, mut paths) =
            (settings.for_serialize().into_generator(), HashMap::new(), Map::new());
        for route in registry.routes() {
            let (endpoint, handler) = match routes::endpoint(route) {
                Some(it @ Endpoint::Search(search)) => (it, searches::handler_of(search)),
                Some(it @ Endpoint::Read(read)) => (it, reads::handler_of(read)),
                Some(it @ Endpoint::Write(write)) => (it, writes::handler_of(write)),
                _ => continue,
            };
            let operation = Operation { endpoint, fields: fields(route, &handler), handler };
            let path = paths.entry(route.path.to_string().trim_start_matches(BASE)).or_insert(json!({}));
            if let Some(methods) = path.as_object_mut() {
                methods.insert(route.method.to_string().to_lowercase(), describe(route, &operation, &mut schemas));
            }
            operations.insert(route.operation.clone(), operation);
        }
        let (about, bearer) = (
            "Approvals, keys, access and the audit. A project that is not the caller's gets the same 403 as one that \
             does not exist. An unknown or repeated query name or body field gets 400.",
            "An API key, or an ID token of the single sign-on issuer.",
        );
        let document = json!({
            "openapi": "3.1.0",
            "info": {"title": "Tollbook's portal", "version": "1", "description": about},
            "servers": [{"url": BASE}],
            "security": [{"bearer": []}],
            "paths": paths,
            "components": {
                "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer", "description": bearer}},
                "schemas": schemas.take_definitions(true),
            },
        });
        Self { operations, document: document.to_string() }
    }
}

fn has_body(route: &Route) -> bool {
    route.method.to_string() != "GET"
}

/// What the path does not give is in the body, or else in the query.
fn fields(route: &Route, handler: &Handler) -> Vec<Field> {
    let mut inline = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true).into_generator();
    let mut fields = Vec::new();
    for part in handler.takes.map(|part| part(&mut inline)) {
        let required = part.get("required").and_then(Value::as_array);
        for (name, schema) in part.get("properties").and_then(Value::as_object).into_iter().flatten() {
            let place = match route.path.to_string().contains(&format!("{{{name}}}")) {
                true => Place::Path,
                false if has_body(route) => Place::Body,
                false => Place::Query,
            };
            let is_required = place == Place::Path || required.is_some_and(|names| names.contains(&json!(name)));
            fields.push(Field { name: name.clone(), place, is_required, schema: schema.clone() });
        }
    }
    fields
}

fn describe(
    route: &Route,
    Operation { endpoint, handler, fields }: &Operation,
    schemas: &mut SchemaGenerator,
) -> Value {
    let (in_body, others): (Vec<_>, Vec<_>) = fields.iter().partition(|field| field.place == Place::Body);
    let parameter =
        |it: &Field| json!({"name": it.name, "in": it.place.name(), "required": it.is_required, "schema": it.schema});
    let mut parameters: Vec<_> = others.into_iter().map(parameter).collect();
    let mut described = Map::new();
    if let Endpoint::Write(_) = endpoint {
        let about = "A repeat with the same key changes nothing, and is answered as the first was, less any token.";
        parameters.push(
            json!({"name": "Idempotency-Key", "in": "header", "description": about, "schema": {"type": "string"}}),
        );
    }
    if has_body(route) {
        let required: Vec<_> = in_body.iter().filter(|field| field.is_required).map(|field| &field.name).collect();
        let properties: Map<_, _> = in_body.iter().map(|field| (field.name.clone(), field.schema.clone())).collect();
        let schema =
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        let body = json!({"required": !required.is_empty(), "content": {"application/json": {"schema": schema}}});
        described.insert("requestBody".into(), body);
    }
    let Access::Protected(requirement) = &route.access else { return described.into() };
    let who = requirement.describe(|permission| format!("the project's {} or higher", permission.lowest_role));
    let responses = json!({
        "200": {"description": "Done.", "content": (handler.answers)(schemas)},
        "default": {"description": "Refused, or failed.", "content": Problem::describe(schemas)},
    });
    let entries = [
        ("operationId", json!(route.operation)),
        ("summary", json!(handler.summary)),
        ("description", json!(format!("For {who}."))),
        ("parameters", parameters.into()),
        ("responses", responses),
    ];
    described.extend(entries.map(|(name, value)| (name.to_owned(), value)));
    described.into()
}
