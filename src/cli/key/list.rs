//! `tollbook key list`

use super::cells;
use crate::admin::api_request::ApiRequest;
use crate::admin::keys::{self, Fingerprint};
use crate::admin::questions::{KeySearch, LookBack};
use crate::admin::when::{Future, Past};
use crate::cli::manage::{self, ListOptions, failure};
use crate::cli::review::{Columns, Format};
use crate::cli::{Failure, output};
use crate::domain::identifier::ProjectId;
use crate::domain::subject::Subject;
use crate::registry::portal::{Read, Search};
use crate::store::pg::connect::Target;

const UNUSED_COLUMNS: Columns<'_> = Columns {
    table: &["credential_id", "subject", "status", "expires_at", "last_used_at"],
    csv: &["credential_id", "subject", "project_id", "status", "version", "not_before", "expires_at", "last_used_at"],
};

#[derive(clap::Args)]
pub struct List {
    /// Only this subject's keys
    #[arg(long, value_name = "TYPE:ID")]
    subject: Option<Subject>,
    /// Only keys that were issued for this project
    #[arg(long, value_name = "ID")]
    project: Option<ProjectId>,
    /// Only keys that expire within this time (14d) or by this date
    #[arg(long, value_name = "WHEN")]
    expiring: Option<Future>,
    /// Only keys made with this pepper; `tollbook pepper status` lists the fingerprints
    #[arg(long, value_name = "FINGERPRINT")]
    pepper: Option<String>,
    /// Revoked and expired keys too
    #[arg(long)]
    all: bool,
    /// Only keys that are at least this old (90d) and were not used in that time, all on one page
    #[arg(long, value_name = "WHEN", conflicts_with_all = ["limit", "after"])]
    unused: Option<Past>,
    /// Look for last uses only from this time on, which is quicker [default: the whole audit]
    #[arg(long, value_name = "WHEN", requires = "unused")]
    since: Option<Past>,
    /// How to print the unused keys
    #[arg(long, value_enum, requires = "unused", conflicts_with = "json")]
    format: Option<Format>,
    #[command(flatten)]
    options: ListOptions,
}

impl List {
    pub async fn run(self) -> Result<(), Failure> {
        let Self { subject, project, expiring, pepper, all, unused, since, format, options } = self;
        // Checked here, since what is mistaken for it may be the pepper itself.
        pepper.as_deref().map(str::parse::<Fingerprint>).transpose().map_err(|invalid| failure(invalid.into()))?;
        let asked = KeySearch {
            project,
            subject,
            search: None,
            expires_by: expiring,
            unused_since: unused,
            pepper,
            ended: all,
        };
        if unused.is_some() {
            let back = LookBack { since };
            let request = ApiRequest::to(Search::UnusedKeys, &asked).and(&back);
            let found = manage::search(request, Target::Any, async |connector| asked.unused(connector, &back).await);
            let format = format.unwrap_or(if options.json { Format::Json } else { Format::Table });
            return format.print("keys", &found.await?, UNUSED_COLUMNS);
        }
        let page = options.read(Read::Keys, &asked, async |session, asked, page| {
            keys::list(session, &asked.filter(session.now().await?)?, page).await
        });
        options.print("keys", &page.await?, |keys| {
            output::table(
                ["KEY", "SUBJECT", "STATUS", "VERSION", "EXPIRES", "PROJECT", "BOUNDS"],
                keys.iter().map(cells),
            )
        })
    }
}
