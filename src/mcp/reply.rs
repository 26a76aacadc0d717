//! Answers of the gate's own that an MCP client can read.
//!
//! Clients raise on any status but 2xx, and some end their session or sign their user out. So whatever can be is
//! answered with 200, and a refused tool call as a tool's result, which reaches the model.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::json;
use serde_json::value::RawValue;

use super::json::Json;
use super::message::is_id;
use super::{Ask, Message};
use crate::domain::content::END_BYTES;

const INVALID_REQUEST: i32 = -32_600;
/// Outside the range that JSON-RPC reserves, and unlike an HTTP status, which some clients keep in the same field.
const REFUSED: i32 = -31_000;

/// The message that the gate answers.
#[derive(Debug, Clone)]
pub enum ReplyTo {
    /// A request that expects a tool's result. One that is sent as a task does not.
    ToolCall(Json),
    Request(Json),
    /// A notification, or an answer to the server. Its client reads only the status.
    OneWay,
    /// A POST in which no id can be found.
    Unknown,
}

impl ReplyTo {
    /// For a POST.
    pub fn of(message: &Message) -> Self {
        let is_task = message.params.get("task").is_some_and(|task| !task.is_null());
        match message.id.clone().filter(|_| message.method.is_some()) {
            Some(id) if matches!(message.ask, Ask::Tool(_)) && !is_task => Self::ToolCall(id),
            Some(id) => Self::Request(id),
            None => Self::OneWay,
        }
    }

    /// For a POST that is no good message, from as much of it as can be read. No decision rests on this.
    pub fn of_malformed(body: &[u8]) -> Self {
        let mut seen = Outline::default();
        let is_whole = serde_json::Deserializer::from_slice(body).deserialize_map(&mut seen).is_ok();
        match (seen.id.or_else(|| final_id(body)), seen.method.as_deref()) {
            _ if seen.is_answer => Self::OneWay,
            (Some(id), Some("tools/call")) if !seen.is_task => Self::ToolCall(id),
            (Some(id), _) => Self::Request(id),
            (None, Some(method)) if is_whole && method.starts_with("notifications/") => Self::OneWay,
            (None, _) => Self::Unknown,
        }
    }

    /// The HTTP status and the body, for a refusal that any other route would answer with `status` and `error`.
    pub fn refuse(&self, status: u16, error: &str, text: &str) -> (u16, String) {
        let code = if status == 400 { INVALID_REQUEST } else { REFUSED };
        let as_error = || json!({"code": code, "message": text, "data": {"error": error}});
        match self {
            Self::ToolCall(_) => {
                let content = json!([{"type": "text", "text": text}]);
                (200, self.respond("result", json!({"resultType": "complete", "isError": true, "content": content})))
            }
            Self::Request(_) => (200, self.respond("error", as_error())),
            Self::OneWay => (202, self.respond("error", as_error())),
            // With a 200, the client would wait for an answer that has its id.
            Self::Unknown => (status, self.respond("error", as_error())),
        }
    }

    /// A response whose `result` or `error` is this JSON.
    pub fn respond(&self, key: &str, json: impl fmt::Display) -> String {
        let id = match self {
            Self::ToolCall(id) | Self::Request(id) => Some(id),
            Self::OneWay | Self::Unknown => None,
        };
        format!(r#"{{"jsonrpc":"2.0","id":{},"{key}":{json}}}"#, serde_json::to_string(&id).unwrap_or_default())
    }
}

/// The SDKs write the id last, where no reading from the start gets to it past a fault.
fn final_id(body: &[u8]) -> Option<Json> {
    let end = String::from_utf8_lossy(body.get(body.len().saturating_sub(END_BYTES)..)?);
    let (_, rest) = end.rsplit_once(r#""id""#)?;
    let Json::Object(mut members) = Json::parse(format!(r#"{{"id"{rest}"#).as_bytes()).ok()? else { return None };
    members.remove("id").filter(is_id)
}

/// What was seen of a message before its first fault.
#[derive(Default)]
struct Outline {
    id: Option<Json>,
    method: Option<String>,
    is_task: bool,
    is_answer: bool,
}

impl<'de> Visitor<'de> for &mut Outline {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        #[derive(Deserialize)]
        struct Params {
            task: Option<IgnoredAny>,
        }
        while let Some(key) = members.next_key::<String>()? {
            self.is_answer |= self.method.is_none() && ["result", "error"].contains(&key.as_str());
            let value = members.next_value::<&RawValue>()?.get();
            match key.as_str() {
                "id" if !value.starts_with(['[', '{']) => self.id = Json::parse(value.as_bytes()).ok().filter(is_id),
                "method" => (self.method, self.is_answer) = (serde_json::from_str(value).ok(), false),
                "params" => self.is_task = serde_json::from_str(value).is_ok_and(|it: Params| it.task.is_some()),
                _ => {}
            }
        }
        Ok(())
    }
}
