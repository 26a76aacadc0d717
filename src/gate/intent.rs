//! What a request asks to do, on a route where the body has a say in that.

use super::held_request::held_request;
use crate::domain::approval::HeldRequest;
use crate::domain::content::{Content, NotShownWhole};
use crate::domain::identifier::OperationId;
use crate::domain::reason::Reason;
use crate::domain::requirement::{Access, Requirement};
use crate::mcp::reply::ReplyTo;
use crate::mcp::{Malformed, Message};
use crate::registry::fields::mcp::{McpRules, Rule};
use crate::registry::{RequestLine, Route};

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
            intent.held = Some(held_request(route, line, content, message.as_ref()));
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
