//! One JSON-RPC message from a client.

use super::ask::{has_roots, refuse_lookalikes};
use super::json::{Json, Object};
use super::{Ask, Malformed, headers};
use crate::domain::content::Content;

const MAX_ID_BYTES: usize = 256;
/// The keys of `params` on which a decision can rest.
const READ_KEYS: &[&str] = &[
    "name",
    "arguments",
    "uri",
    "ref",
    "notifications",
    "task",
    "taskId",
    "requestId",
    "inputResponses",
    "requestState",
    "_meta",
];

#[derive(Debug, Clone)]
pub struct Message {
    pub ask: Ask,
    /// `None` for a response, and for a GET or DELETE.
    pub method: Option<String>,
    /// Set only for a request, which is the one kind of message that expects an answer.
    pub id: Option<Json>,
    pub params: Object,
    /// Of an answer to the server, its `id` and its `result`.
    pub response: Option<Object>,
}

impl Message {
    /// As much as decides which permissions it needs.
    pub fn outline(method: Option<String>, ask: Ask) -> Self {
        Self { ask, method, ..Self::without_method() }
    }

    pub fn read(http_method: &str, content: Content<'_>) -> Result<Self, Malformed> {
        content.refuse_upgrade()?;
        let message = match http_method {
            "GET" | "HEAD" | "DELETE" | "OPTIONS" if content.body.bytes.is_empty() => Self::without_method(),
            "POST" => {
                let body = content.whole()?;
                headers::check_content_type(content.headers)?;
                Self::parse(body)?
            }
            _ => return Err(Malformed::BodyWithoutPost),
        };
        headers::check_agreement(content.headers, &message)?;
        Ok(message)
    }

    /// A call of this method with no parameters, to ask a registry about.
    pub fn of_method(method: &str) -> Self {
        let ask = Ask::of(method, &Object::new(), false).unwrap_or(Ask::Other);
        Self { ask, method: Some(method.to_owned()), ..Self::without_method() }
    }

    pub fn of_tool(name: &str) -> Self {
        Self { ask: Ask::Tool(name.to_owned()), ..Self::of_method("tools/call") }
    }

    /// Whether it only connects, pings, lists, cancels, closes or answers the server.
    pub fn is_handshake(&self) -> bool {
        matches!(self.ask, Ask::Connect | Ask::Roots)
            || matches!(self.method.as_deref(), Some("tasks/list" | "tasks/cancel"))
    }

    /// Whether it is a request that carries the answer to `roots/list`, as it does from 2026-07-28 on.
    pub fn carries_roots(&self) -> bool {
        matches!(self.params.get("inputResponses"), Some(Json::Object(answers)) if answers.values().any(has_roots))
    }

    /// A tool call's arguments, if it has any.
    pub fn arguments(&self) -> Option<&Object> {
        match (&self.ask, self.params.get("arguments")) {
            (Ask::Tool(_), Some(Json::Object(arguments))) => Some(arguments),
            _ => None,
        }
    }

    /// Those of `names` that a tool call has. It must have no other argument that a server could take for one.
    pub fn chosen_arguments<'n>(&self, names: &'n [String]) -> Result<Vec<(&'n str, String)>, Malformed> {
        let Some(arguments) = self.arguments().filter(|_| !names.is_empty()) else { return Ok(Vec::new()) };
        refuse_lookalikes(arguments, names)?;
        let text = |value: &Json| value.as_text().map(str::to_owned).or_else(|| serde_json::to_string(value).ok());
        Ok(names.iter().filter_map(|name| Some((name.as_str(), text(arguments.get(name)?)?))).collect())
    }

    fn without_method() -> Self {
        Self { ask: Ask::Connect, method: None, id: None, params: Object::new(), response: None }
    }

    fn parse(body: &[u8]) -> Result<Self, Malformed> {
        let mut envelope = match Json::parse(body)? {
            Json::Object(envelope) => envelope,
            Json::Array(_) => return Err(Malformed::Batch),
            Json::Text(_) | Json::Literal(_) => return Err(Malformed::NotJsonRpc),
        };
        let [version, id, method, params, result, error] =
            ["jsonrpc", "id", "method", "params", "result", "error"].map(|key| envelope.remove(key));
        // A more lenient server might take an unknown key for one of these six.
        if !envelope.is_empty() || version.as_ref().and_then(Json::as_text) != Some("2.0") {
            return Err(Malformed::NotJsonRpc);
        }
        let (method, params) = match (method, params, result, error) {
            (None, None, Some(result), None) => {
                let ask = if has_roots(&result) { Ask::Roots } else { Ask::Connect };
                let response = id.map(|id| ("id".to_owned(), id)).into_iter().chain([("result".to_owned(), result)]);
                return Ok(Self { ask, response: Some(response.collect()), ..Self::without_method() });
            }
            (None, None, None, Some(_)) => return Ok(Self::without_method()),
            (Some(Json::Text(method)), Some(Json::Object(params)), None, None) => (method, params),
            (Some(Json::Text(method)), None, None, None) => (method, Object::new()),
            (Some(Json::Text(method)), Some(null), None, None) if null.is_null() => (method, Object::new()),
            _ => return Err(Malformed::NotJsonRpc),
        };
        if !id.as_ref().is_none_or(is_id) || !params.keys().all(|key| is_plain_key(key)) {
            return Err(Malformed::NotJsonRpc);
        }
        refuse_lookalikes(&params, READ_KEYS)?;
        let ask = Ask::of(&method, &params, id.is_some())?;
        Ok(Self { ask, method: Some(method), id, params, response: None })
    }
}

pub(super) fn is_id(id: &Json) -> bool {
    match id {
        Json::Text(text) => text.len() <= MAX_ID_BYTES,
        Json::Literal(number) => number.get().len() <= MAX_ID_BYTES && number.get().parse::<f64>().is_ok(),
        Json::Object(_) | Json::Array(_) => false,
    }
}

/// A server that drops odd characters, or ends a string at NUL, could take another key for `name`.
fn is_plain_key(key: &str) -> bool {
    key.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-./".contains(&b))
}
