//! Granting and revoking.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{BindingRecord, Held, Terms, custom, eligibility, find, holding, never_granted};
use crate::admin::api_request::ApiRequest;
use crate::admin::change::{Change, Edit};
use crate::admin::expiry::Expiry;
use crate::admin::{AdminError, Hint, delegation, projects, spelling, subjects};
use crate::domain::access::Role;
use crate::domain::facts::{ProjectState, SubjectState};
use crate::domain::grant::GrantState;
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;
use crate::registry::portal::Write;

/// A built-in role replaces the grantee's other built-in ones, but for those that are lower and last longer.
/// A custom role replaces only itself.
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
        custom::check_known(&edit.session, role).await?;
        let mut holding = holding(&edit.session, &project, &grantee).await?;
        // A shift ends with its eligibility, so it is no ground for a grant that would not.
        let enough = holding
            .live(|held| held.eligible_as.is_none() && held.terms.role.ranks_with(role) && held.terms.role >= role);
        let longest = enough.iter().map(|held| held.terms).max_by_key(|terms| terms.end());
        let expires_at = delegation::shorten(edit, expiry, longest)?.resolve_to_the_second(edit.now)?;
        let terms = Terms { role, expires_at };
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
        edit.check_version(holding.version())?;
        let stays = |held: &Held| held.terms.role < role && held.terms.end() > terms.end();
        let mut replaced = holding.live(|held| held.terms.role.ranks_with(role) && !stays(held));
        let same = replaced.extract_if(.., |held| held.terms == terms && held.eligible_as.is_none()).next();
        edit.notes.extend(replaced.iter().map(|held| format!("this replaces the role {}", held.terms)));
        let lowest = replaced.pop_if(|_| same.is_none());
        replaced.into_iter().for_each(|held| holding.revoke(held));
        if same.is_none() {
            let beneath = holding.live(|held| held.terms.role.ranks_with(role) && stays(held));
            edit.notes.extend(beneath.first().map(|held| format!("afterwards, the role is {} again", held.terms)));
            holding.grant(terms, lowest);
        }
        holding.store(edit).await?;
        stored(edit, &project, &grantee, same.map(|held| held.version)).await
    }
}

/// Ends all of the grantee's roles in the project, unless it names one.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RevokeRole {
    pub project: ProjectId,
    #[serde(rename = "subject")]
    pub grantee: Grantee,
    /// Only this role.
    pub role: Option<Role>,
}

impl Change for RevokeRole {
    type Record = BindingRecord;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(Write::RevokeRole, self))
    }

    fn request(&self) -> Value {
        match self.role {
            None => json!(["role.revoke", self.project, self.grantee]),
            Some(role) => json!(["role.revoke", self.project, self.grantee, role]),
        }
    }

    fn replayed(stored: Value) -> serde_json::Result<BindingRecord> {
        with_status(stored)
    }

    async fn make(self, edit: &mut Edit) -> Result<BindingRecord, AdminError> {
        let Self { project, grantee, role } = self;
        let mut holding = holding(&edit.session, &project, &grantee).await?;
        let is_meant = |held: &Held| role.is_none_or(|role| held.terms.role == role);
        // Success for a grant that never was would hide a misspelling, and leave the real one in force.
        let Some(latest) = holding.all().iter().rfind(|held| is_meant(held)).cloned() else {
            let Some(role) = role.filter(|_| holding.version().is_some()) else {
                return Err(never_granted(&project, &grantee));
            };
            let why = format!("{grantee} does not have the role {role} in project {project}");
            return Err(AdminError::NotFound(why).with(Hint::ListRoles));
        };
        edit.check_version(holding.version())?;
        if let Some(subject) = grantee.subject() {
            let sql = "SELECT EXISTS (SELECT FROM ql3.group_role_bindings WHERE project_id = $1 \
                                      AND split_part(group_id, ':', 1) = split_part($2, ':', 1))";
            if edit.session.row(sql, &[&project.as_str(), &subject.id()]).await?.try_get(0)? {
                edit.notes.push(format!("{subject} keeps any role that a group gives it in project {project}"));
            }
        }
        for line in eligibility::list(&edit.session, Some(&project), Some(&[grantee.to_string()])).await? {
            edit.notes.push(format!("{grantee} still {}, until an access file says otherwise", line.offer));
        }
        let mut ending = holding.live(is_meant);
        let last = ending.pop().unwrap_or(latest);
        edit.notes.extend(ending.iter().map(|held| format!("this also ends the role {}", held.terms)));
        let kept = holding.live(|held| !is_meant(held));
        edit.notes.extend(kept.iter().map(|held| format!("{grantee} keeps the role {}", held.terms)));
        if last.state == GrantState::Active {
            holding.forget(is_meant);
            ending.into_iter().chain([last]).for_each(|held| holding.revoke(held));
            holding.store(edit).await?;
        }
        stored(edit, &project, &grantee, None).await
    }
}

/// The grant of that version, or else the latest.
async fn stored(
    edit: &Edit,
    project: &ProjectId,
    grantee: &Grantee,
    version: Option<u32>,
) -> Result<BindingRecord, AdminError> {
    let mut all = find(&edit.session, project, grantee).await?.into_iter();
    let found = all.rfind(|grant| version.is_none_or(|version| grant.grant_version == version));
    found.ok_or_else(|| never_granted(project, grantee))
}

/// The first release stored no status. Its grants never ended, so the state stands in for one.
fn with_status(mut stored: Value) -> serde_json::Result<BindingRecord> {
    if let Some(fields) = stored.as_object_mut() {
        let state = fields.get("state").cloned().unwrap_or_default();
        fields.entry("status").or_insert(state);
    }
    serde_json::from_value(stored)
}
