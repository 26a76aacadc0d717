//! `tollbook project`

use super::history::ShowOptions;
use super::manage::{self, ChangeOptions, ListOptions, Wording, one_of};
use super::{Failure, output};
use crate::admin::api_request::ApiRequest;
use crate::admin::ledger;
use crate::admin::projects::{self, CreateProject, ProjectRecord, SetProjectState};
use crate::domain::facts::ProjectState;
use crate::domain::identifier::ProjectId;
use crate::registry::portal::Read;

/// Create, archive and list projects
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook project create payments
  tollbook project show payments
  tollbook project archive payments --expected-version 1")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create a project, with no roles in it
    #[command(after_help = "Example:\n  tollbook project create payments")]
    Create(Target),
    /// Leave only the read-only permissions working in a project
    #[command(after_help = "Example:\n  tollbook project archive payments")]
    Archive(Target),
    /// Bring an archived project back, with the roles that it has
    #[command(after_help = "Example:\n  tollbook project restore payments")]
    Restore(Target),
    /// List projects
    #[command(after_help = "Example:\n  tollbook project list --state archived")]
    List {
        /// Only projects in this state
        #[arg(long, value_parser = one_of(ProjectState::ALL, ProjectState::as_str))]
        state: Option<ProjectState>,
        #[command(flatten)]
        list: ListOptions,
    },
    /// Show a project, and the latest changes to it and its roles
    #[command(after_help = "Example:\n  tollbook project show payments")]
    Show {
        /// The project's id
        id: ProjectId,
        #[command(flatten)]
        options: ShowOptions,
    },
}

#[derive(clap::Args)]
struct Target {
    /// The project's id, as it appears in request paths
    id: ProjectId,
    #[command(flatten)]
    options: ChangeOptions,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        match self.command {
            Command::Create(Target { id, options }) => {
                options.run(CreateProject { project: id }, wording("Created", "already exists")).await
            }
            Command::Archive(Target { id, options }) => {
                options
                    .run(SetProjectState { project: id, archives: true }, wording("Archived", "is already archived"))
                    .await
            }
            Command::Restore(Target { id, options }) => {
                options
                    .run(SetProjectState { project: id, archives: false }, wording("Restored", "is not archived"))
                    .await
            }
            Command::List { state, list } => {
                let request = ApiRequest::to(Read::Projects, &serde_json::json!({ "state": state })).and(&list.page());
                let page =
                    manage::ask(request, async |session| projects::list(session, state, &list.page()).await).await?;
                list.print("projects", &page, |projects| {
                    output::table(["PROJECT", "STATE", "VERSION", "CREATED"], projects.iter().map(cells))
                })
            }
            Command::Show { id, options } => {
                let filter = ledger::Filter { project: Some(id.clone()), ..Default::default() };
                let fields =
                    |project| ["Project", "State", "Version", "Created"].into_iter().zip(cells(&project)).collect();
                let request = ApiRequest::to(Read::Project, &filter);
                options.show(filter, request, async |session| projects::get(session, &id).await, fields).await
            }
        }
    }
}

fn wording(done: &str, holds: &str) -> impl FnOnce(&ProjectRecord) -> Wording {
    move |ProjectRecord { project_id, .. }| Wording {
        changed: format!("{done} project {project_id}."),
        unchanged: format!("Project {project_id} {holds}."),
    }
}

fn cells(project: &ProjectRecord) -> [String; 4] {
    let ProjectRecord { project_id, state, version, created_at } = project;
    [project_id.clone(), state.to_string(), version.to_string(), output::time(*created_at)]
}
