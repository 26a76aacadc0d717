//! The names of custom roles. A name gives nothing by itself: a registry says which permissions it has.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::admin::api_request::ApiRequest;
use crate::admin::change::{Change, Edit};
use crate::admin::ledger::Entry;
use crate::admin::session::Session;
use crate::admin::{AdminError, delegation};
use crate::domain::Invalid;
use crate::domain::access::Role;
use crate::domain::text::Moment;
use crate::registry::portal::Write;

/// They are always read whole.
const MAX_CUSTOM_ROLES: usize = 1_000;
const NAMES_SHOWN: usize = 20;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CustomRole {
    pub role: Role,
    #[schemars(with = "Moment")]
    pub created_at: Timestamp,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CreateRole {
    pub role: Role,
}

impl Change for CreateRole {
    type Record = CustomRole;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(Write::CreateRole, self))
    }

    fn request(&self) -> Value {
        json!(["role.create", self.role])
    }

    async fn make(self, edit: &mut Edit) -> Result<CustomRole, AdminError> {
        let role = Role::custom(self.role.as_str())?;
        let exists = names(&edit.session).await?.contains(&role);
        edit.check_version(exists.then_some(1))?;
        if !exists {
            create(edit, &[role]).await?;
        }
        edit.session.record("SELECT * FROM ql3.custom_roles WHERE role = $1", &[&role.as_str()]).await
    }
}

/// None of them may exist yet.
pub(in crate::admin) async fn create(edit: &mut Edit, roles: &[Role]) -> Result<(), AdminError> {
    let Some(first) = roles.first() else { return Ok(()) };
    delegation::check_new_role(edit, *first)?;
    if names(&edit.session).await?.len() + roles.len() > MAX_CUSTOM_ROLES {
        return Err(Invalid(format!("there can be {MAX_CUSTOM_ROLES} custom roles; use one that exists")).into());
    }
    let names: Vec<_> = roles.iter().map(Role::as_str).collect();
    edit.session.execute("INSERT INTO ql3.custom_roles (role) SELECT unnest($1::text[])", &[&names]).await?;
    let entry =
        |role| Entry { action: "role.create".to_owned(), version: 1, after: json!({"role": role}), ..Entry::default() };
    edit.entries.extend(roles.iter().map(entry));
    edit.write_entries().await
}

pub async fn all(session: &Session) -> Result<Vec<CustomRole>, AdminError> {
    session.records("SELECT * FROM ql3.custom_roles ORDER BY role", &[]).await
}

pub async fn names(session: &Session) -> Result<Vec<Role>, AdminError> {
    Ok(all(session).await?.into_iter().map(|found| found.role).collect())
}

/// Refuses a custom role that nobody has created. The message does not repeat it, since it could be any pasted text.
pub async fn check_known(session: &Session, role: Role) -> Result<(), AdminError> {
    if !role.is_custom() {
        return Ok(());
    }
    let known = names(session).await?;
    if known.contains(&role) {
        return Ok(());
    }
    Err(Invalid(format!("role: must be one of {}; `tollbook role create` makes another", choices(role, &known))).into())
}

/// The roles that there are. The custom ones that are most like `role` come first.
pub(in crate::admin) fn choices(role: Role, custom: &[Role]) -> String {
    let mut known: Vec<_> = custom.iter().map(Role::as_str).collect();
    known.sort_by_key(|name| strsim::osa_distance(name, role.as_str()));
    let shown: Vec<_> = Role::BUILT_IN.iter().map(Role::as_str).chain(known.into_iter().take(NAMES_SHOWN)).collect();
    let more = if custom.len() > NAMES_SHOWN { " and more" } else { "" };
    shown.join(", ") + more
}
