//! A person's approval, which admits one request once.

use sha2::{Digest, Sha256};

use super::identifier::{OperationId, ProjectId};
use super::subject::{Subject, SubjectType};
use super::vocabulary;

vocabulary!(
    /// Whose requests wait for an approval.
    ApprovalRule, "`approval`" { Agents = "agents", Everyone = "everyone", Never = "never", }
);

impl ApprovalRule {
    pub fn holds(self, kind: SubjectType) -> bool {
        self == Self::Everyone || (self == Self::Agents && kind.is_agent())
    }
}

vocabulary!(ApprovalState, "an approval's state" {
    Pending = "pending",
    Granted = "granted",
    Denied = "denied",
    Used = "used",
    Expired = "expired",
    Withdrawn = "withdrawn",
});

/// What would run. The approver sees all of it, and the approval fits nothing else.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HeldRequest {
    pub method: String,
    pub host: String,
    /// The path and query, as sent.
    pub target: String,
    /// The headers that say how to read the body, as `name: value` lines.
    pub headers: String,
    /// The MCP tool that is called, or the JSON-RPC method of any other message.
    pub tool: Option<String>,
    /// Of an MCP message, only its `params`, without `_meta`.
    pub body: Vec<u8>,
}

impl HeldRequest {
    /// Anyone could test a guess against this, so the database salts it before it is kept or recorded.
    pub fn digest(&self, subject: &Subject, project: &ProjectId, operation: &OperationId) -> [u8; 32] {
        let Self { method, host, target, headers, tool, body } = self;
        let texts = [subject.kind().as_str(), subject.id(), project.as_str(), operation.as_str()];
        let texts = texts.into_iter().chain([method, host, target, headers].map(String::as_str));
        let mut hash = Sha256::new();
        // Each part has its length before it, so that no text can move from one part into the next.
        for part in texts.chain([tool.as_deref().unwrap_or_default()]).map(str::as_bytes).chain([body.as_slice()]) {
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        }
        hash.finalize().into()
    }
}
