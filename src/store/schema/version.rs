//! Whether this release can work with a database's schema. Every command asks before it does anything else.

use tokio_postgres::{Client, Error};

use crate::config::database::URL;

/// The version of each capability that this release was written for.
const NEEDED_CAPABILITIES: [(&str, i32); 3] = [("api_credential", 3), ("project_policy", 3), ("security_audit", 3)];

/// Why this release cannot use the schema, and the fix. `None` if it can.
pub async fn mismatch(client: &Client) -> Result<Option<String>, Error> {
    let found = client.query_typed_one(include_str!("sql/find_schema.sql"), &[]).await?;
    if !found.try_get::<_, bool>("has_history")? {
        return Ok(Some(format!(
            "this database has not been migrated; check {URL}, or run `tollbook migrate` as its owner"
        )));
    }
    // In schema 1, not every role may read the capabilities.
    if !found.try_get::<_, bool>("declares_rights")? {
        return Ok(Some(
            "the schema is older than this release; run `tollbook migrate` as the database's owner".to_owned(),
        ));
    }
    let rows = client.query_typed("SELECT name, compatible_since, version FROM ql3.schema_capabilities", &[]).await?;
    let offered = rows
        .iter()
        .map(|row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?)))
        .collect::<Result<Vec<(&str, i32, i32)>, Error>>()?;
    Ok(NEEDED_CAPABILITIES.iter().find_map(|&(name, needed)| match offered.iter().find(|offer| offer.0 == name) {
        Some(&(_, since, version)) if (since..=version).contains(&needed) => None,
        Some(&(_, since, _)) if since > needed => {
            Some(format!("the schema's {name} is too new for this release; upgrade Tollbook"))
        }
        _ => Some(format!("the schema's {name} version {needed} is missing; run `tollbook migrate`")),
    }))
}
