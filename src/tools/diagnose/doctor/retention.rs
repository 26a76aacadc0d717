//! Whether the archivist's login could drop rows that nobody meant to retire.

use tokio_postgres::Client;

use super::Finding;
use crate::store::schema::retention_floor::RetentionFloor;
use crate::tools::diagnose::{Fix, ask};

/// Where the floor cannot be read, the check of the schema or of the rights says why.
pub async fn check(client: &Client) -> Option<Finding> {
    Some(match ask(RetentionFloor::read(client)).await.ok()? {
        Some(floor) => Finding::ok("retention", floor.to_string()),
        None => {
            let days = RetentionFloor::SHORTEST.days;
            let found = format!("the archivist's login can drop audit rows over {days} days old, with no archive");
            let fix = Fix::new("as the database's owner, set a minimum retention, such as 400d or never");
            Finding::warning("retention", found, fix.run(&["migrate", "--minimum-retention", "never"]))
        }
    })
}
