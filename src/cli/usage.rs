//! `tollbook usage`

use super::Failure;
use super::manage::{self, one_of};
use super::review::{Columns, Format, FormatOptions};
use crate::admin::api_request::ApiRequest;
use crate::admin::questions::Usage;
use crate::admin::when::Past;
use crate::audit::query::usage::Dimension;
use crate::domain::identifier::ProjectId;
use crate::domain::subject::Subject;
use crate::registry::portal::Search;
use crate::store::pg::connect::Target;

/// Count admitted requests exactly, for billing
///
/// Requests to the portal are not counted. A login in tollbook_auditor may run it too.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook usage --by subject
  tollbook usage --by subject,operation --since 2027-01-01 --until 2027-02-01 --format csv")]
pub struct Args {
    /// What to count by; several are separated by commas
    #[arg(long, value_name = "WHAT", value_delimiter = ',', default_value = "subject",
          value_parser = one_of(Dimension::ALL, Dimension::as_str))]
    by: Vec<Dimension>,
    /// From this time on: 7d, yesterday or 2027-01-01 [default: the start of the last month in the period, in UTC]
    #[arg(long, value_name = "WHEN")]
    since: Option<Past>,
    /// Before this time [default: now]
    #[arg(long, value_name = "WHEN")]
    until: Option<Past>,
    /// Only requests in this project
    #[arg(long, value_name = "ID")]
    project: Option<ProjectId>,
    /// Only this subject's requests
    #[arg(long, value_name = "TYPE:ID")]
    subject: Option<Subject>,
    /// Leave out the followed requests that the backend failed: 5xx, or a tool's error
    #[arg(long)]
    exclude_failed: bool,
    #[command(flatten)]
    format: FormatOptions,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        let Self { by, since, until, project, subject, exclude_failed, format } = self;
        let mut columns: Vec<_> = by.iter().map(|dimension| dimension.as_str()).collect();
        let asked = Usage { since, until, project, subject, exclude_failed, by: Some(columns.join(",")) };
        columns.push("requests");
        let request = ApiRequest::to(Search::Usage, &asked);
        let counts =
            manage::search(request, Target::Primary, async |connector| asked.answer(connector, None).await).await?;
        if let (Format::Table, Some(since), Some(until)) = (format.chosen(), counts.period.since, counts.period.until) {
            super::output::say(format_args!("Admitted from {since:.0} to {until:.0}:"));
        }
        format.chosen().print("requests", &counts, Columns { table: &columns, csv: &columns })
    }
}
