//! `tollbook role`

use serde_json::json;

use super::history::ShowOptions;
use super::manage::{self, ChangeOptions, ListOptions, Wording};
use super::{Failure, output};
use crate::admin::api_request::ApiRequest;
use crate::admin::expiry::Expiry;
use crate::admin::ledger;
use crate::admin::roles::custom::{self, CreateRole, CustomRole};
use crate::admin::roles::{self, BindingRecord, GrantRole, Grants, RevokeRole};
use crate::admin::session::Session;
use crate::admin::when::expiry;
use crate::domain::access::Role;
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;
use crate::domain::page::Page;
use crate::registry::portal::Read;

/// Create, grant, revoke and list roles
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
    /// Make a custom role, which has only the permissions that name it under `also`
    #[command(after_help = "Example:\n  tollbook role create billing")]
    Create {
        /// Small letters, digits, '.', '_' and '-'
        #[arg(value_name = "NAME", value_parser = Role::custom)]
        role: Role,
        #[command(flatten)]
        options: ChangeOptions,
    },
    /// Give a subject or a group a role in a project
    ///
    /// A built-in role replaces the others, but for a lower one that lasts longer. A custom role stands beside them.
    #[command(after_help = "\
Examples:
  tollbook role grant payments group:sso:payments operator
  tollbook role grant payments user:sso:ada admin --expires 8h --reason INC-4711")]
    Grant {
        #[command(flatten)]
        binding: Binding,
        /// viewer, operator, admin or owner, each with all that those before it have; or a custom role
        role: Role,
        /// When the role ends: a duration (8h, 30d), or a date or time (2027-01-31 is its first moment, in UTC)
        #[arg(long, value_name = "WHEN", value_parser = expiry, default_value = "never")]
        expires: Expiry,
        #[command(flatten)]
        options: ChangeOptions,
    },
    /// Take a subject's or a group's roles in a project away
    #[command(after_help = "\
Examples:
  tollbook role revoke payments user:sso:ada
  tollbook role revoke payments user:sso:ada billing")]
    Revoke {
        #[command(flatten)]
        binding: Binding,
        /// Only this role [default: all of them]
        role: Option<Role>,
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
        /// List the custom roles that there are, and no grants
        #[arg(long, conflicts_with_all = ["project", "subject", "all", "after", "limit"])]
        custom: bool,
        #[command(flatten)]
        list: ListOptions,
    },
    /// Show a subject's or a group's roles in a project, and the latest changes to them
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
            Command::Create { role, options } => {
                let wording = |_: &CustomRole| Wording {
                    changed: format!(
                        "Created the role {role}. Give it permissions with `also: [{role}]` in the registry."
                    ),
                    unchanged: format!("The role {role} already exists."),
                };
                options.run(CreateRole { role }, wording).await
            }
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
            Command::Revoke { binding: Binding { project, grantee }, role, options } => {
                let wording = |BindingRecord { project_id, subject, role, .. }: &BindingRecord| Wording {
                    changed: format!("Revoked the role {role} of {subject} in project {project_id}."),
                    unchanged: format!("The role of {subject} in project {project_id} is already revoked."),
                };
                options.run(RevokeRole { project, grantee, role }, wording).await
            }
            Command::List { custom: true, list, .. } => {
                let all = async |session: &Session| Ok(Page { items: custom::all(session).await?, next: None });
                let page = manage::ask(ApiRequest::to(Read::CustomRoles, &json!({})), all).await?;
                let cells = |found: &CustomRole| [found.role.to_string(), output::time(found.created_at)];
                list.print("custom roles", &page, |roles| output::table(["ROLE", "CREATED"], roles.iter().map(cells)))
            }
            Command::List { project, subject, all, list, .. } => {
                let filter = roles::Filter { project, grantee: subject, include_ended: all, search: None };
                let page = list.read(Read::Roles, &filter, roles::list).await?;
                let heading = ["PROJECT", "SUBJECT", "ROLE", "STATE", "VERSION", "CHANGED", "EXPIRES"];
                list.print("roles", &page, |roles| output::table(heading, roles.iter().map(cells)))
            }
            Command::Show { binding: Binding { project, grantee }, options } => {
                let filter =
                    ledger::Filter { project: Some(project.clone()), subject: Some(grantee.clone()), key: None };
                let names = ["Project", "Subject", "Role", "State", "Version", "Changed", "Expires"];
                let fields = |Grants { main, beside }| {
                    let beside = beside.iter().map(|grant| ("Also", grant.terms().to_string()));
                    names.into_iter().zip(cells(&main)).chain(beside).collect()
                };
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
