//! What a request asks to do, on a route where the body has a say in that.

use super::held_request::held_request;
use crate::domain::approval::HeldRequest;
use crate::domain::content::{Content, NotShownWhole};
use crate::domain::details::{McpDetails, NamedValues};
use crate::domain::identifier::OperationId;
use crate::domain::mcp_session::{InSession, Step};
use crate::domain::reason::Reason;
use crate::domain::requirement::{Access, Requirement};
use crate::mcp::Ask;
use crate::mcp::catalog::Catalog;
use crate::mcp::reply::ReplyTo;
use crate::mcp::{Malformed, Message, session};
use crate::registry::fields::mcp::McpRules;
use crate::registry::{RequestLine, Route};

pub struct Intent {
    pub operation: OperationId,
    pub requirement: Requirement,
    /// Why not even a caller who meets the requirement may pass.
    pub barred: Option<Reason>,
    pub malformed: Option<Malformed>,
    /// What is wrong with an MCP message, in words for its sender alone.
    pub fault: Option<String>,
    /// What an approval would be for, if it could need one.
    pub held: Option<Result<HeldRequest, NotShownWhole>>,
    pub session: InSession,
    /// The permissions that the caller must hold as well, and with no approval.
    pub prerequisites: Vec<Requirement>,
    /// Set for a good MCP message.
    pub mcp: Option<McpDetails>,
    /// That message's method and what it asks for, by which it is judged again while it is open.
    pub asked: Option<(Option<String>, Ask)>,
    /// The arguments that the route records.
    pub recorded_args: NamedValues,
    reply_to: Option<ReplyTo>,
}

/// How to tell an MCP client of a refusal.
pub struct McpReply {
    pub to: ReplyTo,
    /// What is wrong with the message itself.
    pub fault: Option<String>,
    /// Why no approval can be asked for, however few are pending.
    pub unapprovable: Option<String>,
}

impl Intent {
    /// `None` on a route whose bodies are not read.
    pub fn read(route: &Route, line: &RequestLine<'_>, content: Content<'_>) -> Option<Self> {
        let Access::Protected(requirement) = &route.access else { return None };
        if !route.reads_body() {
            return None;
        }
        let (operation, requirement) = (route.operation.clone(), requirement.clone());
        let mut intent = Self {
            operation,
            requirement,
            barred: None,
            malformed: None,
            fault: None,
            held: None,
            session: InSession::default(),
            prerequisites: Vec::new(),
            mcp: None,
            asked: None,
            recorded_args: NamedValues::default(),
            reply_to: None,
        };
        let message = route.mcp.as_ref().and_then(|rules| intent.read_message(route, rules, line.method, content));
        match route.mcp.as_ref().map(|_| session::read(line.method, content.headers, message.as_ref())) {
            Some(Ok(session)) => intent.session = session,
            Some(Err(why)) => intent.refuse_malformed(why),
            None => {}
        }
        if intent.requirement.approval().is_some() || intent.session.step == Some(Step::Answer) {
            intent.held = Some(held_request(route, line, content, message.as_ref()));
        }
        Some(intent)
    }

    pub fn is_tool_call(&self) -> bool {
        self.mcp.as_ref().is_some_and(|mcp| mcp.method == "tools/call")
    }

    /// Such a message spends no limit.
    pub fn is_handshake(&self) -> bool {
        self.mcp.as_ref().is_some_and(|mcp| mcp.handshake)
    }

    /// For a `tools/list` that the gate answers itself.
    pub fn listed_by<'r>(&self, route: &'r Route) -> Option<(&'r Catalog, &ReplyTo)> {
        self.mcp.as_ref().filter(|mcp| mcp.method == "tools/list")?;
        route.mcp.as_ref()?.catalog().zip(self.reply_to.as_ref().filter(|to| matches!(to, ReplyTo::Request(_))))
    }

    /// `None` but for a POST to an MCP route.
    pub(super) fn mcp_reply(&self) -> Option<McpReply> {
        let to = self.reply_to.clone()?;
        let unapprovable = match &self.held {
            Some(held) => held.as_ref().err().map(ToString::to_string),
            None => Some("its permission is not open to agents".to_owned()),
        };
        Some(McpReply { to, fault: self.fault.clone(), unapprovable })
    }

    fn read_message(&mut self, route: &Route, rules: &McpRules, method: &str, content: Content<'_>) -> Option<Message> {
        let message = Message::read(method, content);
        self.reply_to = (method == "POST")
            .then(|| message.as_ref().map_or_else(|_| ReplyTo::of_malformed(&content.body.bytes), ReplyTo::of));
        let message = message.inspect_err(|why| self.refuse_malformed(*why)).ok()?;

        let demand = rules.demand(&self.operation, &message);
        let mut needed = demand.permissions.iter().flatten().map(|it| Requirement::of_permission((*it).clone()));
        if let Some(own) = needed.next() {
            let to_connect = std::mem::replace(&mut self.requirement, own);
            self.prerequisites = needed.chain([to_connect]).filter(|it| *it != self.requirement).collect();
        }
        self.barred = demand.permissions.is_none().then_some(Reason::McpCallUnlisted);
        self.operation = demand.operation;
        self.asked = self.barred.is_none().then(|| (message.method.clone(), message.ask.clone()));
        let unnamed = if method == "POST" { "response" } else { method };
        self.mcp =
            Some(McpDetails { method: demand.method.unwrap_or(unnamed).to_owned(), handshake: message.is_handshake() });
        if self.is_tool_call() {
            self.fault = self.barred.is_none().then(|| rules.unnamed_argument(&message)).flatten();
            self.barred = self.barred.or(self.fault.as_ref().map(|_| Reason::McpArgumentUnlisted));
            match message.chosen_arguments(&route.audit.args) {
                Ok(chosen) => self.recorded_args = NamedValues::within(route.audit.room_for_args(), &chosen),
                Err(why) => self.refuse_malformed(why),
            }
        }
        Some(message)
    }

    fn refuse_malformed(&mut self, why: Malformed) {
        (self.barred, self.malformed) = (Some(Reason::McpMessageInvalid), Some(why));
        self.fault = Some(why.to_string());
    }
}
