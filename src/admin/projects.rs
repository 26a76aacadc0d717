//! Projects. An archived one keeps its roles, which then grant only what is read-only.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api_request::ApiRequest;
use super::change::{Change, Edit};
use super::ledger::Entry;
use super::session::Session;
use super::{AdminError, Hint};
use crate::domain::facts::ProjectState;
use crate::domain::identifier::ProjectId;
use crate::domain::page::{Page, PageRequest};
use crate::domain::text::Moment;
use crate::registry::portal::Write;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProjectRecord {
    pub project_id: String,
    pub state: ProjectState,
    pub version: u32,
    #[schemars(with = "Moment")]
    pub created_at: Timestamp,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CreateProject {
    pub project: ProjectId,
}

impl Change for CreateProject {
    type Record = ProjectRecord;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(Write::CreateProject, self))
    }

    fn request(&self) -> Value {
        json!(["project.create", self.project])
    }

    async fn make(self, edit: &mut Edit) -> Result<ProjectRecord, AdminError> {
        let id = self.project;
        let found = find(&edit.session, &id).await?;
        edit.check_version(found.as_ref().map(|project| project.version))?;
        match found {
            Some(project) if project.state == ProjectState::Active => Ok(project),
            Some(_) => Err(AdminError::AlreadyExists(format!(
                "project {id} exists and is archived; restoring it brings its roles back"
            ))
            .with(Hint::RestoreProject)),
            None => {
                create(edit, &[id.as_str()]).await?;
                get(&edit.session, &id).await
            }
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SetProjectState {
    pub project: ProjectId,
    /// Or else restores.
    #[serde(skip)]
    pub archives: bool,
}

impl SetProjectState {
    fn state(&self) -> ProjectState {
        if self.archives { ProjectState::Archived } else { ProjectState::Active }
    }
}

impl Change for SetProjectState {
    type Record = ProjectRecord;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(if self.archives { Write::Archive } else { Write::Restore }, self))
    }

    fn request(&self) -> Value {
        json!(["project.set_state", self.project, self.state()])
    }

    async fn make(self, edit: &mut Edit) -> Result<ProjectRecord, AdminError> {
        let (state, id) = (self.state(), self.project);
        let before = get(&edit.session, &id).await?;
        edit.check_version(Some(before.version))?;
        if before.state == state {
            return Ok(before);
        }
        let sql = "UPDATE ql3.projects SET state = $2, version = version + 1 WHERE project_id = $1 RETURNING *";
        let after = edit.session.record(sql, &[&id.as_str(), &state.as_str()]).await?;
        let action = match state {
            ProjectState::Active => "project.restore",
            ProjectState::Archived => "project.archive",
        };
        edit.entries.push(entry(action, Some(&before), &after));
        Ok(after)
    }
}

pub async fn get(session: &Session, id: &ProjectId) -> Result<ProjectRecord, AdminError> {
    find(session, id).await?.ok_or_else(|| {
        AdminError::NotFound(format!("there is no project {id}; check its spelling, or create it first"))
            .with(Hint::ListProjects)
    })
}

pub async fn list(
    session: &Session,
    state: Option<ProjectState>,
    page: &PageRequest,
) -> Result<Page<ProjectRecord>, AdminError> {
    let after: Option<ProjectId> = page.position(|text| text.parse().ok())?;
    let sql = "SELECT * FROM ql3.projects WHERE ($1::text IS NULL OR state = $1) AND project_id > $2 \
               ORDER BY project_id LIMIT $3";
    let after = after.as_ref().map_or("", ProjectId::as_str);
    let projects = session.records(sql, &[&state.map(ProjectState::as_str), &after, &page.rows_to_fetch()]).await?;
    Ok(page.of(projects, |project: &ProjectRecord| project.project_id.clone()))
}

pub(super) async fn create(edit: &mut Edit, ids: &[&str]) -> Result<(), AdminError> {
    let sql = "INSERT INTO ql3.projects (project_id) SELECT unnest($1::text[]) RETURNING *";
    let created: Vec<ProjectRecord> = edit.session.records(sql, &[&ids]).await?;
    edit.entries.extend(created.iter().map(|project| entry("project.create", None, project)));
    Ok(())
}

pub(super) async fn all(session: &Session) -> Result<Vec<ProjectRecord>, AdminError> {
    session.records("SELECT * FROM ql3.projects ORDER BY project_id", &[]).await
}

async fn find(session: &Session, id: &ProjectId) -> Result<Option<ProjectRecord>, AdminError> {
    Ok(session.records("SELECT * FROM ql3.projects WHERE project_id = $1", &[&id.as_str()]).await?.pop())
}

fn entry(action: &str, before: Option<&ProjectRecord>, after: &ProjectRecord) -> Entry {
    let fields = |project: &ProjectRecord| json!({ "state": project.state });
    Entry {
        action: action.to_owned(),
        project_id: Some(after.project_id.clone()),
        version: after.version,
        before: before.map(fields),
        after: fields(after),
        ..Entry::default()
    }
}
