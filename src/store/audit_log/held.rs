//! Approvals and MCP sessions, as the commit is told of them.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Write;
use crate::domain::approval::{Digests, Fingerprint, HeldRequest};
use crate::domain::audit::AuditEvent;
use crate::domain::mcp_session::InSession;
use crate::rules::Report;

#[derive(Debug)]
pub struct NeededApproval {
    pub request: HeldRequest,
    pub session: Option<Fingerprint>,
    /// Of an approval that this request opens.
    pub lifetime: Duration,
    pub conditions: Vec<Report>,
}

impl NeededApproval {
    /// `asked` of `ql3.find_or_open_approval`.
    pub(super) fn asked(&self, event: &AuditEvent) -> Option<Value> {
        let Digests { shown, gist, parts } =
            self.request.digests(&event.actor.as_ref()?.subject, event.project.as_ref()?, &event.operation);
        let parts: BTreeMap<_, _> = parts.into_iter().map(|(name, part)| (name, hex::encode(part))).collect();
        let HeldRequest { kind, method, host, target, headers, tool, body, .. } = &self.request;
        Some(json!({
            "digest": hex::encode(shown), "gist": hex::encode(gist), "parts": parts,
            "session": self.session.map(hex::encode), "lifetime_seconds": self.lifetime.as_secs_f64(),
            "kind": kind, "method": method, "host": host, "target": target, "headers": headers, "tool": tool,
            "body": BASE64_STANDARD.encode(body), "conditions": self.conditions,
        }))
    }
}

#[derive(Debug)]
pub struct SessionCondition {
    pub session: InSession,
    /// Only a commit that has the subject's turn may change a session.
    pub in_turn: bool,
}

/// `sessions` of `ql3.settle_sessions`, if any of the writes has one.
pub(super) fn sessions(writes: &[&Write]) -> Option<Value> {
    let sent = (1..).zip(writes).filter_map(|(place, write)| {
        let SessionCondition { session: InSession { id, step, cancels, .. }, in_turn } =
            *write.conditions.session.as_deref()?;
        let [id, cancels] = [id, cancels].map(|it| it.map(hex::encode));
        Some(json!({"place": place, "id": id, "step": step, "cancels": cancels, "in_turn": in_turn}))
    });
    Some(sent.collect::<Vec<_>>()).filter(|sent| !sent.is_empty()).map(Value::Array)
}
