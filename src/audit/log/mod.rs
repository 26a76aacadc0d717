//! The signed log, which lets a stranger check the audit.
//!
//! The [seals](super::seal) cut the rows into spans. With a key, sealing also adds each span's lines to one RFC 6962
//! tree, and signs its root. The database holds that tree and the latest checkpoint, and is believed about neither:
//! the [`signer`] extends only the checkpoint that it [keeps](store) elsewhere.

pub mod checkpoint;
mod event_ids;
pub mod key;
pub mod merkle;
pub mod proof;
pub mod prove;
pub mod replace;
pub mod signer;
pub(super) mod spans;
pub mod store;
pub(super) mod tree;

use jiff::Timestamp;

use self::checkpoint::Checkpoint;
use self::key::VerifierKey;
use super::connection::{Audit, Plan};
use crate::store::admin_error::AdminError;

/// The log in use, as the database tells of it.
pub struct Log {
    pub origin: String,
    /// Oldest first. A verifier should get its key elsewhere.
    pub keys: Vec<VerifierKey>,
    /// The checkpoint's, or before the first one, that of the tree which the log took over.
    pub size: u64,
    pub signed: Option<Signed>,
}

pub struct Signed {
    pub checkpoint: Checkpoint,
    /// Every row before this is under the checkpoint, and no other.
    pub covers_until: Timestamp,
    pub signed_at: Timestamp,
}

/// `None` if the audit has never been sealed with a key.
pub async fn current(audit: &Audit) -> Result<Option<Log>, AdminError> {
    let sql = "SELECT * FROM ql3.audit_logs ORDER BY number DESC LIMIT 1";
    let Some(row) = audit.rows(Plan::Any, sql, &[]).await?.pop() else { return Ok(None) };
    let signed = match row.try_get::<_, Option<&str>>("checkpoint")? {
        None => None,
        Some(note) => Some(Signed {
            checkpoint: note
                .parse()
                .map_err(|why| AdminError::Refused(format!("the checkpoint in ql3.audit_logs was changed: {why}")))?,
            covers_until: row.try_get("covers_until")?,
            signed_at: row.try_get("signed_at")?,
        }),
    };
    let keys: Vec<&str> = row.try_get("keys")?;
    Ok(Some(Log {
        origin: row.try_get("origin")?,
        keys: keys.iter().filter_map(|key| key.parse().ok()).collect(),
        size: row.try_get::<_, i64>("tree_size")?.unsigned_abs(),
        signed,
    }))
}

/// The latest checkpoint.
pub async fn latest(audit: &Audit) -> Result<Option<Signed>, AdminError> {
    Ok(current(audit).await?.and_then(|log| log.signed))
}

/// The answer to whoever asks for a checkpoint or a proof before there is one.
pub fn unsigned() -> AdminError {
    AdminError::Refused(format!(
        "the audit has no signed checkpoint; make a key with `tollbook audit keygen`, and run `tollbook audit seal` with {}",
        key::VARIABLE
    ))
}
