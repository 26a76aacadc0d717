//! Making partitions ahead, and shrinking one. The steps themselves are functions in the migrations.

use jiff::Timestamp;

use crate::audit::connection::Audit;
use crate::audit::horizon;
use crate::store::admin_error::AdminError;

/// Takes one step, and says which. `None`: there are partitions for the next four weeks.
pub async fn advance(audit: &Audit) -> Result<Option<String>, AdminError> {
    audit.call("SELECT ql3.advance_audit_partitions()", &[]).await
}

/// Adds the latest rows to the search indexes, where autovacuum has not.
pub async fn index(audit: &Audit) -> Result<(), AdminError> {
    audit.call::<String>("SELECT ql3.index_audit()::text", &[]).await.map(drop)
}

/// Rewrites a partition that retention has deleted much of, and returns the bytes that this freed.
pub async fn compact(audit: &Audit) -> Result<Option<i64>, AdminError> {
    // Only a partition that no new row can be meant for is rewritten.
    horizon::fix(audit).await?;
    audit.call("SELECT ql3.compact_audit()", &[]).await
}

pub async fn ready_until(audit: &Audit) -> Result<Timestamp, AdminError> {
    audit.value("SELECT max(ends) FROM ql3.audit_partitions()", &[]).await
}
