//! What the gates share in order to follow requests: the key of their tickets, and how many were asked for and came.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_postgres::types::Type;
use zeroize::Zeroizing;

use super::pg::database::{Database, Unavailable};
use super::pg::statement::bounded;
use crate::domain::identifier::{OperationId, ProjectId};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place {
    /// Since 1970.
    pub minute: i64,
    pub project: Option<ProjectId>,
    pub operation: OperationId,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub asked: u64,
    pub arrived: u64,
}

/// Returns the operations whose requests went unwatched in the last hour, on any gate, and how many did.
pub async fn tally(database: &Database, report: &HashMap<Place, Counts>) -> Result<Vec<(String, i64)>, Unavailable> {
    let row = |(Place { minute, project, operation }, Counts { asked, arrived }): (&Place, &Counts)| {
        json!({
            "minute": Timestamp::from_second(minute * 60).ok(),
            "project_id": project.as_ref().map_or("", ProjectId::as_str),
            "operation_id": operation.as_str(),
            "asked": asked,
            "arrived": arrived,
        })
    };
    let (lease, report) = (database.lease().await?, report.iter().map(row).collect::<Value>());
    let result = bounded(async {
        let rows =
            lease.connection.query_typed("SELECT * FROM ql3.tally_following($1)", &[(&report, Type::JSONB)]).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    })
    .await;
    database.settle(lease, result)
}

pub async fn ticket_key(database: &Database) -> Result<Zeroizing<Vec<u8>>, Unavailable> {
    let lease = database.lease().await?;
    let read = async { lease.connection.query_typed_one("SELECT ql3.ticket_key()", &[]).await?.try_get(0) };
    let result = bounded(read).await;
    database.settle(lease, result).map(Zeroizing::new)
}
