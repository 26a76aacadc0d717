//! The row of a request that needs an approval.
//!
//! Each has a transaction of its own, apart from the batches, so that no other request waits for its lock.

use std::time::Duration;

use tokio_postgres::Error;
use tokio_postgres::types::Type;

use super::{Conditions, Recorded, read_status};
use crate::domain::approval::HeldRequest;
use crate::domain::audit::AuditEvent;
use crate::domain::reason::Reason;
use crate::store::pg::database::{Lease, Unavailable};

pub struct HeldWrite {
    pub event: AuditEvent,
    pub conditions: Conditions,
    pub request: HeldRequest,
    /// Of an approval that this request opens.
    pub lifetime: Duration,
}

pub(super) async fn insert(lease: &Lease, write: &HeldWrite) -> Result<Result<Recorded, Unavailable>, Error> {
    let HeldWrite { event, conditions, request, lifetime } = write;
    let (Some(actor), Some(project)) = (&event.actor, &event.project) else { return Ok(Err(Unavailable)) };
    let digest = request.digest(&actor.subject, project, &event.operation);
    let row = lease
        .connection
        .query_typed_one(
            "SELECT * FROM ql3.record_held_event($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, \
             $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22)",
            &[
                (&lease.connection.has_durable_storage(), Type::BOOL),
                (&event.id, Type::UUID),
                (&event.request_id.as_ref().map(|id| id.as_str()), Type::TEXT),
                (&event.operation.as_str(), Type::TEXT),
                (&project.as_str(), Type::TEXT),
                (&actor.subject.kind().as_str(), Type::TEXT),
                (&actor.subject.id(), Type::TEXT),
                (&&*actor.authentication_id, Type::TEXT),
                (&event.reason.as_str(), Type::TEXT),
                (&event.versions.project, Type::INT4),
                (&event.versions.binding, Type::INT4),
                (&event.details.to_json(), Type::TEXT),
                (&conditions.until, Type::TIMESTAMPTZ),
                (&conditions.is_limited, Type::BOOL),
                (&digest.as_slice(), Type::BYTEA),
                (&request.method, Type::TEXT),
                (&request.host, Type::TEXT),
                (&request.target, Type::TEXT),
                (&request.headers, Type::TEXT),
                (&request.tool, Type::TEXT),
                (&request.body, Type::BYTEA),
                (&lifetime.as_secs_f64(), Type::FLOAT8),
            ],
        )
        .await?;

    let (status, retry_after) = (row.try_get("status")?, row.try_get("retry_after")?);
    let reason = match (row.try_get("state")?, status) {
        (Some("granted"), _) => Reason::ApprovalGranted,
        (Some("denied"), _) => Reason::ApprovalDenied,
        (Some("pending"), Some("recorded")) => {
            let (approval_id, is_new) = (row.try_get("id")?, row.try_get("is_new")?);
            return Ok(Ok(Recorded::Held { event_id: event.id, approval_id, is_new }));
        }
        _ => event.reason,
    };
    Ok(read_status(event.id, reason, status, retry_after))
}
