//! All the grants of one grantee in one project, and the versions that change them.
//!
//! Each version grants or revokes one role, and names the earlier versions that it leaves in force.

use serde_json::{Value, json};
use uuid::Uuid;

use super::{BindingRecord, Terms};
use crate::admin::AdminError;
use crate::admin::change::Edit;
use crate::admin::ledger::Entry;
use crate::domain::grant::GrantState;
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;

/// A gate reads them all for each caller that it looks up.
pub const MAX_GRANTS: usize = 32;

#[derive(Clone)]
pub struct Held {
    pub version: u32,
    pub terms: Terms,
    pub state: GrantState,
    pub is_live: bool,
    /// Set for a shift.
    pub eligible_as: Option<String>,
}

/// How a role came to be granted on request.
pub struct Shift {
    pub eligible_as: String,
    pub approval: Uuid,
}

pub struct Holding {
    project: ProjectId,
    grantee: Grantee,
    version: u32,
    grants: Vec<Held>,
    pub next: Vec<NextVersion>,
}

impl Holding {
    /// `current` is every version that counts, ended ones too.
    pub fn new(project: ProjectId, grantee: Grantee, current: &[BindingRecord]) -> Self {
        let held = |record: &BindingRecord| Held {
            version: record.grant_version,
            terms: record.terms(),
            state: record.state,
            is_live: record.is_live(),
            eligible_as: record.eligible_as.clone(),
        };
        let version = current.first().map_or(0, |record| record.version);
        Self { project, grantee, version, grants: current.iter().map(held).collect(), next: Vec::new() }
    }

    /// `None` if it has never had a role.
    pub fn version(&self) -> Option<u32> {
        Some(self.version).filter(|version| *version > 0)
    }

    pub fn all(&self) -> &[Held] {
        &self.grants
    }

    /// The live grants that are `wanted`. The highest comes first, and custom roles before it.
    pub fn live(&self, wanted: impl Fn(&Held) -> bool) -> Vec<Held> {
        let mut found: Vec<_> = self.grants.iter().filter(|held| held.is_live && wanted(held)).cloned().collect();
        found.sort_by_key(|held| (!held.terms.role.is_custom(), std::cmp::Reverse(held.terms.role)));
        found
    }

    pub fn grant(&mut self, terms: Terms, replaced: Option<Held>) {
        // One that ran out is listed until a role like it is granted.
        let is_outdated = |held: &Held| !held.is_live && held.terms.role.ranks_with(terms.role);
        let before = replaced.or_else(|| self.grants.iter().rfind(|held| is_outdated(held)).cloned());
        self.grants.retain(|held| !is_outdated(held));
        self.append(before, terms, GrantState::Active, None, None);
    }

    /// A shift takes nothing away but an earlier shift in the same role.
    pub fn begin_shift(&mut self, terms: Terms, Shift { eligible_as, approval }: Shift) {
        let before = self.live(|held| held.eligible_as.is_some() && held.terms.role == terms.role).pop();
        self.append(before, terms, GrantState::Active, Some(eligible_as), Some(approval));
    }

    pub fn revoke(&mut self, held: Held) {
        let (terms, eligible_as) = (held.terms, held.eligible_as.clone());
        self.append(Some(held), terms, GrantState::Revoked, eligible_as, None);
    }

    /// The next version drops the ended grants that are `unwanted`.
    pub fn forget(&mut self, unwanted: impl Fn(&Held) -> bool) {
        self.grants.retain(|held| held.is_live || !unwanted(held));
    }

    fn append(
        &mut self,
        before: Option<Held>,
        terms: Terms,
        state: GrantState,
        eligible_as: Option<String>,
        approval: Option<Uuid>,
    ) {
        let is_crowded = self.grants.len() > MAX_GRANTS;
        self.forget(|held| is_crowded || held.state == GrantState::Revoked || held.eligible_as.is_some());
        self.grants.retain(|held| before.as_ref().is_none_or(|before| before.version != held.version));
        self.version += 1;
        let after = Held { version: self.version, terms, state, is_live: state == GrantState::Active, eligible_as };
        self.next.push(NextVersion {
            project: self.project.clone(),
            grantee: self.grantee.clone(),
            before,
            after: after.clone(),
            keeps: self.grants.iter().map(|held| held.version).collect(),
            approval,
        });
        self.grants.push(after);
    }

    pub async fn store(&self, edit: &mut Edit) -> Result<(), AdminError> {
        if self.live(|_| true).len() > MAX_GRANTS && self.next.iter().any(|next| next.after.is_live) {
            let Self { grantee, project, .. } = self;
            let why = format!("{grantee} has {MAX_GRANTS} roles in project {project}, which is the most; revoke one");
            return Err(AdminError::Refused(why));
        }
        append(edit, &self.next).await?;
        edit.write_entries().await
    }
}

/// One grant as it is to become.
pub struct NextVersion {
    pub project: ProjectId,
    pub grantee: Grantee,
    pub before: Option<Held>,
    pub after: Held,
    keeps: Vec<u32>,
    approval: Option<Uuid>,
}

impl Held {
    /// Under the names of their columns.
    fn fields(&self) -> Value {
        let Self { terms: Terms { role, expires_at }, state, eligible_as, .. } = self;
        with(Value::Null, json!({ "role": role, "state": state, "expires_at": expires_at, "eligible_as": eligible_as }))
    }
}

/// The fields of both objects, but for those that are null.
fn with(fields: Value, more: Value) -> Value {
    let all = [&fields, &more].into_iter().filter_map(Value::as_object).flatten();
    all.filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.as_str(), value.clone())).collect()
}

impl NextVersion {
    fn fields(&self) -> Value {
        let keeps = Some(&self.keeps).filter(|keeps| !keeps.is_empty());
        with(self.after.fields(), json!({ "keeps": keeps, "approval_id": self.approval }))
    }

    fn row(&self) -> Value {
        let (kind, id, version) = (self.grantee.kind(), self.grantee.id(), self.after.version);
        with(
            self.fields(),
            json!({ "project_id": self.project, "grantee_type": kind, "grantee_id": id, "version": version }),
        )
    }

    fn entry(&self) -> Entry {
        Entry {
            action: if self.after.is_live { "role.grant" } else { "role.revoke" }.to_owned(),
            version: self.after.version,
            before: self.before.as_ref().map(Held::fields),
            after: self.fields(),
            ..entry_for(&self.project, &self.grantee)
        }
    }
}

pub fn entry_for(project: &ProjectId, grantee: &Grantee) -> Entry {
    Entry {
        project_id: Some(project.to_string()),
        subject: grantee.subject().map(ToString::to_string),
        group_id: grantee.group().map(|group| group.id().to_owned()),
        ..Entry::default()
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
