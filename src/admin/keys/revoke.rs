//! Revoking one key, or all of a subject's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{COLUMNS, IS_LATEST, KeyRecord, KeyStatus, entry, get, get_within, request_within};
use crate::admin::api_request::ApiRequest;
use crate::admin::change::{self, Change, Edit, Effect, Order, Outcome};
use crate::admin::{AdminError, subjects};
use crate::domain::identifier::{KeyId, ProjectId};
use crate::domain::subject::Subject;
use crate::registry::portal::Write;

/// Bounds the memory of [`RevokeAllKeys`], and how long another change waits behind it.
const KEYS_PER_TRANSACTION: usize = 2_000;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RevokeKey {
    pub id: KeyId,
    /// Where set, a key that was not issued for this project is not found.
    pub project: Option<ProjectId>,
}

impl Change for RevokeKey {
    type Record = KeyRecord;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(Write::RevokeKey, self))
    }

    fn request(&self) -> Value {
        request_within("key.revoke", &self.id, self.project.as_ref())
    }

    async fn make(self, edit: &mut Edit) -> Result<KeyRecord, AdminError> {
        let before = get_within(&edit.session, &self.id, self.project.as_ref()).await?;
        edit.check_version(Some(before.version))?;
        if before.status == KeyStatus::Revoked {
            return Ok(before);
        }
        revoke(edit, &[before]).await?;
        get(&edit.session, &self.id).await
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RevokedKeys {
    pub subject: String,
    pub revoked: Vec<String>,
}

/// Also revokes expired keys, which a rotation would otherwise bring back. The expected version is the subject's.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RevokeAllKeys {
    subject: Subject,
    /// The last key of the part before.
    #[serde(skip)]
    after: Option<String>,
}

impl RevokeAllKeys {
    pub fn of(subject: Subject) -> Self {
        Self { subject, after: None }
    }
}

impl Change for RevokeAllKeys {
    type Record = RevokedKeys;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(Write::RevokeAllKeys, self))
    }

    fn request(&self) -> Value {
        json!(["key.revoke_all", self.subject])
    }

    async fn make(self, edit: &mut Edit) -> Result<RevokedKeys, AdminError> {
        let Self { subject, after } = self;
        let holder = subjects::get(&edit.session, &subject).await?;
        edit.check_version(Some(holder.version))?;
        let sql = format!(
            "SELECT {COLUMNS} FROM ql3.api_credentials k \
             WHERE subject_type = $1 AND subject_id = $2 AND state = 'active' AND {IS_LATEST} AND credential_id > $3 \
             ORDER BY credential_id LIMIT {KEYS_PER_TRANSACTION}"
        );
        let after = after.unwrap_or_default();
        let keys = edit.session.records(&sql, &[&subject.kind().as_str(), &subject.id(), &after]).await?;
        revoke(edit, &keys).await?;
        Ok(RevokedKeys { subject: holder.subject, revoked: keys.into_iter().map(|key| key.credential_id).collect() })
    }

    /// Each part has an idempotency key of its own, so a repeat replays the parts that were made and makes the rest.
    async fn carry_out(self, order: Order<'_>) -> Result<Outcome<RevokedKeys>, AdminError> {
        let subject = self.subject.clone();
        let mut whole = change::commit(order.clone(), self).await?;
        let mut last_size = whole.record.revoked.len();
        while last_size == KEYS_PER_TRANSACTION {
            let (done, mut order) = (whole.record.revoked.len(), order.clone());
            order.conditions.expected_version = None;
            order.conditions.idempotency_key = order.conditions.idempotency_key.map(|key| key.for_part(done));
            let next = Self { subject: subject.clone(), after: whole.record.revoked.last().cloned() };
            let part = change::commit(order, next).await.map_err(|error| {
                AdminError::Incomplete(
                    format!("{done} keys of {subject} are revoked, and more may be left"),
                    error.into(),
                )
            })?;
            if part.effect == Effect::Changed {
                whole.effect = Effect::Changed;
            }
            last_size = part.record.revoked.len();
            whole.record.revoked.extend(part.record.revoked);
        }
        Ok(whole)
    }
}

/// `keys` are in the order of their ids.
async fn revoke(edit: &mut Edit, keys: &[KeyRecord]) -> Result<(), AdminError> {
    let sql = format!(
        "INSERT INTO ql3.api_credentials AS k (credential_id, version, state, subject_type, subject_id, \
             secret_digest, pepper_fingerprint, not_before, expires_at, project_id) \
         SELECT credential_id, version + 1, 'revoked', subject_type, subject_id, \
             secret_digest, pepper_fingerprint, not_before, expires_at, project_id \
         FROM ql3.api_credentials k WHERE credential_id = ANY($1) AND {IS_LATEST} ORDER BY credential_id \
         RETURNING {COLUMNS}"
    );
    let ids: Vec<&str> = keys.iter().map(|key| key.credential_id.as_str()).collect();
    let revoked: Vec<KeyRecord> = edit.session.records(&sql, &[&ids]).await?;
    if revoked.len() != keys.len() {
        return Err(AdminError::Failed("the database dropped a revocation; look for a trigger or rule in ql3".into()));
    }
    edit.entries.extend(keys.iter().zip(&revoked).map(|(before, after)| entry("key.revoke", Some(before), after)));
    Ok(())
}
