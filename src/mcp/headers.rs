//! The headers that describe a message. A server may believe them, so they must say what the body says.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::json::Json;
use super::{Malformed, Message};
use crate::domain::headers::{Headers, likeness, strip_like};

pub fn check_content_type(headers: &Headers) -> Result<(), Malformed> {
    let mut values = headers
        .all("content-type")
        .map(|value| String::from_utf8_lossy(value).to_ascii_lowercase().replace([' ', '"'], ""));
    match (values.next().as_deref(), values.next()) {
        (Some("application/json" | "application/json;charset=utf-8"), None) => Ok(()),
        _ => Err(Malformed::ContentType),
    }
}

pub fn check_agreement(headers: &Headers, message: &Message) -> Result<(), Malformed> {
    let name_key = match message.method.as_deref().unwrap_or_default().split_once('/') {
        Some(("resources", _)) => "uri",
        Some(("tasks", _)) => "taskId",
        _ => "name",
    };
    let arguments = LazyCell::new(|| Arguments::of(message.params.get("arguments")));
    let agrees = |(header, value): (&str, &[u8])| match strip_like(header, "mcp-") {
        Some("method") => message.method.as_ref().is_some_and(|method| method.as_bytes() == value),
        Some("name") => decode(value).is_some_and(|name| message.params.get(name_key).is_some_and(|it| is(it, &name))),
        other => other
            .and_then(|other| strip_like(other, "param-"))
            .is_none_or(|name| decode(value).is_some_and(|text| arguments.mirror(name, &text))),
    };
    if headers.iter().all(agrees) { Ok(()) } else { Err(Malformed::Header) }
}

/// Indexed once, so that a hundred headers do not each search the whole message.
#[derive(Default)]
struct Arguments<'m> {
    /// Several may have names that a header cannot tell apart.
    by_name: HashMap<String, Vec<&'m Json>>,
    /// Of every value, at any depth.
    spellings: HashSet<&'m str>,
}

impl<'m> Arguments<'m> {
    fn of(arguments: Option<&'m Json>) -> Self {
        let mut index = Self::default();
        if let Some(all @ Json::Object(fields)) = arguments {
            for (key, value) in fields {
                index.by_name.entry(likeness(key).collect()).or_default().push(value);
            }
            all.any(None, &mut |_, value| {
                index.spellings.extend(spellings(value));
                false
            });
        }
        index
    }

    /// Only the tool's schema says which argument a header mirrors. If none has the header's name, any may match.
    fn mirror(&self, name: &str, text: &str) -> bool {
        let named = self.by_name.get(&likeness(name).collect::<String>());
        named.map_or_else(|| self.spellings.contains(text), |alike| alike.iter().all(|argument| is(argument, text)))
    }
}

fn decode(value: &[u8]) -> Option<String> {
    let value = str::from_utf8(value).ok()?;
    match value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
        None => Some(value.to_owned()),
    }
}

fn is(value: &Json, text: &str) -> bool {
    spellings(value).any(|spelling| spelling == text)
}

fn spellings(value: &Json) -> impl Iterator<Item = &str> {
    let both = match value {
        Json::Text(text) => [Some(text.as_str()), None],
        // A client may write `42.0` in the body and `42` in the header.
        Json::Literal(literal) => [Some(literal.get()), literal.get().strip_suffix(".0")],
        Json::Object(_) | Json::Array(_) => [None, None],
    };
    both.into_iter().flatten()
}
