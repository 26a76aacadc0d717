//! What became of the requests that were followed. A result is a row of its own, written when its request ends.

use std::collections::HashMap;

use serde::Deserialize;
use tokio_postgres::types::{Json, Type};
use uuid::Uuid;

use crate::audit::connection::{Audit, Parameters, Plan};
use crate::audit::event::Event;
use crate::domain::reason::{Outcome, Reason};
use crate::domain::result::{Closed, RequestResult};
use crate::store::admin_error::AdminError;

/// What a row's details say of following.
#[derive(Default, Deserialize)]
pub(super) struct Noted {
    #[serde(default)]
    pub followed: bool,
    pub closed: Option<Closed>,
    pub result: Option<RequestResult>,
}

impl Noted {
    pub fn of(event: &Event) -> Self {
        let noted = event.details.as_ref().and_then(|details| serde_json::from_str(details.get()).ok());
        let noted: Self = noted.unwrap_or_default();
        // A request is marked before the commit knows whether a limit lets it pass, or an approval.
        let is_marked = noted.followed || event.reasons == [Reason::ApprovalGranted.as_str()];
        Self { followed: is_marked && event.outcome == Outcome::Allowed.as_str(), ..noted }
    }
}

/// By the id of each of `events` that was followed.
pub(super) async fn of(audit: &Audit, events: &[Event]) -> Result<HashMap<Uuid, RequestResult>, AdminError> {
    let followed: Vec<_> = events.iter().filter(|event| Noted::of(event).followed).collect();
    let mut results: HashMap<_, _> =
        followed.iter().map(|event| (event.event_id, RequestResult::unknown(event.event_id))).collect();
    let Some(since) = followed.iter().map(|event| event.occurred_at).min() else { return Ok(results) };
    let ids: Vec<_> = results.keys().map(|id| RequestResult::row_id(*id)).collect();
    let sql = "SELECT details -> 'result' FROM ql3.security_audit_events \
               WHERE event_id = ANY ($1) AND occurred_at >= $2 AND outcome = 'result' LIMIT cardinality($1)";
    let parameters: Parameters = &[(&ids, Type::UUID_ARRAY), (&since, Type::TIMESTAMPTZ)];
    for row in audit.rows(Plan::Search, sql, parameters).await? {
        if let Ok(Json::<RequestResult>(result)) = row.try_get(0) {
            results.insert(result.event_id, result);
        }
    }
    Ok(results)
}
