//! A message's part in its session.

use super::json::Json;
use super::{Malformed, Message};
use crate::domain::approval::{Fingerprint, fingerprint};
use crate::domain::headers::{Headers, is_like};
use crate::domain::mcp_session::{InSession, Step};

/// `message` is `None` where it is malformed, and its row then still names the session.
pub fn read(http_method: &str, headers: &Headers, message: Option<&Message>) -> Result<InSession, Malformed> {
    let id = session_id(headers)?;
    let Some(message) = message else { return Ok(InSession { id, ..InSession::default() }) };
    let step = match (message.method.as_deref(), &message.response) {
        (None, Some(response)) if response.get("result").is_some_and(has_content) => Step::Answer,
        (None, _) if http_method == "DELETE" => Step::Close,
        (Some("notifications/initialized"), _) => Step::Begin,
        _ if message.is_handshake() => Step::Connect,
        _ => Step::Call,
    };
    let key_of = |request: &Json| {
        // Some clients write a number's digits as text.
        let text = if let Json::Literal(number) = request { Some(number.get()) } else { request.as_text() };
        Some(fingerprint([id.as_ref().map_or(&[][..], |id| id.as_slice()), text?.as_bytes()]))
    };
    let is_cancellation = message.method.as_deref() == Some("notifications/cancelled");
    let cancels = message.params.get("requestId").filter(|_| is_cancellation).and_then(key_of);
    Ok(InSession { id, step: Some(step), call: message.id.as_ref().and_then(key_of), cancels })
}

/// A server that parses the id as a UUID would take other spellings for it, so only its letters and digits count.
fn session_id(headers: &Headers) -> Result<Option<Fingerprint>, Malformed> {
    let mut values = headers.iter().filter(|(name, _)| is_like(name, "mcp-session-id")).map(|(_, value)| value);
    match (values.next(), values.next()) {
        (None | Some([]), None) => Ok(None),
        // A proxy joins repeated headers with a comma.
        (Some(id), None) if id.iter().all(|b| b.is_ascii_graphic() && *b != b',') => {
            let plain: Vec<_> = id.iter().filter(|b| b.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase).collect();
            Ok(Some(fingerprint([plain.as_slice()])))
        }
        _ => Err(Malformed::SessionId),
    }
}

/// Anything but the answer to a ping, or a plain no. A bare `accept` is a yes to a question that no approver saw.
fn has_content(result: &Json) -> bool {
    let Json::Object(members) = result else { return true };
    members.iter().any(|(key, value)| match (key.as_str(), value) {
        ("action", Json::Text(action)) => !["decline", "cancel"].contains(&action.as_str()),
        ("content" | "_meta", Json::Object(members)) => !members.is_empty(),
        _ => !value.is_null(),
    })
}
