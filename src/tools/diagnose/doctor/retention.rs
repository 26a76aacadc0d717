//! Whether the archivist's login could drop rows that nobody meant to retire. It works before an upgrade too.

use tokio_postgres::Client;

use super::Finding;
use crate::store::schema::retention_floor::RetentionFloor;
use crate::tools::diagnose::{Fix, ask};

/// The gate's login cannot read the retirements, but can tell that there has never been one.
const NEVER_RETIRED: &str = "SELECT pg_relation_size('ql3.audit_retirements') = 0";

/// Where the floor cannot be read, the check of the schema or of the rights says why.
pub async fn check(client: &Client) -> Option<Finding> {
    if let Some(floor) = ask(RetentionFloor::read(client)).await.ok()? {
        return Some(Finding::ok("retention", floor.to_string()));
    }
    let days = RetentionFloor::SHORTEST.days;
    let mut found = format!("the archivist's login can drop audit rows over {days} days old, with no archive");
    if ask(async { client.query_typed_one(NEVER_RETIRED, &[]).await?.try_get(0) }).await.ok()? {
        found.push_str(". The migration makes that never, and `audit maintain --retain` is then refused");
    }
    let fix = Fix::new("as the database's owner, set a minimum retention: the age that you give to --retain, or never");
    Some(Finding::warning("retention", found, fix.run(&["migrate", "--minimum-retention", "never"])))
}
