//! `tollbook key list`

use super::cells;
use crate::admin::when::{Future, Past};
use crate::admin::{keys, reviews};
use crate::cli::manage::{self, ListOptions, failure};
use crate::cli::review::{self, Columns, Format};
use crate::cli::{Failure, output};
use crate::domain::Invalid;
use crate::domain::identifier::ProjectId;
use crate::domain::subject::Subject;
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
        if let Some(unused) = self.unused {
            return self.list_unused(unused).await;
        }
        let page = manage::read(async |session| {
            keys::list(session, &self.filter(session.now().await?)?, &self.options.page()).await
        });
        self.options.print("keys", &page.await?, |keys| {
            output::table(["KEY", "SUBJECT", "STATUS", "VERSION", "EXPIRES", "PROJECT"], keys.iter().map(cells))
        })
    }

    async fn list_unused(self, unused: Past) -> Result<(), Failure> {
        let (connector, now) = review::connect(Target::Any).await?;
        let filter = self.filter(now).map_err(|invalid| failure(invalid.into()))?;
        let since = self.since.map(|since| since.resolve(now));
        let found = reviews::unused_keys(&connector, filter, unused.resolve(now), since).await.map_err(failure)?;
        let format = self.format.unwrap_or(if self.options.json { Format::Json } else { Format::Table });
        format.print("keys", &found, UNUSED_COLUMNS)
    }

    fn filter(&self, now: jiff::Timestamp) -> Result<keys::Filter, Invalid> {
        Ok(keys::Filter {
            subject: self.subject.clone(),
            project: self.project.clone(),
            created_by: None,
            search: None,
            no_use_noted_since: None,
            expires_by: self.expiring.map(|when| when.resolve(now)),
            pepper: self.pepper.as_deref().map(str::parse).transpose()?,
            include_ended: self.all,
        })
    }
}
