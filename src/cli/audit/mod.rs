//! `tollbook audit`, and what its commands share.

mod acknowledge;
mod checkpoint;
mod evidence;
mod export;
mod keygen;
mod lines;
mod list;
mod maintain;
mod new_log;
mod prove;
mod seal;
mod show;
mod summary;
mod unrepeated;
mod verify;
mod verify_proof;

use std::net::IpAddr;

use serde::Serialize;

use super::Failure;
use super::manage::{failure, one_of};
use crate::admin::api_request::ApiRequest;
use crate::admin::keys;
use crate::admin::when::Past;
use crate::audit::event::Period;
use crate::audit::filter::{Filter, Param};
use crate::audit::{Audit, Purpose};
use crate::domain::identifier::{KeyId, OperationId, ProjectId};
use crate::domain::reason::{Outcome, Reason};
use crate::domain::result::Ending;
use crate::domain::subject::Subject;
use crate::registry::portal::Search;
use crate::store::pg::connect::{Connector, Target};

/// Search, export, seal, prove, verify and retire the audit
///
/// `seal` and `maintain` need a login in tollbook_archivist, and `acknowledge` and `new-log` the database's
/// owner. The rest also work in tollbook_auditor and tollbook_admin.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::Args),
    Show(show::Args),
    Summary(summary::Args),
    Export(export::Args),
    Keygen(keygen::Args),
    Seal(seal::Args),
    Checkpoint(checkpoint::Args),
    Prove(prove::Args),
    Verify(verify::Args),
    Acknowledge(acknowledge::Args),
    NewLog(new_log::Args),
    Maintain(maintain::Args),
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        match self.command {
            Command::List(args) => args.run().await,
            Command::Show(args) => args.run().await,
            Command::Summary(args) => args.run().await,
            Command::Export(args) => args.run().await,
            Command::Keygen(args) => args.run(),
            Command::Seal(args) => args.run().await,
            Command::Checkpoint(args) => args.run().await,
            Command::Prove(args) => args.run().await,
            Command::NewLog(args) => args.run().await,
            Command::Verify(args) => args.run().await,
            Command::Acknowledge(args) => args.run().await,
            Command::Maintain(args) => args.run().await,
        }
    }
}

#[derive(clap::Args, Serialize)]
struct PeriodOptions {
    /// Only from this time on: 2h, 7d, yesterday, 2027-01-31 or 2027-01-31T09:00:00Z
    #[arg(long, value_name = "WHEN")]
    since: Option<Past>,
    /// Only before this time
    #[arg(long, value_name = "WHEN")]
    until: Option<Past>,
}

impl PeriodOptions {
    async fn resolve(&self, audit: &Audit) -> Result<Period, Failure> {
        let now = audit.now().await.map_err(failure)?;
        let [since, until] = [self.since, self.until].map(|moment| moment.map(|moment| moment.resolve(now)));
        if let Some((since, until)) = since.zip(until).filter(|(since, until)| since >= until) {
            return Err(Failure::Usage(format!("--since ({since:.0}) must be earlier than --until ({until:.0})")));
        }
        Ok(Period { since, until })
    }
}

// Serialized, these are the query of the portal's searches.
#[derive(clap::Args, Serialize)]
struct FilterOptions {
    #[command(flatten)]
    #[serde(flatten)]
    period: PeriodOptions,
    /// Only this subject
    #[arg(long, value_name = "TYPE:ID")]
    subject: Option<Subject>,
    /// Only this project
    #[arg(long, value_name = "ID")]
    project: Option<ProjectId>,
    /// Only this operation, such as run.list
    #[arg(long, value_name = "NAME")]
    operation: Option<OperationId>,
    /// Only this outcome
    #[arg(long, value_parser = one_of(Outcome::ALL, Outcome::as_str))]
    outcome: Option<Outcome>,
    /// Only this reason, such as key_revoked
    #[arg(long, value_name = "CODE", value_parser = one_of(Reason::ALL, Reason::as_str), hide_possible_values = true)]
    reason: Option<Reason>,
    /// Only this API key: requests made with it, refusals that name it, and changes to it
    #[arg(long, value_name = "ID")]
    key: Option<String>,
    /// Only this caller's address, on routes that record it
    #[arg(long, value_name = "ADDRESS")]
    source_ip: Option<IpAddr>,
    /// Only this value of a path parameter, on routes that record it; may be repeated
    #[arg(long = "param", value_name = "NAME=VALUE")]
    #[serde(rename = "param")]
    params: Vec<Param>,
    /// Only MCP messages with this method, such as tools/call
    #[arg(long, value_name = "METHOD")]
    mcp_method: Option<String>,
    /// Leave out admitted MCP messages that only connect, ping, list, cancel, close or answer the server
    #[arg(long)]
    no_handshakes: bool,
    /// Only followed requests with this result
    #[arg(long, value_parser = one_of(Ending::ALL, Ending::as_str))]
    result: Option<Ending>,
}

impl FilterOptions {
    fn api_request(&self, search: Search) -> Result<ApiRequest, Failure> {
        self.key()?;
        Ok(ApiRequest::to(search, self).and(&serde_json::json!({ "portal": true })))
    }

    /// Parsed here, because clap would repeat a whole token in its error.
    fn key(&self) -> Result<Option<KeyId>, Failure> {
        self.key.as_deref().map(keys::parse_id).transpose().map_err(|invalid| failure(invalid.into()))
    }

    async fn resolve(self, audit: &Audit) -> Result<Filter, Failure> {
        let key = self.key()?;
        let Self {
            period,
            subject,
            project,
            operation,
            outcome,
            reason,
            key: _,
            source_ip,
            params,
            mcp_method,
            no_handshakes,
            result,
        } = self;
        Ok(Filter {
            period: period.resolve(audit).await?,
            subject,
            project,
            operation,
            outcome,
            key,
            reason,
            source_ip,
            params,
            mcp_method,
            hides_handshakes: no_handshakes,
            result,
            ..Filter::default()
        })
    }
}

/// A standby will do.
async fn open_to_read() -> Result<Audit, Failure> {
    Audit::open(&Connector::from_env(Target::Any)?, Purpose::Read).await.map_err(failure)
}

async fn open_to_keep() -> Result<Audit, Failure> {
    Audit::open(&Connector::from_env(Target::Primary)?, Purpose::Maintain).await.map_err(failure)
}
