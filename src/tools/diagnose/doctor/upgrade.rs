//! What the previous release allowed and this one does not. It reads only what the gate's login can read in
//! schema 2, so that it can be run before the migration.

use tokio_postgres::Client;

use super::Finding;
use crate::registry::Registry;
use crate::tools::diagnose::{Fix, ask, stricter};

const MAX_NAMES: usize = 200;

const IS_AHEAD: &str = "SELECT min(version) < 3 FROM ql3.schema_capabilities";

/// Those for which `Identity::is_a_projects_program` holds.
const PROJECTS_PROGRAMS: &str = "SELECT DISTINCT subject_type || ':' || subject_id FROM ( \
        SELECT DISTINCT ON (credential_id) * FROM ql3.api_credentials ORDER BY credential_id, version DESC) latest \
    WHERE project_id IS NOT NULL AND subject_type <> 'user' AND state = 'active' AND coalesce(expires_at > now(), true)";

const MANAGING_CLIENTS: &str = "SELECT 'mcp_client:' || subject_id || ' in ' || project_id FROM ( \
        SELECT DISTINCT ON (project_id, subject_id) * FROM ql3.project_role_bindings WHERE subject_type = 'mcp_client' \
        ORDER BY project_id, subject_id, version DESC) latest \
    WHERE role IN ('admin', 'owner') AND state = 'active' AND coalesce(expires_at > now(), true)";

/// Where the tables cannot be read, the check of the schema or of the rights says why.
pub async fn check(client: &Client, registry: Option<&Registry>) -> Vec<Finding> {
    let is_ahead = ask(async { client.query_typed_one(IS_AHEAD, &[]).await?.try_get(0) }).await.unwrap_or(false);
    let mut findings = Vec::new();
    if let Some((found, mend)) = registry.and_then(stricter::bare_ids)
        && let Some(programs) = names(client, PROJECTS_PROGRAMS).await.or(is_ahead.then(|| "none yet".to_owned()))
    {
        findings.push(Finding::warning("names", format!("{found}. Such programs: {programs}"), Fix::new(mend)));
    }
    if let Some(clients) = names(client, MANAGING_CLIENTS).await {
        let found =
            format!("no mcp_client can change anything in the portal, though these hold admin or owner: {clients}");
        let fix = Fix::new("make those changes as a person or an api_app, and lower a role that no other route needs");
        findings.push(Finding::warning("portal", found, fix));
    }
    if !is_ahead {
        return findings;
    }
    if let Some((found, mend)) = registry.and_then(stricter::services) {
        findings.push(Finding::warning("services", found, Fix::new(mend)));
    }
    if let Some(grants) = names(client, include_str!("sql/lowered_grants.sql")).await {
        let found = format!("an access file may no longer give back these revoked or lowered grants: {grants}");
        let fix = "after the migration, `access plan FILE` names each line that is held back, limits too; \
                   take it out, or pass --restore GRANTEE to `access apply`";
        findings.push(Finding::warning("access files", found, Fix::new(fix)));
    }
    findings
}

/// The query's one column as a list, if it has any rows.
async fn names(client: &Client, query: &str) -> Option<String> {
    let sql = format!("SELECT name, count(*) OVER () FROM ({query}) found (name) ORDER BY 1 LIMIT {MAX_NAMES}");
    let rows = ask(client.query_typed(&sql, &[])).await.ok()?;
    let all: i64 = rows.first()?.try_get(1).ok()?;
    let names: Vec<&str> = rows.iter().filter_map(|row| row.try_get(0).ok()).collect();
    let more = if all > MAX_NAMES as i64 { format!(", and more: {all} in all") } else { String::new() };
    Some(names.join(", ") + &more)
}
