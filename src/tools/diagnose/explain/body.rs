//! What a request's body means for its verdict, on a route whose bodies are read.

use std::net::IpAddr;

use serde_json::json;

use super::Step;
use crate::domain::content::{Body, PARTIAL_BODY};
use crate::domain::headers::Headers;
use crate::domain::reason::{Outcome, Reason};
use crate::gate::Call;
use crate::gate::intent::Intent;
use crate::registry::{RequestLine, Route};
use crate::tools::diagnose::Fix;

/// What the request is supposed to carry.
#[derive(Default)]
pub struct SupposedBody {
    /// `None` on an MCP route stands for a message that only connects or lists.
    pub bytes: Option<Vec<u8>>,
    pub headers: Vec<(String, Vec<u8>)>,
    pub source: Option<IpAddr>,
    /// Those of a supposed caller, as JSON.
    pub claims: Option<String>,
}

impl SupposedBody {
    /// A call of `tool` with `args`, or else `args` alone. They stay as they are written, repeated names too.
    pub fn of(tool: Option<&str>, args: Option<&str>) -> Option<Vec<u8>> {
        let Some(tool) = tool else { return args.map(Vec::from) };
        let params = format!(r#"{{"name":{},"arguments":{}}}"#, json!(tool), args.unwrap_or("{}"));
        Some(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#).into())
    }

    /// As it reaches the gate through a proxy that buffers it.
    pub fn call(self, route: &Route, line: &RequestLine<'_>) -> Call {
        let listing = || json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).to_string().into_bytes();
        let bytes = self.bytes.or_else(|| (route.mcp.is_some() && line.method == "POST").then(listing));
        let is_given = |name: &str| self.headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name));
        let usual = [("content-type", "application/json"), (PARTIAL_BODY, "false")].into_iter();
        let usual = usual.filter(|(name, _)| !is_given(name)).map(|(name, value)| (name.into(), value.into()));
        let headers: Headers = usual.chain(self.headers.iter().cloned()).collect();
        let body = Body::buffered(bytes.unwrap_or_default());
        Call { source: self.source, ..Call::direct(headers, body) }
    }
}

pub(super) fn message_step(route: &Route, intent: &Intent) -> Option<Step> {
    route.mcp.as_ref()?;
    let found = match (&intent.fault, intent.barred, intent.requirement.permission()) {
        (Some(why), ..) => format!("invalid: {why}"),
        (None, Some(_), _) => format!("{}, which the `mcp` block does not list", intent.operation),
        (None, None, _) if intent.listed_by(route).is_some() => {
            "tools/list, which the gate answers from the catalogue; explain a call with --tool or --body".to_owned()
        }
        (None, None, _) if intent.operation == route.operation => {
            "one that connects or lists; explain a call with --tool or --body".to_owned()
        }
        (None, None, permission) => {
            let others = intent.prerequisites.iter().filter_map(|it| Some(format!(" and {}", it.permission()?.name)));
            format!("{}, which needs {}{}", intent.operation, permission?.name, others.collect::<String>())
        }
    };
    Some(Step { name: "Message", found })
}

/// Also returns a fix, where no approval can be asked for.
pub(super) fn approval_step(intent: &Intent, reason: Reason) -> Option<(Step, Option<Fix>)> {
    let (found, fix) = match intent.held.as_ref().filter(|_| reason.outcome() == Outcome::ApprovalRequired)? {
        Ok(_) => {
            let wait = intent.requirement.permission()?.approval_wait;
            let wait = wait.map(|wait| format!("; the request then waits {wait:?} for it")).unwrap_or_default();
            (format!("can be asked for, if the proxy buffers this route's bodies{wait}"), None)
        }
        Err(why) => (
            format!("cannot be asked for: {why}"),
            Some(Fix::new("send a request that the gate can see whole, so that an approver can too")),
        ),
    };
    Some((Step { name: "Approval", found }, fix))
}
