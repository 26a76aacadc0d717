//! What an approval is bound to.

use crate::domain::approval::HeldRequest;
use crate::domain::content::{Content, NotShownWhole};
use crate::domain::headers::strip_like;
use crate::mcp::{Ask, Message};
use crate::registry::{RequestLine, Route};

/// Of the target and the bound headers together. With the body, this fits what the database will keep.
const MAX_HEAD_BYTES: usize = 64 * 1024;
const MAX_BODY_BYTES: usize = 64 * 1024;

pub(super) fn held_request(
    _route: &Route,
    line: &RequestLine<'_>,
    content: Content<'_>,
    message: Option<&Message>,
) -> Result<HeldRequest, NotShownWhole> {
    let body = content.exact()?;
    let is_bound =
        |name: &str| if message.is_some() { strip_like(name, "mcp-param-").is_some() } else { name == "content-type" };
    let mut headers: Vec<_> = content.headers.iter().filter(|(name, _)| is_bound(name)).collect();
    headers.sort_by_key(|(name, _)| *name);
    let headers: String =
        headers.into_iter().map(|(name, value)| format!("{name}: {}\n", value.escape_ascii())).collect();
    // Two different bytes would both have been shown as this character.
    if line.target.contains(char::REPLACEMENT_CHARACTER) {
        return Err(NotShownWhole::TargetNotText);
    }
    if line.host.len() + line.target.len() + headers.len() > MAX_HEAD_BYTES {
        return Err(NotShownWhole::HeadTooLong);
    }
    let (tool, body) = match message {
        None => (None, body.to_vec()),
        Some(Message { ask, method, params, .. }) => {
            let tool = if let Ask::Tool(name) = ask { Some(name.clone()) } else { method.clone() };
            (tool, serde_json::to_vec(params).map_err(|_| NotShownWhole::CutShort)?)
        }
    };
    if body.len() > MAX_BODY_BYTES {
        return Err(NotShownWhole::CutShort);
    }
    let (method, host, target) = (line.method.to_owned(), line.host.to_ascii_lowercase(), line.target.to_owned());
    Ok(HeldRequest { method, host, target, headers, tool, body })
}
