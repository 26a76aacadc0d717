//! What a message needs a permission for.

use super::Malformed;
use super::json::{Json, Object, loosely};

/// They run nothing on the server. A client sends about five for each session.
const HANDSHAKES: &[&str] = &[
    "initialize",
    "server/discover",
    "ping",
    "tools/list",
    "resources/list",
    "resources/templates/list",
    "prompts/list",
    "logging/setLevel",
    "notifications/initialized",
    "notifications/cancelled",
    "notifications/progress",
    "notifications/roots/list_changed",
];

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Ask {
    /// To connect, to list, and to answer the server.
    Connect,
    Tool(String),
    Resource,
    Prompt,
    /// To answer `roots/list`, which tells a server which files it may touch.
    Roots,
    /// To be sent more than the news that a list has changed.
    Listen {
        resources: bool,
        tasks: bool,
        /// A kind of notification that some extension adds.
        others: bool,
    },
    /// A method that is none of the above.
    Other,
}

impl Ask {
    pub(super) fn of(method: &str, params: &Object, has_id: bool) -> Result<Self, Malformed> {
        Ok(match method {
            "tools/call" => {
                let is_plain = params.get("arguments").is_none_or(|it| matches!(it, Json::Object(_)) || it.is_null());
                let name = params.get("name").and_then(Json::as_text).filter(|_| has_id && is_plain);
                Self::Tool(name.ok_or(Malformed::ToolCall)?.to_owned())
            }
            "resources/read" | "resources/subscribe" | "resources/unsubscribe" => Self::Resource,
            "prompts/get" => Self::Prompt,
            "subscriptions/listen" => Self::of_subscription(params),
            "completion/complete" => Self::of_completion(params)?,
            _ if HANDSHAKES.contains(&method) => Self::Connect,
            _ => Self::Other,
        })
    }

    fn of_completion(params: &Object) -> Result<Self, Malformed> {
        let Some(Json::Object(target)) = params.get("ref") else { return Err(Malformed::Completion) };
        refuse_lookalikes(target, &["type"])?;
        match target.get("type").and_then(Json::as_text) {
            Some("ref/prompt") => Ok(Self::Prompt),
            Some("ref/resource") => Ok(Self::Resource),
            _ => Err(Malformed::Completion),
        }
    }

    fn of_subscription(params: &Object) -> Self {
        let is_off = |value: &Json| match value {
            Json::Array(items) => items.is_empty(),
            Json::Literal(literal) => ["null", "false"].contains(&literal.get()),
            Json::Object(_) | Json::Text(_) => false,
        };
        let (mut resources, mut tasks, mut others) = (false, false, false);
        match params.get("notifications") {
            Some(Json::Object(kinds)) => {
                for (kind, _) in kinds.iter().filter(|(_, value)| !is_off(value)) {
                    match loosely(kind).as_str() {
                        "toolslistchanged" | "promptslistchanged" | "resourceslistchanged" => {}
                        "resourcesubscriptions" => resources = true,
                        "taskids" => tasks = true,
                        _ => others = true,
                    }
                }
            }
            other => others = !other.is_none_or(is_off),
        }
        if resources || tasks || others { Self::Listen { resources, tasks, others } } else { Self::Connect }
    }
}

/// Whether an answer of the client's holds a list of roots.
pub(super) fn has_roots(answer: &Json) -> bool {
    matches!(answer, Json::Object(members) if members.keys().any(|key| loosely(key) == "roots"))
}

/// Refuses a key that is not one of `names`, but that a server could take for one.
pub(super) fn refuse_lookalikes(members: &Object, names: &[impl AsRef<str>]) -> Result<(), Malformed> {
    let others = members.keys().filter(|key| names.iter().all(|name| name.as_ref() != *key));
    let mut others = others.map(|key| loosely(key)).peekable();
    if others.peek().is_none() {
        return Ok(());
    }
    let names: Vec<_> = names.iter().map(|name| loosely(name.as_ref())).collect();
    if others.any(|key| names.contains(&key)) { Err(Malformed::LookalikeKey) } else { Ok(()) }
}
