//! `tollbook limit`

use super::history::ShowOptions;
use super::manage::{ChangeOptions, ListOptions, Wording, failure};
use super::{Failure, output};
use crate::admin::api_request::ApiRequest;
use crate::admin::ledger;
use crate::admin::limits::{self, LimitRecord, SetLimit, Window};
use crate::domain::identifier::ProjectId;
use crate::domain::limit::{Limit, LimitHolder, Rate};
use crate::registry::portal::Read;

/// Limit how many requests a subject or a project has admitted, exactly, across all gates
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook limit set api_app:acme 100/s 1000000/mo
  tollbook limit set project:acme 5000/d
  tollbook limit list
  tollbook limit remove api_app:acme")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Give a subject or a project a limit, in place of any that it has
    ///
    /// The windows are fixed, in UTC. Past any rate the answer is 429 until that window ends.
    #[command(after_help = "Example:\n  tollbook limit set api_app:acme 100/s 1000000/mo")]
    Set {
        /// A subject, whatever its key and project; or project:ID, for all callers of that project together
        #[arg(value_name = "TYPE:ID")]
        subject: LimitHolder,
        /// A number and a unit (s, min, h, d or mo), such as 100/s; at most one for each unit
        #[arg(value_name = "RATE", required = true)]
        rates: Vec<Rate>,
        #[command(flatten)]
        options: ChangeOptions,
    },
    /// Take a limit away
    #[command(after_help = "Example:\n  tollbook limit remove api_app:acme")]
    Remove {
        /// Whose limit to remove
        #[arg(value_name = "TYPE:ID")]
        subject: LimitHolder,
        #[command(flatten)]
        options: ChangeOptions,
    },
    /// List the limits, and how much of each is used
    #[command(after_help = "Example:\n  tollbook limit list --subject api_app:acme")]
    List {
        /// Only the limit of this subject, or of project:ID
        #[arg(long, value_name = "TYPE:ID")]
        subject: Option<LimitHolder>,
        /// Only the limits of this project and of its own programs
        #[arg(long, value_name = "ID")]
        project: Option<ProjectId>,
        #[command(flatten)]
        list: ListOptions,
    },
    /// Show a limit, and the latest changes to its subject or project
    #[command(after_help = "Example:\n  tollbook limit show api_app:acme")]
    Show {
        /// Whose limit to show
        #[arg(value_name = "TYPE:ID")]
        subject: LimitHolder,
        #[command(flatten)]
        options: ShowOptions,
    },
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        match self.command {
            Command::Set { subject, rates, options } => {
                let limit = Limit::new(rates).map_err(|invalid| failure(invalid.into()))?;
                let wording = |record: &LimitRecord| Wording {
                    changed: format!("Limited {} to {}.", record.subject, record.limit()),
                    unchanged: format!("{} is already limited to {}.", record.subject, record.limit()),
                };
                options.run(SetLimit { subject, limit }, wording).await
            }
            Command::Remove { subject, options } => {
                let wording = |LimitRecord { subject, .. }: &LimitRecord| Wording {
                    changed: format!("Removed the limit of {subject}."),
                    unchanged: format!("The limit of {subject} is already removed."),
                };
                options.run(SetLimit { subject, limit: Limit::default() }, wording).await
            }
            Command::List { subject, project, list } => {
                let page = list.read(Read::Limits, &limits::Filter { subject, project }, limits::list).await?;
                list.print("limits", &page, |limits| {
                    output::table(["SUBJECT", "LIMIT", "USED", "RESETS"], limits.iter().flat_map(rows))
                })
            }
            Command::Show { subject, options } => {
                let filter = ledger::Filter {
                    subject: subject.subject().cloned().map(Into::into),
                    project: subject.project().cloned(),
                    ..Default::default()
                };
                let fields = |record: LimitRecord| {
                    let mut fields = vec![("Subject", record.subject.clone()), ("Version", record.version.to_string())];
                    fields.push(("Limit", record.limit().to_string()));
                    fields.extend(record.windows.iter().map(|window| ("Used", window.to_string())));
                    fields
                };
                let request = ApiRequest::to(Read::Limit, &serde_json::json!({"subject": subject}));
                options.show(filter, request, async |session| limits::get(session, &subject).await, fields).await
            }
        }
    }
}

fn rows(record: &LimitRecord) -> impl Iterator<Item = [String; 4]> {
    record.windows.iter().map(|Window { rate, used, resets_at, .. }| {
        [record.subject.clone(), rate.to_string(), used.to_string(), output::time(*resets_at)]
    })
}
