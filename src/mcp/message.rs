//! One JSON-RPC message from a client.

use super::json::{Json, Object, fold_case};
use super::{Malformed, headers};
use crate::domain::content::Content;

const MAX_ID_BYTES: usize = 256;

/// What a message needs a permission for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ask {
    /// To connect, to list, and to answer the server.
    Connect,
    Tool(String),
    Resource,
    Prompt,
    /// A method that is none of the above.
    Other,
}

#[derive(Debug, Clone)]
pub struct Message {
    pub ask: Ask,
    /// `None` for a response, and for a GET or DELETE.
    pub method: Option<String>,
    /// Set only for a request, which is the one kind of message that expects an answer.
    pub id: Option<Json>,
    /// Without `_meta`, which differs from one try to the next.
    pub params: Object,
}

impl Message {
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
        let ask = ask(method, &Object::new(), false).unwrap_or(Ask::Other);
        Self { ask, method: Some(method.to_owned()), ..Self::without_method() }
    }

    pub fn of_tool(name: &str) -> Self {
        Self { ask: Ask::Tool(name.to_owned()), ..Self::of_method("tools/call") }
    }

    fn without_method() -> Self {
        Self { ask: Ask::Connect, method: None, id: None, params: Object::new() }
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
        let (method, mut params) = match (method, params, result, error) {
            (None, None, Some(_), None) | (None, None, None, Some(_)) => return Ok(Self::without_method()),
            (Some(Json::Text(method)), Some(Json::Object(params)), None, None) => (method, params),
            (Some(Json::Text(method)), None, None, None) => (method, Object::new()),
            (Some(Json::Text(method)), Some(Json::Literal(null)), None, None) if null.get() == "null" => {
                (method, Object::new())
            }
            _ => return Err(Malformed::NotJsonRpc),
        };
        if !id.as_ref().is_none_or(is_id) || !params.keys().all(|key| is_plain_key(key)) {
            return Err(Malformed::NotJsonRpc);
        }
        params.remove("_meta");
        let ask = ask(&method, &params, id.is_some())?;
        Ok(Self { ask, method: Some(method), id, params })
    }
}

fn is_id(id: &Json) -> bool {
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

fn ask(method: &str, params: &Object, has_id: bool) -> Result<Ask, Malformed> {
    let mentions = |test: &dyn Fn(Option<&str>, &Json) -> bool| {
        params.iter().any(|(key, value)| value.any(Some(key), &mut |key, value| test(key, value)))
    };
    Ok(match method {
        "tools/call" => {
            let name = params.get("name").and_then(Json::as_text).filter(|_| has_id);
            Ask::Tool(name.ok_or(Malformed::ToolCall)?.to_owned())
        }
        "resources/read" | "resources/subscribe" | "resources/unsubscribe" => Ask::Resource,
        "subscriptions/listen" if mentions(&subscribes_to_resources) => Ask::Resource,
        "prompts/get" => Ask::Prompt,
        "completion/complete" => match params.get("ref") {
            Some(Json::Object(target)) if target.get("type").and_then(Json::as_text) == Some("ref/prompt") => {
                Ask::Prompt
            }
            _ => Ask::Resource,
        },
        "initialize"
        | "server/discover"
        | "ping"
        | "tools/list"
        | "resources/list"
        | "resources/templates/list"
        | "prompts/list"
        | "subscriptions/listen"
        | "logging/setLevel"
        | "notifications/initialized"
        | "notifications/cancelled"
        | "notifications/progress"
        | "notifications/roots/list_changed" => Ask::Connect,
        _ => Ask::Other,
    })
}

fn subscribes_to_resources(key: Option<&str>, value: &Json) -> bool {
    let is_empty = matches!(value, Json::Array(uris) if uris.is_empty());
    !is_empty && key.is_some_and(|key| fold_case(key).replace(['_', '!'], "") == "resourcesubscriptions")
}
