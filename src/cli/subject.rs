//! `tollbook subject`

use super::history::ShowOptions;
use super::manage::{ChangeOptions, ListOptions, Wording, one_of};
use super::{Failure, offboard, output};
use crate::admin::api_request::ApiRequest;
use crate::admin::ledger;
use crate::admin::sign_out::SignOut;
use crate::admin::subjects::{self, AddSubject, DisableSubject, EnableSubject, SubjectRecord};
use crate::domain::facts::SubjectState;
use crate::domain::subject::{Subject, SubjectType};
use crate::registry::portal::Read;

/// Add, disable and list the users and programs that call
///
/// A subject is written TYPE:ID. The types that can hold a key are user, api_app, mcp_client and
/// agent. An OIDC user is user:sso:SUB, and the static token is system:static-token.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook subject add api_app:billing
  tollbook subject disable user:sso:ada
  tollbook subject list --state disabled")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add a subject, as its first key or role also does
    #[command(after_help = "Example:\n  tollbook subject add api_app:billing")]
    Add(Target),
    /// Refuse a subject from its next request on, whatever its credential
    ///
    /// It keeps its keys and roles. It need not have been added, so this also locks out an OIDC user
    /// or a static token. For a user, it shuts out each of that person's names, agents and keys.
    #[command(after_help = "\
Examples:
  tollbook subject disable user:sso:ada
  tollbook subject disable system:static-token")]
    Disable(Target),
    /// Let a disabled subject back in, with the keys and roles that it has
    #[command(after_help = "Example:\n  tollbook subject enable user:sso:ada")]
    Enable(Target),
    /// Refuse a person's tokens that were issued before now
    ///
    /// They can sign in again at once, with the groups that they have by then. It holds for each of
    /// their names and agents. Their keys go on working.
    #[command(after_help = "Example:\n  tollbook subject sign-out user:sso:ada")]
    SignOut(Target),
    Offboard(offboard::Args),
    /// List subjects
    #[command(after_help = "Example:\n  tollbook subject list --type agent --state active")]
    List {
        /// Only subjects of this type
        #[arg(long = "type", value_name = "TYPE", value_parser = one_of(SubjectType::ALL, SubjectType::as_str))]
        kind: Option<SubjectType>,
        /// Only subjects in this state
        #[arg(long, value_parser = one_of(SubjectState::ALL, SubjectState::as_str))]
        state: Option<SubjectState>,
        #[command(flatten)]
        list: ListOptions,
    },
    /// Show a subject, and the latest changes to it, its keys and its roles
    #[command(after_help = "Example:\n  tollbook subject show api_app:billing")]
    Show {
        /// Such as api_app:billing or user:sso:ada
        #[arg(value_name = "TYPE:ID")]
        subject: Subject,
        #[command(flatten)]
        options: ShowOptions,
    },
}

#[derive(clap::Args)]
struct Target {
    /// Such as api_app:billing or user:sso:ada
    #[arg(value_name = "TYPE:ID")]
    subject: Subject,
    #[command(flatten)]
    options: ChangeOptions,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        match self.command {
            Command::Add(Target { subject, options }) => {
                options.run(AddSubject { subject }, wording("Added", "already exists")).await
            }
            Command::Disable(Target { subject, options }) => {
                options.run(DisableSubject { subject }, wording("Disabled", "is already disabled")).await
            }
            Command::Enable(Target { subject, options }) => {
                options.run(EnableSubject { subject }, wording("Enabled", "is not disabled")).await
            }
            Command::SignOut(Target { subject, options }) => {
                options.run(SignOut { subject }, wording("Signed out", "is signed out")).await
            }
            Command::Offboard(args) => args.run().await,
            Command::List { kind, state, list } => {
                let page =
                    list.read(Read::Subjects, &subjects::Filter { kind, state, search: None }, subjects::list).await?;
                list.print("subjects", &page, |subjects| {
                    output::table(["SUBJECT", "STATE", "VERSION", "CREATED"], subjects.iter().map(cells))
                })
            }
            Command::Show { subject, options } => {
                let filter = ledger::Filter { subject: Some(subject.clone().into()), ..Default::default() };
                let fields = |found: SubjectRecord| {
                    let signed_out = found.signed_out_at.map(|at| ("Signed out", output::time(at)));
                    ["Subject", "State", "Version", "Created"]
                        .into_iter()
                        .zip(cells(&found))
                        .chain(signed_out)
                        .collect()
                };
                let request = ApiRequest::to(Read::Subject, &filter);
                options.show(filter, request, async |session| subjects::get(session, &subject).await, fields).await
            }
        }
    }
}

fn wording(done: &str, holds: &str) -> impl FnOnce(&SubjectRecord) -> Wording {
    move |SubjectRecord { subject, .. }| Wording {
        changed: format!("{done} {subject}."),
        unchanged: format!("{subject} {holds}."),
    }
}

fn cells(found: &SubjectRecord) -> [String; 4] {
    let state = found.disabled_as.as_ref().map_or(found.state.to_string(), |name| format!("disabled as {name}"));
    [found.subject.clone(), state, found.version.to_string(), output::time(found.created_at)]
}
