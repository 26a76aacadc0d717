//! `tollbook role`

use super::history::ShowOptions;
use super::manage::{ChangeOptions, ListOptions, Wording};
use super::{Failure, output};
use crate::admin::api_request::ApiRequest;
use crate::admin::expiry::Expiry;
use crate::admin::ledger;
use crate::admin::roles::{self, BindingRecord, GrantRole, RevokeRole};
use crate::admin::when::expiry;
use crate::domain::access::Role;
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;
use crate::registry::portal::Read;

/// Grant, revoke and list roles in projects
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook role grant payments api_app:billing operator
  tollbook role list --project payments
  tollbook role revoke payments api_app:billing")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Give a subject or a group a role in a project, in place of any that it has there
    #[command(after_help = "\
Examples:
  tollbook role grant payments group:sso:payments operator
  tollbook role grant payments user:sso:ada admin --expires 8h --reason INC-4711")]
    Grant {
        #[command(flatten)]
        binding: Binding,
        /// Each role has every permission of those before it
        role: Role,
        /// When the role ends: a duration (8h, 30d), or a date or time (2027-01-31 is its first moment, in UTC)
        #[arg(long, value_name = "WHEN", value_parser = expiry, default_value = "never")]
        expires: Expiry,
        #[command(flatten)]
        options: ChangeOptions,
    },
    /// Take a subject's or a group's role in a project away
    #[command(after_help = "Example:\n  tollbook role revoke payments user:sso:ada")]
    Revoke {
        #[command(flatten)]
        binding: Binding,
        #[command(flatten)]
        options: ChangeOptions,
    },
    /// List who has which role
    #[command(after_help = "\
Examples:
  tollbook role list --project payments
  tollbook role list --subject user:sso:ada --all")]
    List {
        /// Only roles in this project
        #[arg(long, value_name = "ID")]
        project: Option<ProjectId>,
        /// Only this subject's or group's roles
        #[arg(long, value_name = "TYPE:ID")]
        subject: Option<Grantee>,
        /// Revoked and expired roles too
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        list: ListOptions,
    },
    /// Show a subject's or a group's role in a project, and the latest changes to it
    #[command(after_help = "Example:\n  tollbook role show payments user:sso:ada")]
    Show {
        #[command(flatten)]
        binding: Binding,
        #[command(flatten)]
        options: ShowOptions,
    },
}

#[derive(clap::Args)]
struct Binding {
    /// The project's id
    project: ProjectId,
    /// Such as api_app:billing, user:sso:SUB for an OIDC user, or group:sso:NAME for all whose tokens list a group
    #[arg(value_name = "TYPE:ID")]
    grantee: Grantee,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        match self.command {
            Command::Grant { binding: Binding { project, grantee }, role, expires, options } => {
                let wording = |binding: &BindingRecord| {
                    let (subject, project) = (&binding.subject, &binding.project_id);
                    let until = binding.expires_at.map(|end| format!(" until {end:.0}")).unwrap_or_default();
                    Wording {
                        changed: format!("Granted {subject} the role {role} in project {project}{until}."),
                        unchanged: format!("{subject} already has the role {role} in project {project}{until}."),
                    }
                };
                options.run(GrantRole { project, grantee, role, expiry: expires }, wording).await
            }
            Command::Revoke { binding: Binding { project, grantee }, options } => {
                let wording = |BindingRecord { project_id, subject, role, .. }: &BindingRecord| Wording {
                    changed: format!("Revoked the role {role} of {subject} in project {project_id}."),
                    unchanged: format!("The role of {subject} in project {project_id} is already revoked."),
                };
                options.run(RevokeRole { project, grantee }, wording).await
            }
            Command::List { project, subject, all, list } => {
                let filter = roles::Filter { project, grantee: subject, include_ended: all, search: None };
                let page = list.read(Read::Roles, &filter, roles::list).await?;
                let heading = ["PROJECT", "SUBJECT", "ROLE", "STATE", "VERSION", "CHANGED", "EXPIRES"];
                list.print("roles", &page, |roles| output::table(heading, roles.iter().map(cells)))
            }
            Command::Show { binding: Binding { project, grantee }, options } => {
                let filter =
                    ledger::Filter { project: Some(project.clone()), subject: Some(grantee.clone()), key: None };
                let names = ["Project", "Subject", "Role", "State", "Version", "Changed", "Expires"];
                let fields = |binding| names.into_iter().zip(cells(&binding)).collect();
                let request = ApiRequest::to(Read::Role, &filter);
                options
                    .show(filter, request, async |session| roles::get(session, &project, &grantee).await, fields)
                    .await
            }
        }
    }
}

fn cells(binding: &BindingRecord) -> [String; 7] {
    [
        binding.project_id.clone(),
        binding.subject.clone(),
        binding.role.to_string(),
        binding.status.to_string(),
        binding.version.to_string(),
        output::time(binding.changed_at),
        binding.expires_at.map_or("never".to_owned(), output::time),
    ]
}
