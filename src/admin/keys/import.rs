//! Storing digests that were made elsewhere, all or nothing.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::{COLUMNS, KeyRecord, KeyStatus, entry};
use crate::admin::change::{Change, Edit};
use crate::admin::{AdminError, subjects};
use crate::domain::facts::GrantState;
use crate::domain::identifier::KeyId;
use crate::domain::pepper::Digest;
use crate::domain::subject::Subject;

const KEYS_PER_STATEMENT: usize = 500;

/// Given to a key that comes already expired and with no start, for the sake of a later rotation.
const ASSUMED_LIFETIME: SignedDuration = SignedDuration::from_hours(90 * 24);

pub struct ImportedKey {
    /// Where it is in the file, for errors.
    pub line: u64,
    pub id: KeyId,
    pub version: i32,
    pub state: GrantState,
    pub subject: Subject,
    pub digest: Digest,
    pub not_before: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
}

pub struct ImportKeys<P> {
    /// No id twice.
    pub keys: Vec<ImportedKey>,
    pub pepper_fingerprint: String,
    /// Told how many more keys are done.
    pub progress: P,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ImportSummary {
    pub imported: usize,
    /// Of the imported, those that are revoked or expired.
    pub ended: usize,
    pub imported_before: usize,
    pub subjects_added: usize,
    pub pepper_fingerprint: String,
}

impl<P: Fn(usize) + Send + Sync> Change for ImportKeys<P> {
    type Record = ImportSummary;

    fn request(&self) -> Value {
        let mut contents = Sha256::new();
        self.keys.iter().for_each(|key| contents.update(self.row(key, key.not_before).to_string()));
        json!(["key.import", hex::encode(contents.finalize())])
    }

    async fn make(self, edit: &mut Edit) -> Result<ImportSummary, AdminError> {
        let mut summary = ImportSummary { pepper_fingerprint: self.pepper_fingerprint.clone(), ..Default::default() };
        for keys in self.keys.chunks(KEYS_PER_STATEMENT) {
            let new = self.new_among(edit, keys).await?;
            summary.imported_before += keys.len() - new.len();
            let holders: Vec<&Subject> = new.iter().map(|key| &key.subject).collect();
            summary.subjects_added += subjects::add_missing(edit, &holders).await?;

            let rows: Value = new.iter().map(|key| self.row(key, Some(start(key, edit.now)))).collect();
            let sql = format!("{} RETURNING {COLUMNS}", include_str!("../sql/import_keys.sql"));
            let stored: Vec<KeyRecord> = edit.session.records(&sql, &[&rows]).await?;
            summary.imported += stored.len();
            summary.ended += stored.iter().filter(|key| key.status >= KeyStatus::Expired).count();
            edit.entries.extend(stored.iter().map(|key| entry("key.import", None, key)));
            edit.write_entries().await?;
            (self.progress)(keys.len());
        }
        Ok(summary)
    }
}

impl<P> ImportKeys<P> {
    /// A key that was imported before is left alone, so running a file again never undoes a
    /// rotation or a revocation.
    async fn new_among<'a>(&self, edit: &Edit, keys: &'a [ImportedKey]) -> Result<Vec<&'a ImportedKey>, AdminError> {
        #[derive(Deserialize)]
        struct Taken {
            credential_id: String,
            is_the_same: bool,
        }
        let rows: Value = keys.iter().map(|key| self.row(key, key.not_before)).collect();
        let taken: Vec<Taken> = edit.session.records(include_str!("../sql/find_imported.sql"), &[&rows]).await?;
        let mut new = Vec::new();
        for key in keys {
            match taken.iter().find(|taken| taken.credential_id == key.id.as_str()) {
                None => new.push(key),
                Some(Taken { is_the_same: true, .. }) => {}
                Some(_) => {
                    return Err(AdminError::AlreadyExists(format!(
                        "line {}: key {} exists here with another digest, subject, state, expiry or pepper; \
                         nothing was imported, so remove that row and rotate or revoke the key as need be",
                        key.line, key.id
                    )));
                }
            }
        }
        Ok(new)
    }

    fn row(&self, key: &ImportedKey, not_before: Option<Timestamp>) -> Value {
        json!({
            "credential_id": key.id,
            "version": key.version,
            "state": key.state,
            "subject_type": key.subject.kind(),
            "subject_id": key.subject.id(),
            "secret_digest": key.digest.to_hex(),
            "pepper_fingerprint": self.pepper_fingerprint,
            "not_before": not_before,
            "expires_at": key.expires_at,
        })
    }
}

fn start(key: &ImportedKey, now: Timestamp) -> Timestamp {
    let expired_at = key.expires_at.filter(|end| *end <= now);
    key.not_before.or_else(|| expired_at?.checked_sub(ASSUMED_LIFETIME).ok()).unwrap_or(now)
}
