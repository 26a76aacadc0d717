//! Role bindings. A subject or a group has at most one role in a project, and each change appends a version.

mod changes;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::changes::{GrantRole, RevokeRole};
pub(super) use self::changes::{NextVersion, append};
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
    pub version: u32,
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
    /// Whether these give at least as much as `other`, for at least as long.
    pub fn covers(self, other: Self) -> bool {
        self.role >= other.role && self.expires_at.is_none_or(|ours| other.expires_at.is_some_and(|end| end <= ours))
    }
}

impl std::fmt::Display for Terms {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.role)?;
        self.expires_at.map_or(Ok(()), |end| write!(f, " until {end:.0}"))
    }
}

pub async fn get(session: &Session, project: &ProjectId, grantee: &Grantee) -> Result<BindingRecord, AdminError> {
    find(session, project, grantee).await?.ok_or_else(|| {
        AdminError::NotFound(format!("{grantee} has never had a role in project {project}")).with(Hint::ListRoles)
    })
}

pub async fn find(
    session: &Session,
    project: &ProjectId,
    grantee: &Grantee,
) -> Result<Option<BindingRecord>, AdminError> {
    let sql = format!("{BINDINGS} WHERE project_id = $1 AND grantee_type = $2 AND grantee_id = $3");
    Ok(session.records(&sql, &[&project.as_str(), &grantee.kind(), &grantee.id()]).await?.pop())
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Filter {
    pub project: Option<ProjectId>,
    #[serde(rename = "subject")]
    pub grantee: Option<Grantee>,
    /// Part of the grantee, in either case.
    pub search: Option<String>,
    /// Revoked and expired grants too.
    #[serde(rename = "ended", default)]
    pub include_ended: bool,
}

pub async fn list(session: &Session, filter: &Filter, page: &PageRequest) -> Result<Page<BindingRecord>, AdminError> {
    let after: Option<(ProjectId, Grantee)> = page.position(|text| {
        let (project, grantee) = text.split_once('/')?;
        project.parse().ok().zip(grantee.parse().ok())
    })?;
    let (after_project, after_type, after_id) =
        after.as_ref().map_or(("", "", ""), |(project, grantee)| (project.as_str(), grantee.kind(), grantee.id()));
    let sql = format!(
        "{BINDINGS} WHERE ($1::text IS NULL OR project_id = $1) \
           AND ($2::text IS NULL OR (grantee_type = $2 AND grantee_id = $3)) \
           AND ($4 OR is_live) \
           AND ($9::text IS NULL OR strpos(lower(grantee_type || ':' || grantee_id), lower($9 COLLATE \"C\")) > 0) \
           AND (project_id, grantee_type, grantee_id) > ($5, $6, $7) \
         ORDER BY project_id, grantee_type, grantee_id LIMIT $8"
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
            ],
        )
        .await?;
    Ok(page.of(bindings, |binding: &BindingRecord| format!("{}/{}", binding.project_id, binding.subject)))
}

/// A caller's highest role in one project.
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

/// In at most 1,000 projects. A key that was issued for a project holds a role in no other.
pub async fn held_by(session: &Session, caller: &Identity) -> Result<Vec<HeldRole>, AdminError> {
    let (subject, only) = (&caller.actor.subject, caller.key_project.as_ref().map(ProjectId::as_str));
    let groups: Vec<_> = caller.groups.as_slice().iter().map(GroupId::id).collect();
    let sql = include_str!("../sql/held_roles.sql");
    session.records(sql, &[&subject.kind().as_str(), &subject.id(), &groups, &only]).await
}

/// Includes revoked and expired bindings.
pub(super) async fn all_in(session: &Session, projects: &[&str]) -> Result<Vec<BindingRecord>, AdminError> {
    let sql = format!("{BINDINGS} WHERE project_id = ANY($1) ORDER BY project_id, grantee_type, grantee_id");
    session.records(&sql, &[&projects]).await
}
