//! An admitted request: who made it, and what it says.

use std::str::FromStr;

use http::request::Parts;
use jiff::Timestamp;
use serde_json::{Map, Value};
use uuid::Uuid;

use super::description::Names;
use crate::admin::keys;
use crate::admin::when::Past;
use crate::domain::Invalid;
use crate::domain::identifier::{KeyId, ProjectId};
use crate::domain::identity::Identity;
use crate::domain::page::{DEFAULT_LIMIT, MAX_LIMIT, PageRequest};
use crate::domain::policy::Decision;
use crate::registry::Resolved;

/// The one query name that may be repeated, and how often.
const REPEATABLE: (&str, usize) = ("param", 8);

pub type Admitted = (Identity, Decision, Timestamp);

pub struct Call {
    pub resolved: Resolved,
    pub caller: Identity,
    pub is_administrator: bool,
    pub decision: Decision,
    /// By the database's clock.
    pub now: Timestamp,
    pub fields: Fields,
}

impl Call {
    /// The path's project. Only a route that has none takes one from the query, as a filter.
    pub fn project(&self) -> Result<Option<ProjectId>, Invalid> {
        self.resolved.project.clone().map_or_else(|| self.fields.get("project"), |project| Ok(Some(project)))
    }

    pub fn in_path<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<T, Invalid> {
        self.resolved.param(name).unwrap_or_default().parse()
    }

    pub fn key_id(&self) -> Result<KeyId, Invalid> {
        keys::parse_id(&self.resolved.param("id").unwrap_or_default())
    }

    pub fn uuid(&self) -> Result<Uuid, Invalid> {
        let id = self.resolved.param("id").and_then(|id| id.trim().parse().ok());
        id.ok_or_else(|| Invalid::new("the id is a UUID, such as 019b57a0-3c1e-7d42-9a6b-5f0e8c2d7b14"))
    }

    pub fn past(&self, name: &str) -> Result<Option<Timestamp>, Invalid> {
        Ok(self.fields.get::<Past>(name)?.map(|moment| moment.resolve(self.now)))
    }
}

/// The query's values and the body's fields, as text. An empty one counts as absent.
pub struct Fields {
    values: Vec<(String, String)>,
    pub idempotency_key: Option<String>,
}

impl Fields {
    /// A misspelt filter or expiry must not pass for none. No message repeats what was sent, which may be a token.
    pub fn read(head: &Parts, body: &[u8], names: &Names) -> Result<Self, Invalid> {
        let unknown = |place: &str, known: &[String]| match known {
            [] => Invalid(format!("this route takes nothing in the {place}")),
            _ => Invalid(format!("the {place} may hold only: {}", known.join(", "))),
        };
        let mut values = Vec::<(String, String)>::new();
        for (name, value) in url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned() {
            if !names.query.contains(&name) {
                return Err(unknown("query", &names.query));
            }
            let allowed = if name == REPEATABLE.0 { REPEATABLE.1 } else { 1 };
            if values.iter().filter(|(earlier, _)| *earlier == name).count() >= allowed {
                return Err(Invalid(format!("the query has `{name}` too often")));
            }
            values.push((name, value));
        }
        for (name, value) in object(body)? {
            if !names.body.contains(&name) {
                return Err(unknown("body", &names.body));
            }
            let text = text_of(value).ok_or_else(|| Invalid(format!("`{name}` is of the wrong type")))?;
            values.push((name, text));
        }
        if let Some((name, _)) = values.iter().find(|(_, value)| value.contains('\0')) {
            return Err(Invalid(format!("`{name}` may not hold a NUL")));
        }
        values.retain(|(_, value)| !value.trim().is_empty());
        let idempotency_key =
            head.headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).into());
        Ok(Self { values, idempotency_key })
    }

    pub fn all<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<Vec<T>, Invalid> {
        let given = self.values.iter().filter(|(found, _)| found == name);
        given.map(|(_, text)| text.parse().map_err(|rule| Invalid(format!("{name}: {rule}")))).collect()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.values.iter().find(|(found, _)| found == name).map(|(_, value)| value.trim())
    }

    pub fn with<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T, Invalid>) -> Result<Option<T>, Invalid> {
        self.text(name).map(parse).transpose().map_err(|rule| Invalid(format!("{name}: {rule}")))
    }

    pub fn get<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<Option<T>, Invalid> {
        self.with(name, str::parse)
    }

    pub fn required<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<T, Invalid> {
        self.get(name)?.ok_or_else(|| Invalid(format!("the body needs `{name}`")))
    }

    /// For a type of the standard library's. `expected` completes "must be …".
    pub fn plain<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>, Invalid> {
        self.with(name, |text| text.parse().map_err(|_| Invalid(format!("must be {expected}"))))
    }

    pub fn is_on(&self, name: &str) -> Result<bool, Invalid> {
        Ok(self.plain(name, "true or false")?.unwrap_or(false))
    }

    pub fn page(&self) -> Result<PageRequest, Invalid> {
        let expected = format!("from 1 to {MAX_LIMIT}");
        match self.plain("limit", &expected)?.unwrap_or(DEFAULT_LIMIT) {
            limit @ 1..=MAX_LIMIT => Ok(PageRequest { limit, after: self.text("after").map(str::to_owned) }),
            _ => Err(Invalid(format!("limit: must be {expected}"))),
        }
    }
}

fn object(body: &[u8]) -> Result<Map<String, Value>, Invalid> {
    if body.trim_ascii().is_empty() {
        return Ok(Map::new());
    }
    serde_json::from_slice(body).map_err(|_| Invalid::new("the body must be a JSON object, or empty"))
}

/// A list of strings is joined with commas.
fn text_of(value: Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        Value::String(text) => Some(text),
        Value::Number(number) => Some(number.to_string()),
        Value::Array(items) => Some(items.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join(",")),
        Value::Bool(_) | Value::Object(_) => None,
    }
}
