//! Roles of groups that no token can be in, because the gate knows no issuer of that name.

use tokio_postgres::Client;

use super::Finding;
use crate::domain::issuer::Issuer;
use crate::support::plural::counted;
use crate::tools::diagnose::token::list;
use crate::tools::diagnose::{Fix, ask};

const LIVE_GROUPS: &str = "SELECT ARRAY( \
    SELECT DISTINCT grantee_id::text FROM ql3.current_grants WHERE grantee_type = 'group' AND is_live ORDER BY 1)";

/// Says nothing where no group has a role, or where a fault of the schema's is already reported.
pub async fn check(client: &Client, issuers: &[Issuer]) -> Option<Finding> {
    let groups: Vec<String> = ask(async { client.query_typed_one(LIVE_GROUPS, &[]).await?.try_get(0) }).await.ok()?;
    if groups.is_empty() {
        return None;
    }
    let is_known = |id: &str| issuers.iter().any(|issuer| id.split(':').next() == Some(issuer.name.as_str()));
    let strays: Vec<String> = groups.iter().filter(|id| !is_known(id)).map(|id| format!("group:{id}")).collect();
    let Some(first) = strays.first() else {
        return Some(Finding::ok("grants", format!("roles go to {} of known issuers", counted(groups.len(), "group"))));
    };
    let found = format!("the roles of {} admit nobody here, as the gate has no issuer of that name", list(&strays));
    let fix = Fix::new(format!(
        "a group is group:ISSUER:NAME, and this gate's issuers are: {}",
        list(issuers.iter().map(|issuer| &issuer.name))
    ));
    Some(Finding::warning("grants", found, fix.run(&["role", "list", "--subject", first])))
}
