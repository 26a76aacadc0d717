//! Who has been calling some operations, and the roles that they hold now.

use std::collections::{BTreeSet, HashMap};
use std::str::FromStr;

use jiff::Timestamp;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use crate::audit::connection::{Audit, Parameters, Plan};
use crate::domain::access::CredentialKind;
use crate::domain::facts::ProjectState;
use crate::domain::grant::Grant;
use crate::domain::group::GroupId;
use crate::domain::identifier::{OperationId, ProjectId};
use crate::domain::reason::Reason;
use crate::domain::subject::Subject;
use crate::store::admin_error::AdminError;

const MAX_CALLERS: usize = 100_000;

const PROJECTS: &str = "SELECT project_id, state FROM ql3.projects WHERE project_id = ANY ($1)";
const GRANTS: &str = "\
    SELECT project_id, grantee_type || ':' || grantee_id AS grantee, version, state, role, expires_at \
    FROM ql3.current_grants \
    WHERE project_id = ANY ($1) AND (grantee_type = 'group' OR grantee_type || ':' || grantee_id = ANY ($2))";

/// One subject's requests for one operation in one project, with one credential.
pub struct Caller {
    /// `None` for those whom shadow mode passed with no good credential.
    pub subject: Option<Subject>,
    pub credential: CredentialKind,
    pub key_project: Option<ProjectId>,
    /// The groups whose role decided a request. The caller may be in others.
    pub groups: Vec<GroupId>,
    pub operation: OperationId,
    pub project: Option<ProjectId>,
    /// False where only shadow mode let it pass.
    pub was_allowed: bool,
    pub requests: i64,
    pub last_seen: Timestamp,
}

/// The callers, busiest first, and whether the list is complete.
pub async fn recent(
    audit: &Audit,
    since: Timestamp,
    operations: &[&str],
    issuers: &[&str],
) -> Result<(Vec<Caller>, bool), AdminError> {
    let limit = MAX_CALLERS as i64 + 1;
    let parameters: Parameters = &[
        (&since, Type::TIMESTAMPTZ),
        (&operations, Type::TEXT_ARRAY),
        (&issuers, Type::TEXT_ARRAY),
        (&limit, Type::INT8),
        (&Reason::OF_NO_REQUEST, Type::TEXT_ARRAY),
    ];
    let rows = audit.rows(Plan::Any, include_str!("sql/recent_callers.sql"), parameters).await?;
    let callers = rows.iter().take(MAX_CALLERS).map(Caller::from_row).collect::<Result<_, _>>()?;
    Ok((callers, rows.len() <= MAX_CALLERS))
}

impl Caller {
    /// The name of the issuer, for a caller with a token.
    pub fn issuer(&self) -> Option<&str> {
        let subject = self.subject.as_ref().filter(|_| self.credential.is_token())?;
        subject.id().split_once(':').map(|(issuer, _)| issuer)
    }

    fn from_row(row: &Row) -> Result<Self, AdminError> {
        let credential = match row.try_get::<_, Option<&str>>("credential")?.unwrap_or_default() {
            "oidc" => CredentialKind::Token,
            "static:write" => CredentialKind::PolicyWriteToken,
            id if id.starts_with("static:") => CredentialKind::StaticToken,
            id if id.starts_with("peer:") => CredentialKind::Peer,
            _ => CredentialKind::ApiKey,
        };
        Ok(Self {
            subject: optional(row, "subject")?,
            credential,
            key_project: optional(row, "key_project")?,
            groups: row.try_get::<_, Vec<&str>>("groups")?.iter().filter_map(|id| id.parse().ok()).collect(),
            operation: required(row, "operation_id")?,
            project: optional(row, "project_id")?,
            was_allowed: row.try_get("was_allowed")?,
            requests: row.try_get("requests")?,
            last_seen: row.try_get("last_seen")?,
        })
    }
}

pub struct Roles {
    pub read_at: Timestamp,
    projects: HashMap<ProjectId, ProjectState>,
    /// Under `None` are all of a project's grants to groups.
    grants: HashMap<(ProjectId, Option<Subject>), Vec<Grant>>,
}

impl Roles {
    /// The roles of `callers`, in the projects that they called and in `further` ones.
    pub async fn read<'a>(
        audit: &Audit,
        callers: &'a [Caller],
        further: impl Iterator<Item = &'a ProjectId>,
    ) -> Result<Self, AdminError> {
        let projects = callers.iter().filter_map(|caller| caller.project.as_ref()).chain(further);
        let projects = Vec::from_iter(projects.map(ProjectId::as_str).collect::<BTreeSet<_>>());
        let subjects = callers.iter().filter_map(|caller| caller.subject.as_ref());
        let subjects = Vec::from_iter(subjects.map(Subject::to_string).collect::<BTreeSet<_>>());

        let mut roles = Self { read_at: audit.now().await?, projects: HashMap::new(), grants: HashMap::new() };
        for row in audit.rows(Plan::Any, PROJECTS, &[(&projects, Type::TEXT_ARRAY)]).await? {
            roles.projects.insert(required(&row, "project_id")?, required(&row, "state")?);
        }
        let parameters: Parameters = &[(&projects, Type::TEXT_ARRAY), (&subjects, Type::TEXT_ARRAY)];
        for row in audit.rows(Plan::Any, GRANTS, parameters).await? {
            let grantee: &str = row.try_get("grantee")?;
            let grant = Grant {
                group: grantee.starts_with("group:").then(|| required(&row, "grantee")).transpose()?,
                version: row.try_get("version")?,
                state: required(&row, "state")?,
                role: required(&row, "role")?,
                expires_at: row.try_get("expires_at")?,
            };
            roles.grants.entry((required(&row, "project_id")?, grantee.parse().ok())).or_default().push(grant);
        }
        Ok(roles)
    }

    /// The project's state, if there is such a project, with the subject's grant there and every group's.
    pub fn of(&self, subject: &Subject, project: Option<&ProjectId>) -> (Option<ProjectState>, Box<[Grant]>) {
        let Some(project) = project else { return (None, Box::default()) };
        let holders = [Some(subject.clone()), None].into_iter();
        let grants = holders.filter_map(|holder| self.grants.get(&(project.clone(), holder))).flatten();
        (self.projects.get(project).copied(), grants.cloned().collect())
    }
}

fn optional<T: FromStr>(row: &Row, column: &str) -> Result<Option<T>, AdminError> {
    row.try_get::<_, Option<&str>>(column)?.map(|text| text.parse().map_err(|_| corrupt(column))).transpose()
}

fn required<T: FromStr>(row: &Row, column: &str) -> Result<T, AdminError> {
    optional(row, column)?.ok_or_else(|| corrupt(column))
}

fn corrupt(column: &str) -> AdminError {
    AdminError::Failed(format!("a stored {column} makes no sense; run `tollbook audit verify`"))
}
