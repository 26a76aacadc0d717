//! When keys and grants were last used, as the portal has noted from the audit.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::AdminError;
use super::keys::{KeyRecord, KeyWithUse};
use super::roles::BindingRecord;
use super::session::Session;
use crate::domain::access::Role;
use crate::domain::text::Moment;

#[derive(Debug, Serialize, JsonSchema)]
pub struct RoleWithUse {
    #[serde(flatten)]
    pub role: BindingRecord,
    #[schemars(with = "Option<Moment>")]
    pub last_used_at: Option<Timestamp>,
}

/// Every request before this moment has been noted.
pub async fn known_until(session: &Session) -> Result<Option<Timestamp>, AdminError> {
    Ok(session.row("SELECT max(until) FROM ql3.uses_noted", &[]).await?.try_get(0)?)
}

pub async fn of_keys(session: &Session, keys: Vec<KeyRecord>) -> Result<Vec<KeyWithUse>, AdminError> {
    let ids: Vec<&str> = keys.iter().map(|key| key.credential_id.as_str()).collect();
    let sql = "SELECT ARRAY(SELECT (SELECT last_used_at FROM ql3.key_uses WHERE credential_id = id) \
               FROM unnest($1::text[]) id)";
    let uses: Vec<Option<Timestamp>> = session.row(sql, &[&ids]).await?.try_get(0)?;
    Ok(keys.into_iter().zip(uses).map(|(key, last_used_at)| KeyWithUse { key, last_used_at }).collect())
}

pub async fn of_roles(session: &Session, roles: Vec<BindingRecord>) -> Result<Vec<RoleWithUse>, AdminError> {
    let grants = roles.iter().map(|it| (it.project_id.as_str(), it.subject.as_str(), it.role)).collect();
    let uses = of_grants(session, grants).await?;
    Ok(roles.into_iter().zip(uses).map(|(role, last_used_at)| RoleWithUse { role, last_used_at }).collect())
}

/// `grants` are each a project, a grantee and a role.
pub(super) async fn of_grants(
    session: &Session,
    grants: Vec<(&str, &str, Role)>,
) -> Result<Vec<Option<Timestamp>>, AdminError> {
    let (projects, grantees, custom): (Vec<_>, Vec<_>, Vec<_>) = (grants.iter())
        .map(|(project, grantee, role)| (*project, *grantee, if role.is_custom() { role.as_str() } else { "" }))
        .collect();
    let sql = "SELECT ARRAY(SELECT (SELECT last_used_at FROM ql3.grant_uses \
                                    WHERE project_id = project AND grantee = who AND custom_role = custom) \
               FROM unnest($1::text[], $2::text[], $3::text[]) asked (project, who, custom))";
    Ok(session.row(sql, &[&projects, &grantees, &custom]).await?.try_get(0)?)
}
