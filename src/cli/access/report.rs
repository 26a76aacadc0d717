//! `tollbook access report`

use crate::admin::reviews::{self, ReportQuery};
use crate::admin::when::Past;
use crate::cli::Failure;
use crate::cli::manage::failure;
use crate::cli::review::{self, Columns, FormatOptions};
use crate::domain::identifier::ProjectId;
use crate::store::pg::connect::Target;

const COLUMNS: Columns<'_> = Columns {
    table: &["project_id", "subject", "role", "status", "expires_at", "granted_by", "last_used_at", "reason"],
    csv: &[
        "project_id",
        "project_state",
        "subject",
        "role",
        "status",
        "expires_at",
        "version",
        "granted_at",
        "granted_by",
        "on_behalf_of",
        "reason",
        "last_used_at",
        "used_by",
    ],
};

/// List who could do what at a moment, who granted it, and when it was last used
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook access report --project payments --at 2027-01-31 --format csv
  tollbook access report --unused 90d")]
pub struct Args {
    /// Only grants in this project
    #[arg(long, value_name = "ID")]
    project: Option<ProjectId>,
    /// The moment: 2h, yesterday, 2027-01-31 or 2027-01-31T09:00:00Z [default: now]
    #[arg(long, value_name = "WHEN")]
    at: Option<Past>,
    /// Only grants that are at least this old (90d) and have admitted nothing in that time
    #[arg(long, value_name = "WHEN")]
    unused: Option<Past>,
    /// Look for uses only from this time on, which is quicker [default: the whole audit]
    #[arg(long, value_name = "WHEN")]
    since: Option<Past>,
    #[command(flatten)]
    format: FormatOptions,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        let (connector, now) = review::connect(Target::Any).await?;
        let at = self.at.map(|at| at.resolve(now));
        let [since, unused_since] = [self.since, self.unused].map(|when| Some(when?.resolve(at.unwrap_or(now))));
        let query = ReportQuery { project: self.project, at, since, unused_since };
        self.format.chosen().print("grants", &reviews::report(&connector, query).await.map_err(failure)?, COLUMNS)
    }
}
