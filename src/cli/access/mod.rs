//! `tollbook access`

mod changes;
mod report;

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::manage::{self, ChangeOptions, Wording, failure};
use super::{Failure, output, review};
use crate::admin::access::{self, AccessFile, MAX_FILE_BYTES};
use crate::admin::change::Effect;
use crate::admin::when::Past;
use crate::domain::identifier::ProjectId;
use crate::store::pg::connect::Target;
use crate::support::plural::counted;
use crate::support::text_file;

/// Keep grants, lock-outs and limits in a file, and review who has access
///
/// A login in tollbook_auditor may run all of these but `apply`.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook access export >access.yaml
  tollbook access plan access.yaml
  tollbook access apply access.yaml --reason 'PR 212'
  tollbook access report --unused 90d")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the grants, disabled subjects and limits as an access file
    #[command(after_help = "Example:\n  tollbook access export --project payments >payments.yaml")]
    Export {
        /// Only this project's grants, and nothing else; repeat it for several
        #[arg(long = "project", value_name = "ID")]
        projects: Vec<ProjectId>,
    },
    /// Show what `apply` would change, and who uses what it would take away
    ///
    /// Exits with 3 if there is a difference.
    #[command(after_help = "Example:\n  tollbook access plan access.yaml --since 90d")]
    Plan {
        /// The access file, or - for standard input
        file: PathBuf,
        /// How far back to look for uses
        #[arg(long, value_name = "WHEN", default_value = "30d")]
        since: Past,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Make the database match a file, in one transaction
    ///
    /// In each project that the file names, every grant that it does not list is revoked. Other
    /// projects are left alone, and no subject is ever enabled.
    #[command(
        mut_arg("expected_version", |arg| arg.hide(true)),
        after_help = "Example:\n  tollbook access apply access.yaml --reason 'PR 212'"
    )]
    Apply {
        /// The access file, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        options: ChangeOptions,
    },
    Report(report::Args),
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        match self.command {
            Command::Export { projects } => {
                let text = manage::read(async |session| access::export(session, &projects).await).await?;
                Ok(output::line(text.trim_end())?)
            }
            Command::Plan { file, since, json } => plan(read(&file)?, since, json).await,
            Command::Apply { file, options } => apply(read(&file)?, options).await,
            Command::Report(report) => report.run().await,
        }
    }
}

/// A mistake exits with 1, so that a script can tell it from a difference.
fn read(path: &Path) -> anyhow::Result<AccessFile> {
    let text = if path == Path::new("-") {
        text_file::read_from(std::io::stdin(), MAX_FILE_BYTES)
    } else {
        text_file::read(path, MAX_FILE_BYTES)
    };
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    AccessFile::parse(&text).map_err(|mistakes| anyhow::Error::msg(mistakes.report(path)))
}

async fn plan(file: AccessFile, since: Past, json: bool) -> Result<(), Failure> {
    let (connector, now) = review::connect(Target::Primary).await?;
    let found = access::plan(&connector, file, since.resolve(now)).await.map_err(failure)?;
    if json {
        output::json(&found)?;
    } else {
        changes::print(&found.plan, Some(found.uses_since))?;
    }
    found.notes.iter().for_each(|note| output::say(format_args!("note: {note}")));
    match found.plan.changes() {
        0 => {
            output::say("The database matches the file.");
            Ok(())
        }
        count => Err(Failure::Refused(format!("the database differs from the file by {}", counted(count, "change")))),
    }
}

async fn apply(file: AccessFile, options: ChangeOptions) -> Result<(), Failure> {
    let outcome = options
        .make(async |connector, caller, conditions| access::apply(connector, caller, conditions, file).await)
        .await?;
    if outcome.effect == Effect::Changed && !options.json {
        changes::print(&outcome.record, None)?;
    }
    let changed = format!("Made {}.", counted(outcome.record.changes(), "change"));
    Ok(options.report(&outcome, Wording { changed, unchanged: "The database matches the file.".to_owned() })?)
}
