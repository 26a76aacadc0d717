//! Custom roles that the registry gives permissions to, but that nobody can be granted.

use std::collections::BTreeSet;

use tokio_postgres::Client;

use super::Finding;
use crate::registry::Registry;
use crate::support::plural::counted;
use crate::tools::diagnose::token::list;
use crate::tools::diagnose::{Fix, ask};

const MAX_COMMANDS: usize = 10;

/// Says nothing where no permission has an `also`, or where a fault of the schema's is already reported.
pub async fn check(client: &Client, registry: &Registry) -> Option<Finding> {
    let permissions = registry.permissions();
    let named: BTreeSet<_> = permissions.iter().flat_map(|it| &it.also).map(|role| role.as_str()).collect();
    if named.is_empty() {
        return None;
    }
    let sql = "SELECT ARRAY(SELECT role::text FROM ql3.custom_roles)";
    let known: Vec<String> = ask(async { client.query_typed_one(sql, &[]).await?.try_get(0) }).await.ok()?;
    let missing: Vec<_> = named.iter().copied().filter(|role| !known.iter().any(|name| name == role)).collect();
    if missing.is_empty() {
        return Some(Finding::ok("roles", format!("`also` names {}", counted(named.len(), "known custom role"))));
    }
    let naming = permissions.iter().filter(|it| it.also.iter().any(|role| missing.contains(&role.as_str())));
    let found = format!(
        "there is no role {}, which `also` names in {}",
        list(&missing),
        list(naming.map(|it| it.name.as_str()))
    );
    let fix = Fix::new("create the role, unless it is misspelt");
    let fix = missing.iter().take(MAX_COMMANDS).fold(fix, |fix, role| fix.run(&["role", "create", role]));
    Some(Finding::warning("roles", found, fix))
}
