//! A command or a question, as the portal's API takes it. Its fields are the very type that the handler parses.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::registry::portal::Endpoint;

pub struct ApiRequest {
    pub endpoint: Endpoint,
    parts: Vec<Option<Value>>,
}

impl ApiRequest {
    /// `fields` is a struct or an object. The route says which of them go in the path.
    pub fn to(endpoint: impl Into<Endpoint>, fields: &impl Serialize) -> Self {
        Self { endpoint: endpoint.into(), parts: Vec::new() }.and(fields)
    }

    pub fn and(mut self, fields: &impl Serialize) -> Self {
        self.parts.push(serde_json::to_value(fields).ok());
        self
    }

    /// Those that are given. `None` if a part is no object, so that nothing is ever sent in part.
    pub fn into_fields(self) -> Option<Map<String, Value>> {
        let mut all = Map::new();
        for part in self.parts {
            let Value::Object(fields) = part? else { return None };
            all.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
        }
        Some(all)
    }
}
