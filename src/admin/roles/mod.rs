//! Grants. A subject or a group may hold several in a project, and each change appends a version.

mod changes;
pub mod custom;
pub mod eligibility;
mod holding;
pub mod requests;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::changes::{GrantRole, RevokeRole};
pub(super) use self::holding::{Held, Holding, MAX_GRANTS, NextVersion, append};
use super::session::Session;
use super::{AdminError, Hint};
use crate::domain::access::Role;
use crate::domain::facts::ProjectState;
use crate::domain::grant::GrantState;
use crate::domain::grantee::Grantee;
use crate::domain::group::GroupId;
use crate::domain::identifier::ProjectId;
use crate::domain::identity::Identity;
use crate::domain::page::{Page, PageRequest};
use crate::domain::policy::Decision;
use crate::domain::text::Moment;
use crate::domain::vocabulary;

/// A [`BindingRecord`] for each binding, which can be narrowed with `WHERE`.
const BINDINGS: &str = include_str!("../sql/bindings.sql");

vocabulary!(
    /// Whether a grant works, or else the most lasting reason why not.
    GrantStatus, "a grant's status" {
        Active = "active",
        SubjectDisabled = "subject_disabled",
        Expired = "expired",
        Revoked = "revoked",
    }
);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct BindingRecord {
    pub project_id: String,
    /// A subject or a group.
    pub subject: String,
    pub role: Role,
    pub state: GrantState,
    pub status: GrantStatus,
    #[schemars(with = "Option<Moment>")]
    pub expires_at: Option<Timestamp>,
    /// Counts the changes to all of the grantee's roles in the project.
    pub version: u32,
    /// The version that made this grant, as audit rows name it.
    #[serde(default)]
    pub grant_version: u32,
    /// For a shift: the person or group whose eligibility allowed it.
    pub eligible_as: Option<String>,
    #[schemars(with = "Moment")]
    pub changed_at: Timestamp,
    /// As the ledger says.
    pub granted_by: Option<String>,
}

impl BindingRecord {
    /// Neither revoked nor expired. It works now, or once its subject is enabled.
    pub fn is_live(&self) -> bool {
        self.status < GrantStatus::Expired
    }

    pub fn terms(&self) -> Terms {
        Terms { role: self.role, expires_at: self.expires_at }
    }
}

/// What a grant gives, and for how long.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Terms {
    pub role: Role,
    #[schemars(with = "Option<Moment>")]
    pub expires_at: Option<Timestamp>,
}

impl Terms {
    /// Of the grant on which a decision rests.
    pub fn deciding(decision: &Decision) -> Option<Self> {
        decision.grant().map(|grant| Self { role: grant.role, expires_at: grant.expires_at })
    }

    /// Whether these give at least as much as `other`, for at least as long.
    pub fn covers(self, other: Self) -> bool {
        self.role.includes(other.role) && self.end() >= other.end()
    }

    /// The same, but no built-in role outranks a custom one.
    pub fn outranks(self, other: Self) -> bool {
        self.role.ranks_with(other.role) && self.covers(other)
    }

    pub fn end(self) -> Timestamp {
        self.expires_at.unwrap_or(Timestamp::MAX)
    }
}

impl std::fmt::Display for Terms {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.role)?;
        self.expires_at.map_or(Ok(()), |end| write!(f, " until {end:.0}"))
    }
}

/// A grantee's grants in a project.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Grants {
    /// Its highest live one, or else its latest.
    #[serde(flatten)]
    pub main: BindingRecord,
    /// Its other live ones.
    pub beside: Vec<BindingRecord>,
}

pub async fn get(session: &Session, project: &ProjectId, grantee: &Grantee) -> Result<Grants, AdminError> {
    let mut all = find(session, project, grantee).await?;
    all.sort_by_key(|grant| grant.is_live().then_some(grant.role));
    let main = all.pop().ok_or_else(|| never_granted(project, grantee))?;
    Ok(Grants { main, beside: all.into_iter().rev().filter(BindingRecord::is_live).collect() })
}

fn never_granted(project: &ProjectId, grantee: &Grantee) -> AdminError {
    AdminError::NotFound(format!("{grantee} has never had a role in project {project}")).with(Hint::ListRoles)
}

/// The versions that count, ended ones too, oldest first.
pub async fn find(session: &Session, project: &ProjectId, grantee: &Grantee) -> Result<Vec<BindingRecord>, AdminError> {
    let sql = format!("{BINDINGS} WHERE project_id = $1 AND grantee_type = $2 AND grantee_id = $3 ORDER BY b.version");
    session.records(&sql, &[&project.as_str(), &grantee.kind(), &grantee.id()]).await
}

pub(super) async fn holding(session: &Session, project: &ProjectId, grantee: &Grantee) -> Result<Holding, AdminError> {
    Ok(Holding::new(project.clone(), grantee.clone(), &find(session, project, grantee).await?))
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Filter {
    pub project: Option<ProjectId>,
    #[serde(rename = "subject")]
    pub grantee: Option<Grantee>,
    /// Only the grants of this very role.
    pub role: Option<Role>,
    /// Part of the grantee, in either case.
    pub search: Option<String>,
    /// Revoked and expired grants too.
    #[serde(rename = "ended", default)]
    pub include_ended: bool,
}

pub async fn list(session: &Session, filter: &Filter, page: &PageRequest) -> Result<Page<BindingRecord>, AdminError> {
    // PROJECT/GRANTEE, or PROJECT@VERSION/GRANTEE where the grantee has later grants.
    let after: Option<(ProjectId, Grantee, i32)> = page.position(|text| {
        let (place, grantee) = text.split_once('/')?;
        let (project, version) = place.split_once('@').map_or((place, Ok(i32::MAX)), |(id, at)| (id, at.parse()));
        Some((project.parse().ok()?, grantee.parse().ok()?, version.ok()?))
    })?;
    let (after_project, after_type, after_id, after_version) =
        after.as_ref().map_or(("", "", "", 0), |(project, who, at)| (project.as_str(), who.kind(), who.id(), *at));
    let sql = format!(
        "{BINDINGS} WHERE ($1::text IS NULL OR project_id = $1) \
           AND ($2::text IS NULL OR (grantee_type = $2 AND grantee_id = $3)) \
           AND ($4 OR is_live) AND ($11::text IS NULL OR role = $11) \
           AND ($9::text IS NULL OR strpos(lower(grantee_type || ':' || grantee_id), lower($9 COLLATE \"C\")) > 0) \
           AND (project_id, grantee_type, grantee_id, b.version) > ($5, $6, $7, $10) \
         ORDER BY project_id, grantee_type, grantee_id, b.version LIMIT $8"
    );
    let bindings = session
        .records(
            &sql,
            &[
                &filter.project.as_ref().map(ProjectId::as_str),
                &filter.grantee.as_ref().map(Grantee::kind),
                &filter.grantee.as_ref().map(Grantee::id),
                &filter.include_ended,
                &after_project,
                &after_type,
                &after_id,
                &page.rows_to_fetch(),
                &filter.search,
                &after_version,
                &filter.role.as_ref().map(Role::as_str),
            ],
        )
        .await?;
    Ok(page.of(bindings, |BindingRecord { project_id, subject, version, grant_version, .. }: &BindingRecord| {
        let at = if grant_version < version { format!("@{grant_version}") } else { String::new() };
        format!("{project_id}{at}/{subject}")
    }))
}

/// A caller's highest built-in role in one project, or one of its custom roles there.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct HeldRole {
    pub project_id: String,
    pub project_state: ProjectState,
    pub role: Role,
    /// `None` for the subject's own.
    pub group: Option<String>,
    #[schemars(with = "Option<Moment>")]
    pub expires_at: Option<Timestamp>,
}

/// At most 1,000. A key that was issued for a project holds a role in no other, and a capped one none above its cap.
pub async fn held_by(session: &Session, caller: &Identity) -> Result<Vec<HeldRole>, AdminError> {
    let shown = shown_to(session, caller).await?;
    Ok(shown.into_iter().map(|held| HeldRole { role: caller.key_bounds.cap(held.role), ..held }).collect())
}

/// As [`held_by`], but for a custom cap. That picks permissions out of a role, and is no role that the caller holds.
pub async fn shown_to(session: &Session, caller: &Identity) -> Result<Vec<HeldRole>, AdminError> {
    let (subject, only) = (&caller.actor.subject, caller.key_project.as_ref().map(ProjectId::as_str));
    let groups: Vec<_> = caller.groups.as_slice().iter().map(GroupId::id).collect();
    let sql = include_str!("../sql/held_roles.sql");
    let held: Vec<HeldRole> = session.records(sql, &[&subject.kind().as_str(), &subject.id(), &groups, &only]).await?;
    let cap = caller.key_bounds.role.filter(|cap| !cap.is_custom()).unwrap_or(Role::Owner);
    Ok(held.into_iter().map(|held| HeldRole { role: held.role.min(cap), ..held }).collect())
}

/// Includes revoked and expired bindings.
pub(super) async fn all_in(session: &Session, projects: &[&str]) -> Result<Vec<BindingRecord>, AdminError> {
    let sql = format!("{BINDINGS} WHERE project_id = ANY($1) ORDER BY project_id, grantee_type, grantee_id, b.version");
    session.records(&sql, &[&projects]).await
}
