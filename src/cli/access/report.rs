//! `tollbook access report`

use serde_json::json;

use crate::admin::api_request::ApiRequest;
use crate::admin::portal_administrators::PortalAdministrator;
use crate::admin::questions::{AccessReport, AccessReview};
use crate::admin::reviews::Review;
use crate::admin::when::Past;
use crate::cli::manage;
use crate::cli::review::{Columns, Format, FormatOptions};
use crate::cli::{Failure, output};
use crate::domain::identifier::ProjectId;
use crate::registry::portal::Search;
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
///
/// The portal's administrators come last, with `*` as their project.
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
        let asked = AccessReport { project: self.project, at: self.at, unused_since: self.unused, since: self.since };
        let request = ApiRequest::to(Search::Report, &asked);
        let review = manage::search(request, Target::Any, async |connector| asked.answer(connector).await).await?;
        if self.format.chosen() == Format::Json {
            review.grants.notes.iter().for_each(|note| output::say(format_args!("note: {note}")));
            return Ok(output::json(&review)?);
        }
        let AccessReview { grants: Review { period, items, notes }, portal_administrators } = review;
        let administrators = portal_administrators.into_iter().map(|found| {
            let PortalAdministrator { subject, status, last_used_at } = found;
            json!({"project_id": "*", "subject": subject, "role": "portal_administrator", "status": status, "last_used_at": last_used_at})
        });
        let items = items.iter().map(|grant| json!(grant)).chain(administrators).collect();
        self.format.chosen().print("grants", &Review { period, items, notes }, COLUMNS)
    }
}
