//! From a request's path, query and body to the types that its handler takes.

use std::fmt;

use http::request::Parts;
use serde::de::{DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use url::form_urlencoded;

use crate::domain::Invalid;
use crate::registry::Resolved;

/// How long a list may be.
const MAX_IN_A_QUERY: usize = 8;
const MAX_IN_A_BODY: usize = 256;

/// One property of a handler's types.
pub struct Field {
    pub name: String,
    pub place: Place,
    pub is_required: bool,
    pub schema: Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Path,
    Query,
    Body,
}

impl Place {
    pub fn name(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Query => "query",
            Self::Body => "body",
        }
    }
}

/// All that was sent, as one form. An empty value counts as absent.
pub struct Fields(String);

impl Fields {
    /// A misspelt filter or expiry must not pass for none. No message repeats what was sent, which may be a token.
    pub fn read(known: &[Field], resolved: &Resolved, head: &Parts, body: &[u8]) -> Result<Self, Invalid> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(known.iter().filter_map(|field| Some((&field.name, resolved.param(&field.name)?))));
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let query = query.map(|(name, value)| (name.into_owned(), Value::from(value))).collect();
        for (place, sent) in [(Place::Query, query), (Place::Body, members(body)?)] {
            let known = || known.iter().filter(|field| field.place == place);
            if !sent.iter().all(|(name, _)| known().any(|field| field.name == *name)) {
                let names: Vec<_> = known().map(|field| field.name.as_str()).collect();
                return Err(Invalid(match names.is_empty() {
                    true => format!("this route takes nothing in the {}", place.name()),
                    false => format!("the {} may hold only: {}", place.name(), names.join(", ")),
                }));
            }
            for field in known() {
                let given = sent.iter().filter(|(name, _)| *name == field.name).map(|(_, value)| value);
                form.extend_pairs(field.texts(given.collect())?.iter().map(|text| (&field.name, text)));
            }
        }
        Ok(Self(form.finish()))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Invalid> {
        serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(self.0.as_bytes())).map_err(
            |error| {
                let (name, rule) = (error.path(), error.inner().to_string());
                Invalid(match (rule.strip_prefix("missing field "), rule.rsplit_once(", expected ")) {
                    (Some(name), _) => format!("the body needs {name}"),
                    // What comes before is the word that was sent.
                    (_, Some((_, expected))) => format!("{name}: must be {}", expected.replace(['`', '"'], "")),
                    _ => format!("{name}: {rule}"),
                })
            },
        )
    }
}

impl Field {
    fn texts(&self, given: Vec<&Value>) -> Result<Vec<String>, Invalid> {
        let (name, is_list) = (&self.name, self.schema.get("items").is_some());
        let values = match given.as_slice() {
            [Value::Array(items)] if is_list => items.iter().collect(),
            _ if given.len() > 1 && (!is_list || self.place == Place::Body) => {
                return Err(Invalid(format!("the {} has `{name}` too often", self.place.name())));
            }
            _ => given,
        };
        let most = if self.place == Place::Body { MAX_IN_A_BODY } else { MAX_IN_A_QUERY };
        if values.len() > most {
            return Err(Invalid(format!("`{name}` may have at most {most} values")));
        }
        let is_file = self.schema.get("contentMediaType").is_some();
        let texts = values.into_iter().filter_map(|value| match value {
            Value::Null => None,
            Value::String(text) if text.trim().is_empty() => None,
            Value::String(text) if text.contains('\0') => Some(Err(Invalid(format!("`{name}` may not hold a NUL")))),
            Value::String(text) => Some(Ok(if is_list || is_file { text } else { text.trim() }.to_owned())),
            Value::Bool(is_on) if self.schema.to_string().contains("\"boolean\"") => Some(Ok(is_on.to_string())),
            Value::Number(number) => Some(Ok(number.to_string())),
            _ => Some(Err(Invalid(format!("`{name}` is of the wrong type")))),
        });
        texts.collect()
    }
}

/// As a list, since a map would drop all but one of a repeated name.
fn members(body: &[u8]) -> Result<Vec<(String, Value)>, Invalid> {
    struct Members;

    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, Value)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    let mut json = serde_json::Deserializer::from_slice(if body.trim_ascii().is_empty() { b"{}" } else { body });
    let members = json.deserialize_map(Members).and_then(|members| json.end().map(|()| members));
    members.map_err(|_| Invalid::new("the body must be a JSON object, or empty"))
}
