//! What a request asks to do, on a route where the body has a say in that.

use crate::domain::approval::HeldRequest;
use crate::domain::content::{Content, NotShownWhole};
use crate::domain::headers::strip_like;
use crate::domain::identifier::OperationId;
use crate::domain::reason::Reason;
use crate::domain::requirement::{Access, Requirement};
use crate::mcp::reply::ReplyTo;
use crate::mcp::{Ask, Malformed, Message};
use crate::registry::fields::mcp::{McpRules, Rule};
use crate::registry::{RequestLine, Route};

/// Of the target and the bound headers together. With the body, this fits what the database will keep.
const MAX_HEAD_BYTES: usize = 64 * 1024;

pub struct Intent {
    pub operation: OperationId,
    pub requirement: Requirement,
    /// Why not even a caller who meets the requirement may pass.
    pub barred: Option<Reason>,
    pub malformed: Option<Malformed>,
    /// What an approval would be for, if the permission asks for one.
    pub held: Option<Result<HeldRequest, NotShownWhole>>,
    pub reply_to: Option<ReplyTo>,
}

impl Intent {
    /// `None` on a route whose bodies are not read.
    pub fn read(route: &Route, line: &RequestLine<'_>, content: Content<'_>) -> Option<Self> {
        let Access::Protected(requirement) = &route.access else { return None };
        if !route.reads_body() {
            return None;
        }
        let (operation, requirement) = (route.operation.clone(), requirement.clone());
        let mut intent = Self { operation, requirement, barred: None, malformed: None, held: None, reply_to: None };
        let message = route.mcp.as_ref().and_then(|rules| intent.read_message(rules, line.method, content));
        if intent.requirement.approval().is_some() {
            intent.held = Some(held_request(line, content, message));
        }
        Some(intent)
    }

    fn read_message(&mut self, rules: &McpRules, method: &str, content: Content<'_>) -> Option<Message> {
        let message = Message::read(method, content).inspect_err(|why| {
            (self.barred, self.malformed) = (Some(Reason::McpMessageInvalid), Some(*why));
        });
        let message = message.ok()?;
        let (rule, operation) = rules.rule_for(&self.operation, &message);
        match rule {
            Rule::Connect => {}
            Rule::Needs(permission) => self.requirement = Requirement::of_permission(permission.clone()),
            Rule::Unlisted => self.barred = Some(Reason::McpCallUnlisted),
        }
        (self.operation, self.reply_to) = (operation, ReplyTo::of(&message));
        Some(message)
    }
}

fn held_request(
    line: &RequestLine<'_>,
    content: Content<'_>,
    message: Option<Message>,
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
            let tool = if let Ask::Tool(name) = ask { Some(name) } else { method };
            (tool, serde_json::to_vec(&params).map_err(|_| NotShownWhole::CutShort)?)
        }
    };
    let (method, host, target) = (line.method.to_owned(), line.host.to_ascii_lowercase(), line.target.to_owned());
    Ok(HeldRequest { method, host, target, headers, tool, body })
}
