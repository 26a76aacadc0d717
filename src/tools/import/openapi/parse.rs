//! A description's text as a tree. Schemas play no part in routing, so it forgives what is odd in
//! them, and leaves out the bodies that make up most of a large file.

use std::fmt;
use std::path::Path;

use regex_lite::Regex;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::registry::{Method, yaml};
use crate::support::terminal::{printable, quoted};

/// Only schemas and examples nest deeper, and serde_json stops at 128.
const MAX_DEPTH: usize = 64;
const DATA: [&str; 8] =
    ["schema", "schemas", "definitions", "example", "examples", "responses", "requestBody", "requestBodies"];

pub fn parse(text: &str, file: &Path) -> Result<Value, String> {
    // Bundlers point `$ref`s at the first use of a schema, which may be in a body.
    let tree = Tree {
        depth: 0,
        keeps_bodies: text.contains("#/paths/"),
        is_operation: false,
        below_responses: None,
        is_data: false,
    };
    let as_yaml = || yaml::parse_loosely(text, tree).map_err(|mistakes| mistakes.report(file));
    if !looks_like_json(text) {
        return as_yaml();
    }
    as_json(text, tree).or_else(|error| {
        let located = |why: &str| format!("{}:{}:{}: {why}", file.display(), error.line(), error.column());
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        if line.get(error.column().saturating_sub(1)..).is_some_and(starts_comment) {
            return Err(located("JSON has no comments; remove this one"));
        }
        // YAML takes some of what JSON refuses, such as a final comma.
        let message = error.to_string();
        let why = message.rsplit_once(" at line ").map_or(message.as_str(), |(why, _)| why);
        as_yaml().map_err(|_| located(&printable(why, 400)))
    })
}

fn looks_like_json(text: &str) -> bool {
    let inside = text.trim_start().strip_prefix('{').map(str::trim_start);
    starts_comment(text.trim_start()) || inside.is_some_and(|inside| inside.starts_with('"') || starts_comment(inside))
}

fn starts_comment(text: &str) -> bool {
    text.starts_with("//") || text.starts_with("/*")
}

fn as_json(text: &str, tree: Tree) -> serde_json::Result<Value> {
    let read = |text: &str| {
        let mut json = serde_json::Deserializer::from_str(text);
        let value = tree.deserialize(&mut json)?;
        json.end().map(|()| value)
    };
    // Patterns name ranges of surrogates, which are no characters.
    read(text).or_else(|error| match Regex::new(r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}") {
        Ok(surrogate) if error.to_string().contains("hex escape") => read(&surrogate.replace_all(text, r"\ufffd")),
        _ => Err(error),
    })
}

/// Reads one value, knowing where in the description it is.
#[derive(Clone, Copy)]
struct Tree {
    depth: usize,
    keeps_bodies: bool,
    is_operation: bool,
    /// How many levels below an operation's `responses`.
    below_responses: Option<usize>,
    /// Inside a schema or an example.
    is_data: bool,
}

impl Tree {
    fn under(self, key: &str) -> Self {
        let is_operation = key.len() <= "options".len() && key.to_ascii_uppercase().parse::<Method>().is_ok();
        let below_responses =
            self.below_responses.map(|levels| levels + 1).or((self.is_operation && key == "responses").then_some(0));
        let is_data = self.is_data || DATA.contains(&key);
        Self { depth: self.depth + 1, is_operation, below_responses, is_data, ..self }
    }

    /// A response keeps its status and its media types, which mark a socket or a stream.
    fn is_body(self, key: &str) -> bool {
        match self.below_responses {
            None => self.is_operation && key == "requestBody",
            Some(0) => false,
            Some(1) => !matches!(key, "content" | "$ref"),
            Some(_) => true,
        }
    }
}

/// Reads a mapping's next key. A mistake that is raised here is reported at the key.
struct Key<'m> {
    tree: Tree,
    earlier: &'m Map<String, Value>,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        if self.tree.is_data {
            return Ok(text(&self.tree.deserialize(deserializer)?).unwrap_or_default());
        }
        match String::deserialize(deserializer)? {
            key if key.starts_with(yaml::NO_BREAK_SPACE) => Err(de::Error::custom("this key starts with a space")),
            key if self.earlier.contains_key(&key) => {
                Err(de::Error::custom(format!("{} is there twice; remove one", quoted(&key))))
            }
            key => Ok(key),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Tree {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.depth > MAX_DEPTH {
            return deserializer.deserialize_ignored_any(IgnoredAny).map(|_| Value::Null);
        }
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($type:ty) $convert:expr;)*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(Value::from($convert(value)))
        }
    )*};
}

impl<'de> Visitor<'de> for Tree {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, a list or a mapping")
    }

    scalars! {
        visit_bool(bool) Value::Bool;
        visit_i64(i64) i64::from;
        visit_u64(u64) u64::from;
        visit_i128(i128) |number: i128| number.to_string();
        visit_u128(u128) |number: u128| number.to_string();
        visit_f64(f64) f64::from;
        visit_str(&str) String::from;
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(self.under(""))? {
            list.push(item);
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key_seed(Key { tree: self, earlier: &map })? {
            if !self.keeps_bodies && self.is_body(&key) {
                entries.next_value::<IgnoredAny>()?;
                map.insert(key, Value::Null);
            } else {
                let value = entries.next_value_seed(self.under(&key))?;
                map.insert(key, value);
            }
        }
        Ok(map.into())
    }
}

/// People leave the quotes off `swagger: 2.0` and `default: 1`.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
