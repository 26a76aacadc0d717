//! Issuing, rotating and revoking. Each appends a version of the credential.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{COLUMNS, IS_LATEST, KeyRecord, KeyStatus, entry, find, get};
use crate::admin::change::{Change, Edit};
use crate::admin::{AdminError, subjects};
use crate::domain::Invalid;
use crate::domain::api_key::ApiKey;
use crate::domain::facts::SubjectState;
use crate::domain::identifier::KeyId;
use crate::domain::pepper::Pepper;
use crate::domain::subject::Subject;

#[derive(Debug, Clone, Copy, Serialize)]
pub enum Expiry {
    Never,
    At(Timestamp),
    /// Counted from the database's clock.
    After(Span),
}

impl Default for Expiry {
    fn default() -> Self {
        Self::After(Span::new().days(90))
    }
}

impl Expiry {
    fn resolve(self, start: Timestamp) -> Result<Option<Timestamp>, Invalid> {
        let end = match self {
            Self::Never => return Ok(None),
            Self::At(end) => end,
            Self::After(span) => start.to_zoned_datetime(TimeZone::UTC).checked_add(span).map_err(too_far)?.timestamp(),
        };
        // PostgreSQL keeps microseconds.
        if end.as_microsecond() <= start.as_microsecond() {
            return Err(Invalid(format!(
                "the expiry, {end:.0}, is not in the future; the database's time is {start:.0}"
            )));
        }
        Ok(Some(end))
    }
}

fn too_far(_: jiff::Error) -> Invalid {
    Invalid::new("the expiry is past the year 9999; ask for a key that never expires")
}

pub struct IssueKey {
    pub subject: Subject,
    /// Random when absent.
    pub id: Option<KeyId>,
    pub expiry: Expiry,
    pub pepper: Pepper,
}

impl Change for IssueKey {
    type Record = KeyRecord;

    fn request(&self) -> Value {
        json!(["key.issue", self.subject.to_string(), self.id, self.expiry])
    }

    async fn make(self, edit: &mut Edit) -> Result<KeyRecord, AdminError> {
        let Self { subject, id, expiry, pepper } = self;
        check_holder(&subject)?;
        let expires_at = expiry.resolve(edit.now)?;
        let id = match id {
            Some(id) => id,
            None => format!("k{:012x}", getrandom::u64()? >> 16).parse()?,
        };
        if find(&edit.session, &id).await?.is_some() {
            return Err(AdminError::AlreadyExists(format!(
                "key {id} exists, and an id is never used twice; choose another id, or rotate that key"
            )));
        }
        edit.check_version(None)?;
        if subjects::get_or_add(edit, &subject).await?.state == SubjectState::Disabled {
            return Err(AdminError::Refused(format!(
                "{subject} is disabled, so its key would not work; `tollbook subject enable` lets it back in"
            )));
        }
        let version = NewSecret { id, subject, version: 1, not_before: edit.now, expires_at };
        let key = version.append(edit, &pepper).await?;
        edit.entries.push(entry("key.issue", None, &key));
        Ok(key)
    }
}

pub fn check_holder(subject: &Subject) -> Result<(), Invalid> {
    if subject.kind().can_hold_credentials() {
        return Ok(());
    }
    Err(Invalid(format!("a {} subject cannot hold an API key; use user, api_app, mcp_client or agent", subject.kind())))
}

/// A new secret with the same lifetime, under the current pepper. The old one ends at once.
pub struct RotateKey {
    pub id: KeyId,
    pub pepper: Pepper,
}

impl Change for RotateKey {
    type Record = KeyRecord;

    fn request(&self) -> Value {
        json!(["key.rotate", self.id])
    }

    async fn make(self, edit: &mut Edit) -> Result<KeyRecord, AdminError> {
        let Self { id, pepper } = self;
        let before = get(&edit.session, &id).await?;
        edit.check_version(Some(before.version))?;
        if before.status == KeyStatus::Revoked {
            return Err(AdminError::Refused(format!("key {id} is revoked, and that is final; issue a new key")));
        }
        let not_before = edit.now.max(before.not_before);
        let lifetime = before.expires_at.map(|end| end.duration_since(before.not_before));
        // To the second, because PostgreSQL would round anything finer past the end of the calendar.
        let last_moment = Timestamp::from_second(Timestamp::MAX.as_second()).map_err(too_far)?;
        let expires_at = lifetime.map(|lifetime| not_before.checked_add(lifetime).unwrap_or(last_moment));
        let version = i64::from(before.version) + 1;
        let subject = before.subject.parse()?;
        let after = NewSecret { id, subject, version, not_before, expires_at }.append(edit, &pepper).await?;
        if after.status == KeyStatus::SubjectDisabled {
            edit.notes.push(format!("{} is disabled, so the key will not work until it is enabled", after.subject));
        }
        edit.entries.push(entry("key.rotate", Some(&before), &after));
        Ok(after)
    }
}

struct NewSecret {
    id: KeyId,
    subject: Subject,
    version: i64,
    not_before: Timestamp,
    expires_at: Option<Timestamp>,
}

impl NewSecret {
    async fn append(self, edit: &mut Edit, pepper: &Pepper) -> Result<KeyRecord, AdminError> {
        let key = ApiKey::generate(self.id)?;
        edit.token = Some(key.token());
        let sql = format!(
            "INSERT INTO ql3.api_credentials AS k (credential_id, version, state, subject_type, subject_id, \
                 secret_digest, pepper_fingerprint, not_before, expires_at) \
             VALUES ($1, $2::bigint, 'active', $3, $4, $5, $6, $7, $8) RETURNING {COLUMNS}"
        );
        let digest = zeroize::Zeroizing::new(key.digest(pepper).to_hex());
        edit.session
            .record(
                &sql,
                &[
                    &key.id().as_str(),
                    &self.version,
                    &self.subject.kind().as_str(),
                    &self.subject.id(),
                    &digest.as_str(),
                    &pepper.fingerprint(),
                    &self.not_before,
                    &self.expires_at,
                ],
            )
            .await
    }
}

pub struct RevokeKey(pub KeyId);

impl Change for RevokeKey {
    type Record = KeyRecord;

    fn request(&self) -> Value {
        json!(["key.revoke", self.0])
    }

    async fn make(self, edit: &mut Edit) -> Result<KeyRecord, AdminError> {
        let before = get(&edit.session, &self.0).await?;
        edit.check_version(Some(before.version))?;
        if before.status == KeyStatus::Revoked {
            return Ok(before);
        }
        revoke(edit, &[before]).await?;
        get(&edit.session, &self.0).await
    }
}

/// Expired keys too, which a rotation would otherwise bring back. The expected version is the subject's.
pub struct RevokeAllKeys(pub Subject);

#[derive(Debug, Serialize, Deserialize)]
pub struct RevokedKeys {
    pub subject: String,
    pub revoked: Vec<String>,
}

impl Change for RevokeAllKeys {
    type Record = RevokedKeys;

    fn request(&self) -> Value {
        json!(["key.revoke_all", self.0.to_string()])
    }

    async fn make(self, edit: &mut Edit) -> Result<RevokedKeys, AdminError> {
        let holder = subjects::get(&edit.session, &self.0).await?;
        edit.check_version(Some(holder.version))?;
        let sql = format!(
            "SELECT {COLUMNS} FROM ql3.api_credentials k \
             WHERE subject_type = $1 AND subject_id = $2 AND state = 'active' AND {IS_LATEST} ORDER BY credential_id"
        );
        let keys = edit.session.records(&sql, &[&self.0.kind().as_str(), &self.0.id()]).await?;
        revoke(edit, &keys).await?;
        Ok(RevokedKeys { subject: holder.subject, revoked: keys.into_iter().map(|key| key.credential_id).collect() })
    }
}

/// `keys` are in the order of their ids.
async fn revoke(edit: &mut Edit, keys: &[KeyRecord]) -> Result<(), AdminError> {
    let sql = format!(
        "INSERT INTO ql3.api_credentials AS k (credential_id, version, state, subject_type, subject_id, \
             secret_digest, pepper_fingerprint, not_before, expires_at) \
         SELECT credential_id, version + 1, 'revoked', subject_type, subject_id, \
             secret_digest, pepper_fingerprint, not_before, expires_at \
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
