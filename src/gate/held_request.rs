//! What an approval is bound to: all of a request, but for the parts that are known to vary.

use std::collections::BTreeMap;

use crate::domain::approval::{Fingerprint, HeldKind, HeldRequest, fingerprint};
use crate::domain::carrier::AUTHORIZATION;
use crate::domain::content::{Content, NotShownWhole};
use crate::domain::headers::Headers;
use crate::domain::session;
use crate::domain::varying::{COOKIE, META, varies};
use crate::mcp::json::{Json, Object};
use crate::mcp::{Ask, Message};
use crate::registry::{RequestLine, Route};

/// Of the target and the bound headers together.
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// The database keeps no longer body, and no approver would read one.
pub(super) const MAX_BODY_BYTES: usize = 1024 * 1024;
const MAX_PARTS: usize = 256;
const MAX_NAME_BYTES: usize = 256;

/// A header with one of these in its name is shown by that name alone.
const SECRET_WORDS: [&str; 13] = [
    "assertion",
    "auth",
    "cookie",
    "credential",
    "csrf",
    "jwt",
    "key",
    "pass",
    "secret",
    "session",
    "signature",
    "token",
    "xsrf",
];
const SECRET: &str = "(bound, but not shown)";
/// Stands for a round's `requestState`, which its server seals anew each time.
const SEALED: &str = "(sealed by the server, and not bound)";

pub(super) fn held_request(
    route: &Route,
    line: &RequestLine<'_>,
    content: Content<'_>,
    message: Option<&Message>,
) -> Result<HeldRequest, NotShownWhole> {
    let sent = content.exact()?;
    // Two different bytes would both have been shown as this character.
    if line.target.contains(char::REPLACEMENT_CHARACTER) {
        return Err(NotShownWhole::TargetNotText);
    }
    let mut parts = Parts { ignored: &route.approval_ignores.0, bound: BTreeMap::new() };
    let headers = bind_headers(route, content.headers, &mut parts)?;
    if line.host.len() + line.target.len() + headers.len() > MAX_HEAD_BYTES {
        return Err(NotShownWhole::HeadTooLong);
    }
    let Bound { kind, tool, body, core } = match message {
        None => Bound::whole(HeldKind::Call, sent.to_vec()),
        Some(Message { response: Some(response), .. }) => Bound::whole(HeldKind::Answer, text(response)?),
        Some(message) => bind_params(message, &mut parts)?,
    };
    if body.len() > MAX_BODY_BYTES {
        return Err(NotShownWhole::TooLongToKeep);
    }
    let (method, host, target) = (line.method.to_owned(), line.host.to_ascii_lowercase(), line.target.to_owned());
    Ok(HeldRequest { kind, method, host, target, headers, tool, body, core, parts: parts.bound })
}

struct Parts<'r> {
    ignored: &'r [String],
    bound: BTreeMap<String, Fingerprint>,
}

impl Parts<'_> {
    fn varies(&self, name: &str) -> bool {
        varies(name, self.ignored)
    }

    /// A name that comes again binds its values in their order.
    fn bind(&mut self, name: &str, value: &[u8]) -> Result<(), NotShownWhole> {
        let part = self.bound.entry(name.to_owned()).or_default();
        *part = fingerprint([part.as_slice(), value]);
        if name.len() > MAX_NAME_BYTES || self.bound.len() > MAX_PARTS {
            return Err(NotShownWhole::HeadTooLong);
        }
        Ok(())
    }
}

/// Returns the lines that the approver sees. The caller's credential is left out, since its subject is bound.
fn bind_headers(route: &Route, headers: &Headers, parts: &mut Parts<'_>) -> Result<String, NotShownWhole> {
    let is_credential = |name: &str| {
        (name == AUTHORIZATION && route.credentials.reads_authorization())
            || route.credentials.header_names().any(|ours| ours == name)
    };
    let mut lines = Vec::new();
    for (name, value) in headers.iter().filter(|(name, _)| *name != session::COOKIE && !is_credential(name)) {
        let name = name.as_bytes().escape_ascii().to_string();
        if !parts.varies(&name) {
            parts.bind(&name, value)?;
            let is_secret = SECRET_WORDS.iter().any(|word| name.contains(word));
            let line = format!("{name}: {}\n", if is_secret { SECRET.as_bytes() } else { value }.escape_ascii());
            lines.push((name, line));
        }
    }
    for cookie in session::cookies(headers).filter(|it| !session::is_sign_ins(it, route.has_sessions())) {
        // One with no `=` is a value to some servers, so it is not shown as a name.
        let name = cookie.iter().position(|b| *b == b'=').and_then(|end| cookie.get(..end));
        let name = name.unwrap_or_default().escape_ascii();
        // A lenient server could find another cookie in a value that has one of these.
        let is_plain = cookie.iter().all(|b| b.is_ascii_graphic() && !b"\",\\".contains(b));
        let part = format!("{COOKIE}{name}");
        if !(is_plain && parts.varies(&part)) {
            parts.bind(&part, cookie)?;
            lines.push((part, format!("cookie: {name}={SECRET}\n")));
        }
    }
    lines.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(lines.into_iter().map(|(_, line)| line).collect())
}

struct Bound {
    kind: HeldKind,
    tool: Option<String>,
    body: Vec<u8>,
    core: Fingerprint,
}

impl Bound {
    fn whole(kind: HeldKind, body: Vec<u8>) -> Self {
        Self { kind, tool: None, core: fingerprint([body.as_slice()]), body }
    }
}

fn bind_params(message: &Message, parts: &mut Parts<'_>) -> Result<Bound, NotShownWhole> {
    let mut params: BTreeMap<_, _> = message.params.iter().map(|(key, value)| (key.as_str(), value)).collect();
    let (meta, answers) = (params.remove("_meta"), params.remove("inputResponses"));
    let (answers, state) =
        (answers.filter(|it| !it.is_null()), params.remove("requestState").filter(|it| !it.is_null()));
    let core = fingerprint([text(&params)?.as_slice()]);

    let meta = match meta {
        Some(Json::Object(members)) => bind_meta(members, parts)?,
        other => other.filter(|it| !it.is_null()).cloned(),
    };
    let state = state.map(|_| Json::Text(SEALED.to_owned()));
    let kind = if answers.is_some() || state.is_some() { HeldKind::LaterRound } else { HeldKind::Call };
    let further = [("_meta", meta.as_ref()), ("inputResponses", answers), ("requestState", state.as_ref())];
    params.extend(further.into_iter().filter_map(|(key, value)| Some((key, value?))));
    let tool = if let Ask::Tool(name) = &message.ask { Some(name.clone()) } else { message.method.clone() };
    Ok(Bound { kind, tool, body: text(&params)?, core })
}

/// Returns the members that are bound, if there are any.
fn bind_meta(members: &Object, parts: &mut Parts<'_>) -> Result<Option<Json>, NotShownWhole> {
    let mut bound = Object::new();
    for (key, value) in members {
        let name = format!("{META}{}", key.as_bytes().escape_ascii());
        if !parts.varies(&name) {
            parts.bind(&name, &text(value)?)?;
            bound.insert(key.clone(), value.clone());
        }
    }
    Ok((!bound.is_empty()).then_some(Json::Object(bound)))
}

fn text(json: &impl serde::Serialize) -> Result<Vec<u8>, NotShownWhole> {
    serde_json::to_vec(json).map_err(|_| NotShownWhole::CutShort)
}
