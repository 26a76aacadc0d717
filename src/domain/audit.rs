//! One row of the audit. It has no room for a query, a header or a body.

use std::sync::Arc;

use uuid::Uuid;

use super::details::Details;
use super::identifier::{self, OperationId, ProjectId};
use super::reason::Reason;
use super::subject::Subject;

const MAX_REQUEST_ID_BYTES: usize = 128;

/// Not `Clone`: writing an event consumes it, so it cannot be in two INSERTs.
#[derive(Debug)]
pub struct AuditEvent {
    /// Version 7, so that an id alone says roughly where in time to look for its row.
    pub id: Uuid,
    /// The event id is recorded instead if the request had no usable id.
    pub request_id: Option<RequestId>,
    pub operation: OperationId,
    pub project: Option<ProjectId>,
    /// Absent exactly when the outcome is one of the two `authentication_*`.
    pub actor: Option<Actor>,
    pub reason: Reason,
    pub versions: Versions,
    pub enforced: bool,
    pub details: Details,
}

/// A subject, and which credential showed it.
#[derive(Debug, Clone)]
pub struct Actor {
    pub subject: Subject,
    pub authentication_id: Arc<str>,
}

impl Actor {
    pub fn key_id(&self) -> Option<&str> {
        Some(self.authentication_id.strip_prefix("api_credential:")?.rsplit_once(':')?.0)
    }
}

/// The versions of the project and the binding on which a decision rested.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Versions {
    pub project: Option<i32>,
    pub binding: Option<i32>,
}

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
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
