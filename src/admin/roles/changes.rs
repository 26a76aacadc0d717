//! Granting and revoking.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{BindingRecord, Terms, find, get};
use crate::admin::api_request::ApiRequest;
use crate::admin::change::{Change, Edit};
use crate::admin::expiry::Expiry;
use crate::admin::ledger::Entry;
use crate::admin::{AdminError, delegation, projects, spelling, subjects};
use crate::domain::access::Role;
use crate::domain::facts::{ProjectState, SubjectState};
use crate::domain::grant::GrantState;
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;
use crate::registry::portal::Write;

/// Replaces any role that the grantee has in the project, and its end.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GrantRole {
    pub project: ProjectId,
    #[serde(rename = "subject")]
    pub grantee: Grantee,
    pub role: Role,
    /// Never, unless given.
    #[serde(rename = "expires", default, serialize_with = "Expiry::as_text")]
    pub expiry: Expiry,
}

impl Change for GrantRole {
    type Record = BindingRecord;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(Write::GrantRole, self))
    }

    fn request(&self) -> Value {
        match self.expiry {
            // Idempotency keys never expire, and older ones were stored with this form.
            Expiry::Never => json!(["role.grant", self.project, self.grantee, self.role]),
            expiry => json!(["role.grant", self.project, self.grantee, self.role, expiry]),
        }
    }

    fn replayed(stored: Value) -> serde_json::Result<BindingRecord> {
        with_status(stored)
    }

    async fn make(self, edit: &mut Edit) -> Result<BindingRecord, AdminError> {
        let Self { project, grantee, role, expiry } = self;
        let terms = Terms { role, expires_at: delegation::shorten(edit, expiry)?.resolve_to_the_second(edit.now)? };
        delegation::check_grantee(edit, &project, &grantee, terms).await?;
        if projects::get(&edit.session, &project).await?.state == ProjectState::Archived {
            edit.notes.push(format!("project {project} is archived, so only read-only permissions apply"));
        }
        edit.notes.extend(spelling::doubts([&grantee]));
        if let Some(subject) = grantee.subject() {
            if subjects::get_or_add(edit, subject).await?.state == SubjectState::Disabled {
                edit.notes.push(format!("{subject} is disabled, so the role has no effect until it is enabled"));
            }
            if !subject.kind().can_hold_credentials() && !subject.is_peer() {
                edit.notes.push(format!("{subject} can have no API key or OIDC token and is no worker:spiffe://…, so the role opens no route"));
            }
        }
        let before = find(&edit.session, &project, &grantee).await?;
        edit.check_version(before.as_ref().map(|binding| binding.version))?;
        if let Some(held) = before.as_ref().filter(|binding| binding.is_live()) {
            if held.terms() == terms {
                return Ok(held.clone());
            }
            edit.notes.push(format!("this replaces the role {}", held.terms()));
        }
        NextVersion { project, grantee, before, terms, state: GrantState::Active }.store(edit).await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RevokeRole {
    pub project: ProjectId,
    #[serde(rename = "subject")]
    pub grantee: Grantee,
}

impl Change for RevokeRole {
    type Record = BindingRecord;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(Write::RevokeRole, self))
    }

    fn request(&self) -> Value {
        json!(["role.revoke", self.project, self.grantee])
    }

    fn replayed(stored: Value) -> serde_json::Result<BindingRecord> {
        with_status(stored)
    }

    async fn make(self, edit: &mut Edit) -> Result<BindingRecord, AdminError> {
        let Self { project, grantee } = self;
        // Success for a binding that never was would hide a misspelling, and leave the real one in force.
        let before = get(&edit.session, &project, &grantee).await?;
        edit.check_version(Some(before.version))?;
        if let Some(subject) = grantee.subject() {
            let sql = "SELECT EXISTS (SELECT FROM ql3.group_role_bindings WHERE project_id = $1 \
                                      AND split_part(group_id, ':', 1) = split_part($2, ':', 1))";
            if edit.session.row(sql, &[&project.as_str(), &subject.id()]).await?.try_get(0)? {
                edit.notes.push(format!("{subject} keeps any role that a group gives it in project {project}"));
            }
        }
        if before.state == GrantState::Revoked {
            return Ok(before);
        }
        let terms = before.terms();
        NextVersion { project, grantee, before: Some(before), terms, state: GrantState::Revoked }.store(edit).await
    }
}

/// The first release stored no status. Its grants never ended, so the state stands in for one.
fn with_status(mut stored: Value) -> serde_json::Result<BindingRecord> {
    if let Some(fields) = stored.as_object_mut() {
        let state = fields.get("state").cloned().unwrap_or_default();
        fields.entry("status").or_insert(state);
    }
    serde_json::from_value(stored)
}

/// A binding as it is to become.
pub struct NextVersion {
    pub project: ProjectId,
    pub grantee: Grantee,
    pub before: Option<BindingRecord>,
    pub terms: Terms,
    pub state: GrantState,
}

impl NextVersion {
    async fn store(self, edit: &mut Edit) -> Result<BindingRecord, AdminError> {
        append(edit, std::slice::from_ref(&self)).await?;
        edit.write_entries().await?;
        get(&edit.session, &self.project, &self.grantee).await
    }

    fn version(&self) -> u32 {
        self.before.as_ref().map_or(1, |before| before.version + 1)
    }

    fn row(&self) -> Value {
        json!({
            "project_id": self.project,
            "grantee_type": self.grantee.kind(),
            "grantee_id": self.grantee.id(),
            "version": self.version(),
            "state": self.state,
            "role": self.terms.role,
            "expires_at": self.terms.expires_at,
        })
    }

    fn entry(&self) -> Entry {
        let fields = |Terms { role, expires_at }, state: GrantState| match expires_at {
            None => json!({ "role": role, "state": state }),
            Some(end) => json!({ "role": role, "state": state, "expires_at": end }),
        };
        Entry {
            action: if self.state == GrantState::Active { "role.grant" } else { "role.revoke" }.to_owned(),
            project_id: Some(self.project.to_string()),
            subject: self.grantee.subject().map(ToString::to_string),
            group_id: self.grantee.group().map(|group| group.id().to_owned()),
            version: self.version(),
            before: self.before.as_ref().map(|before| fields(before.terms(), before.state)),
            after: fields(self.terms, self.state),
            ..Entry::default()
        }
    }
}

/// In one statement. The projects and the subjects must exist.
pub async fn append(edit: &mut Edit, versions: &[NextVersion]) -> Result<(), AdminError> {
    let rows: Value = versions.iter().map(NextVersion::row).collect();
    let stored: i64 = edit.session.row(include_str!("../sql/append_bindings.sql"), &[&rows]).await?.try_get(0)?;
    if usize::try_from(stored) != Ok(versions.len()) {
        return Err(AdminError::Failed("the database dropped a role; look for a trigger or rule in ql3".into()));
    }
    edit.entries.extend(versions.iter().map(NextVersion::entry));
    Ok(())
}
