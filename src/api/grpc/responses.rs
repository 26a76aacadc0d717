//! From records and errors to messages and status codes.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::Value;
use tonic::Status;

use super::proto;
use crate::admin::change::{Effect, Outcome};
use crate::admin::keys::{KeyRecord, KeyStatus, KeyWithUse};
use crate::admin::limits::{LimitRecord, Window};
use crate::admin::roles::{BindingRecord, GrantStatus};
use crate::admin::subjects::SubjectRecord;
use crate::admin::{AdminError, ledger};
use crate::domain::access::Role;
use crate::domain::facts::SubjectState;
use crate::domain::grant::GrantState;

impl From<AdminError> for Status {
    fn from(error: AdminError) -> Self {
        if let AdminError::Hinted(error, _) = error {
            return Self::from(*error);
        }
        // What the database said is for the operator, not the caller.
        let logged = |status| {
            tracing::error!(%error, "a call failed");
            status
        };
        match &error {
            AdminError::Invalid(_) => Self::invalid_argument(error.to_string()),
            AdminError::NotFound(message) => Self::not_found(message),
            AdminError::AlreadyExists(message) => Self::already_exists(message),
            AdminError::Refused(message) | AdminError::Forbidden(message) => Self::failed_precondition(message),
            AdminError::Denied(_) => Self::permission_denied(error.to_string()),
            AdminError::Stale(message) => Self::aborted(message),
            AdminError::Unavailable(_) => {
                logged(Self::unavailable("the database is busy or out of reach; nothing was changed, so try again"))
            }
            AdminError::Unconfirmed(_) => logged(Self::unknown(
                "the change may or may not have been made; look at its history, or repeat it with the same idempotency key",
            )),
            AdminError::Incomplete(done, _) => {
                logged(Self::unavailable(format!("{done}; repeat the call to finish it")))
            }
            AdminError::Failed(_) | AdminError::Hinted(..) => {
                logged(Self::internal("nothing was changed; the server's log says why"))
            }
        }
    }
}

impl From<Effect> for i32 {
    fn from(effect: Effect) -> Self {
        Self::from(match effect {
            Effect::Changed => proto::Effect::Changed,
            Effect::Unchanged => proto::Effect::Unchanged,
            Effect::Replayed => proto::Effect::Replayed,
        })
    }
}

impl From<Outcome<SubjectRecord>> for proto::SubjectResult {
    fn from(outcome: Outcome<SubjectRecord>) -> Self {
        Self { effect: outcome.effect.into(), subject: Some(outcome.record.into()), notes: outcome.notes }
    }
}

impl From<Outcome<KeyRecord>> for proto::KeyResult {
    fn from(outcome: Outcome<KeyRecord>) -> Self {
        let token = outcome.token.map(|token| token.expose().to_owned()).unwrap_or_default();
        Self { effect: outcome.effect.into(), key: Some(outcome.record.into()), notes: outcome.notes, token }
    }
}

impl From<Outcome<BindingRecord>> for proto::RoleResult {
    fn from(outcome: Outcome<BindingRecord>) -> Self {
        Self { effect: outcome.effect.into(), binding: Some(outcome.record.into()), notes: outcome.notes }
    }
}

impl From<SubjectRecord> for proto::Subject {
    fn from(found: SubjectRecord) -> Self {
        Self {
            subject: found.subject,
            disabled: found.state == SubjectState::Disabled,
            version: found.version,
            created_at: Some(time(found.created_at)),
        }
    }
}

impl From<KeyRecord> for proto::Key {
    fn from(key: KeyRecord) -> Self {
        let status = match key.status {
            KeyStatus::Active => proto::KeyStatus::Active,
            KeyStatus::NotYetValid => proto::KeyStatus::NotYetValid,
            KeyStatus::SubjectDisabled => proto::KeyStatus::SubjectDisabled,
            KeyStatus::Expired => proto::KeyStatus::Expired,
            KeyStatus::Revoked => proto::KeyStatus::Revoked,
        };
        Self {
            credential_id: key.credential_id,
            subject: key.subject,
            status: status.into(),
            version: key.version,
            not_before: Some(time(key.not_before)),
            expires_at: key.expires_at.map(time),
            pepper_fingerprint: key.pepper_fingerprint,
            project_id: key.project_id.unwrap_or_default(),
        }
    }
}

impl From<KeyWithUse> for proto::GetKeyResponse {
    fn from(found: KeyWithUse) -> Self {
        Self { key: Some(found.key.into()), last_used_at: found.last_used_at.map(time) }
    }
}

pub fn custom_role(role: Role) -> String {
    if role.is_custom() { role.to_string() } else { String::new() }
}

impl From<Role> for i32 {
    fn from(role: Role) -> Self {
        Self::from(match role {
            Role::Custom(_) => proto::Role::Unspecified,
            Role::Viewer => proto::Role::Viewer,
            Role::Operator => proto::Role::Operator,
            Role::Admin => proto::Role::Admin,
            Role::Owner => proto::Role::Owner,
        })
    }
}

impl From<Outcome<LimitRecord>> for proto::LimitResult {
    fn from(outcome: Outcome<LimitRecord>) -> Self {
        Self { effect: outcome.effect.into(), limit: Some(outcome.record.into()), notes: outcome.notes }
    }
}

impl From<LimitRecord> for proto::Limit {
    fn from(limit: LimitRecord) -> Self {
        let window = |Window { rate, used, resets_at, .. }| proto::LimitWindow {
            rate: rate.to_string(),
            requests: rate.requests,
            used,
            resets_at: Some(time(resets_at)),
        };
        Self {
            subject: limit.subject,
            windows: limit.windows.into_iter().map(window).collect(),
            version: limit.version,
            changed_at: Some(time(limit.changed_at)),
        }
    }
}

impl From<BindingRecord> for proto::RoleBinding {
    fn from(binding: BindingRecord) -> Self {
        Self {
            project_id: binding.project_id,
            subject: binding.subject,
            role: binding.role.into(),
            custom_role: custom_role(binding.role),
            revoked: binding.state == GrantState::Revoked,
            version: binding.version,
            changed_at: Some(time(binding.changed_at)),
            expires_at: binding.expires_at.map(time),
            expired: binding.status == GrantStatus::Expired,
            subject_disabled: binding.status == GrantStatus::SubjectDisabled,
        }
    }
}

impl From<ledger::Row> for proto::Change {
    fn from(row: ledger::Row) -> Self {
        let entry = row.entry;
        Self {
            subject: entry.grantee().unwrap_or_default(),
            change_id: row.change_id,
            event_id: row.event_id.to_string(),
            changed_at: Some(time(row.changed_at)),
            actor: row.actor,
            action: entry.action,
            project_id: entry.project_id.unwrap_or_default(),
            credential_id: entry.credential_id.unwrap_or_default(),
            version: entry.version,
            before: entry.before.as_ref().map(fields).unwrap_or_default(),
            after: fields(&entry.after),
            reason: row.reason.unwrap_or_default(),
            on_behalf_of: row.on_behalf_of.unwrap_or_default(),
        }
    }
}

/// A field that is null is left out.
fn fields(object: &Value) -> HashMap<String, String> {
    let fields = object.as_object().into_iter().flatten();
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    fields.filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.clone(), text(value))).collect()
}

pub fn time(moment: Timestamp) -> prost_types::Timestamp {
    prost_types::Timestamp { seconds: moment.as_second(), nanos: moment.subsec_nanosecond() }.normalized()
}

pub fn all<T, M: From<T>>(items: Vec<T>) -> Vec<M> {
    items.into_iter().map(M::from).collect()
}

/// A page's items, and its `next_page_token`.
pub fn page<T, M: From<T>>(page: crate::domain::page::Page<T>) -> (Vec<M>, String) {
    (all(page.items), page.next.unwrap_or_default())
}
