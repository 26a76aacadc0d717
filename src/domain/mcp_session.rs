//! What a message does in its MCP session. Only the commit knows whose the session is, and what came before.

use super::approval::Fingerprint;
use super::reason::Reason;
use super::vocabulary;

vocabulary!(Step, "a step in a session" {
    /// It pings, lists, cancels or declines, which leaves the server as it was.
    Connect = "connect",
    /// It ends the handshake.
    Begin = "begin",
    Call = "call",
    /// It answers the server with content.
    Answer = "answer",
    Close = "close",
});

#[derive(Debug, Default, Clone, Copy)]
pub struct InSession {
    /// Of `Mcp-Session-Id`, if there is one.
    pub id: Option<Fingerprint>,
    /// `None` for a message that is refused, whose row only names the session.
    pub step: Option<Step>,
    /// Of a request's id, together with its session.
    pub call: Option<Fingerprint>,
    /// The same, of the request that this message cancels.
    pub cancels: Option<Fingerprint>,
}

vocabulary!(
    /// Why the commit wrote no row for a message. `ql3.settle_sessions` explains each.
    Obstacle, "an obstacle in a session" {
        NeedsTurn = "needs_turn",
        Foreign = "foreign",
        Exhausted = "exhausted",
        HoldsAnswers = "holds_answers",
    }
);

impl Obstacle {
    /// What it makes of a decision that would have let the message pass.
    pub fn reason(self) -> Option<Reason> {
        match self {
            Self::NeedsTurn => None,
            Self::Foreign => Some(Reason::McpSessionForeign),
            Self::Exhausted => Some(Reason::McpSessionsExhausted),
            Self::HoldsAnswers => Some(Reason::AnswerRequiresApproval),
        }
    }
}
