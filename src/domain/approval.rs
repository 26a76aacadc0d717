//! A person's approval, which admits one request once.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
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

/// The longest that a request is kept open. Envoy ends one that has been silent for five minutes.
pub const LONGEST_WAIT: Duration = Duration::from_secs(240);

pub type Fingerprint = [u8; 32];

/// Each part has its length before it, so that no text can move from one part into the next.
pub fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Fingerprint {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hash.finalize().into()
}

vocabulary!(HeldKind, "a kind of held request" {
    Call = "call",
    /// An MCP call that is repeated with the answers that its server asked for.
    LaterRound = "later_round",
    /// An MCP client's response to a request of the server's.
    Answer = "answer",
});

/// What would run. The approver sees all of it but the values of secrets, and the approval fits nothing else.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HeldRequest {
    pub kind: HeldKind,
    pub method: String,
    pub host: String,
    /// The path and query, as sent.
    pub target: String,
    /// The bound headers, as `name: value` lines.
    pub headers: String,
    /// The MCP tool that is called, or the JSON-RPC method of any other request.
    pub tool: Option<String>,
    /// Of an MCP request, only its `params`.
    pub body: Vec<u8>,
    /// Of the body, without an MCP call's `_meta` and answers.
    pub core: Fingerprint,
    /// Of each bound header, cookie and key of `_meta`, by the name under which a near miss reports it.
    pub parts: BTreeMap<String, Fingerprint>,
}

/// Anyone could test a guess against these, so the database salts or keys those that others than approvers can read.
pub struct Digests<'a> {
    /// Of all that the approver is shown.
    pub shown: Fingerprint,
    /// Alike for a call's rounds, and for requests that differ only in their parts.
    pub gist: Fingerprint,
    /// Each covers the gist too, so that a request of one's own tells nothing about another's secret.
    pub parts: BTreeMap<&'a str, Fingerprint>,
}

impl HeldRequest {
    pub fn digests(&self, subject: &Subject, project: &ProjectId, operation: &OperationId) -> Digests<'_> {
        let Self { kind: _, method, host, target, headers, tool, body, core, parts } = self;
        let who = [subject.kind().as_str(), subject.id(), project.as_str(), operation.as_str()];
        let line = || who.into_iter().chain([method, host, target].map(String::as_str)).map(str::as_bytes);
        let tool = tool.as_deref().unwrap_or_default().as_bytes();
        let gist = fingerprint(line().chain([tool, core.as_slice()]));
        let parts = parts.iter().map(|(name, part)| (name.as_str(), fingerprint([gist.as_slice(), part.as_slice()])));
        Digests { shown: fingerprint(line().chain([headers.as_bytes(), tool, body])), gist, parts: parts.collect() }
    }
}

/// What a caller is told beside a refusal that concerns an approval.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remark {
    /// The approver's, for a denial.
    Reason(String),
    /// The parts that kept the request from fitting another approval.
    Differs(Vec<String>),
}
