//! One row of the audit. It has no room for a path, a query, a header or free text.

use std::sync::Arc;

use uuid::Uuid;

use super::facts::Premise;
use super::identifier::{self, OperationId, ProjectId};
use super::reason::Reason;
use super::subject::Subject;
use super::vocabulary;

const MAX_REQUEST_ID_BYTES: usize = 128;

vocabulary!(Outcome, "an outcome" {
    Allowed = "allowed",
    Denied = "denied",
    ApprovalRequired = "approval_required",
    AuthenticationRejected = "authentication_rejected",
    AuthenticationUnavailable = "authentication_unavailable",
    AuthorizationUnavailable = "authorization_unavailable",
});

/// Not `Clone`: writing an event consumes it, so it cannot be in two INSERTs.
#[derive(Debug)]
pub struct AuditEvent {
    /// Version 7, so that the index on it grows at one end.
    pub id: Uuid,
    /// The event id stands in where there is none.
    pub request_id: Option<RequestId>,
    pub operation: OperationId,
    pub project: Option<ProjectId>,
    /// Absent exactly when the outcome is one of the two `authentication_*`.
    pub actor: Option<Actor>,
    pub reason: Reason,
    pub fence: Fence,
    pub enforced: bool,
    /// No column, but the condition on which the row is written.
    pub premise: Option<Premise>,
}

/// A subject, and which credential showed it.
#[derive(Debug, Clone)]
pub struct Actor {
    pub subject: Subject,
    pub authentication_id: Arc<str>,
}

/// The versions of the project and the binding on which a decision rested.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Fence {
    pub project_version: Option<i32>,
    pub binding_version: Option<i32>,
}

#[derive(Debug, Clone)]
pub struct RequestId(String);

impl RequestId {
    /// Clients can choose `x-request-id`, so anything unusual is dropped.
    pub fn accept(text: &str) -> Option<Self> {
        identifier::is_token(text, MAX_REQUEST_ID_BYTES).then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
