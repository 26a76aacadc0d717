//! The API's OpenAPI description. It also settles which names a query or a body may use.

use std::collections::HashMap;

use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use serde_json::Value;

use crate::domain::identifier::OperationId;

const TEXT: &str = include_str!("openapi.json");

#[derive(Default)]
pub struct Names {
    pub query: Vec<String>,
    pub body: Vec<String>,
}

pub struct Description {
    by_operation: HashMap<String, Names>,
    none: Names,
}

impl Description {
    pub fn load() -> serde_json::Result<Self> {
        let document: Value = serde_json::from_str(TEXT)?;
        let operations = members(&document, "/paths").flat_map(|(_, path)| members(path, ""));
        let named = operations.filter_map(|(_, it)| Some((text(it, "operationId")?.to_owned(), names(&document, it))));
        Ok(Self { by_operation: named.collect(), none: Names::default() })
    }

    pub fn names(&self, operation: &OperationId) -> &Names {
        self.by_operation.get(operation.as_str()).unwrap_or(&self.none)
    }
}

pub fn response() -> Response {
    ([(CONTENT_TYPE, "application/json")], TEXT).into_response()
}

fn names(document: &Value, operation: &Value) -> Names {
    let parameters = operation.get("parameters").and_then(Value::as_array).into_iter().flatten();
    let query = parameters
        .filter_map(|it| text(it, "$ref").map_or(Some(it), |to| document.pointer(to.trim_start_matches('#'))))
        .filter(|parameter| text(parameter, "in") == Some("query"))
        .filter_map(|parameter| text(parameter, "name").map(str::to_owned));
    let body = members(operation, "/requestBody/content/application~1json/schema/properties");
    Names { query: query.collect(), body: body.map(|(name, _)| name.clone()).collect() }
}

fn members<'a>(value: &'a Value, pointer: &str) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    value.pointer(pointer).and_then(Value::as_object).into_iter().flatten()
}

fn text<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object.get(name)?.as_str()
}
