//! The approvals that the webhook is yet to be told of. They wait in the database, so a restart loses none.

use jiff::Timestamp;
use tokio_postgres::Error;
use tokio_postgres::types::Type;
use uuid::Uuid;

use super::pg::database::{Database, Lease, Unavailable};

pub struct Notice {
    pub approval_id: Uuid,
    pub subject: String,
    pub project: String,
    pub operation: String,
    pub expires_at: Timestamp,
}

/// Takes up to `wanted` that are due. One that is not reported as `delivered` comes due again, later each time.
/// This also drops the approvals that are too old to keep.
pub async fn take(database: &Database, delivered: &[Uuid], wanted: i32) -> Result<Vec<Notice>, Unavailable> {
    let lease = database.lease().await?;
    let result = super::pg::statement::bounded(query(&lease, delivered, wanted)).await;
    database.settle(lease, result)
}

async fn query(lease: &Lease, delivered: &[Uuid], wanted: i32) -> Result<Vec<Notice>, Error> {
    let sql = "SELECT * FROM ql3.tend_approvals($1, $2)";
    let rows = lease.connection.query_typed(sql, &[(&delivered, Type::UUID_ARRAY), (&wanted, Type::INT4)]).await?;
    let notices = rows.iter().map(|row| {
        Ok(Notice {
            approval_id: row.try_get("id")?,
            subject: row.try_get("subject")?,
            project: row.try_get("project")?,
            operation: row.try_get("operation")?,
            expires_at: row.try_get("expires_at")?,
        })
    });
    notices.collect()
}
