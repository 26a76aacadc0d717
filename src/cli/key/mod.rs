//! `tollbook key`

mod file;
mod import;
mod list;

use anyhow::anyhow;

use super::history::ShowOptions;
use super::manage::{ChangeOptions, Wording};
use super::{Failure, destination, output, pepper};
use crate::admin::api_request::ApiRequest;
use crate::admin::change::{Change, Effect};
use crate::admin::expiry::Expiry;
use crate::admin::keys::{self, IssueKey, KeyRecord, KeyWithUse, RevokeAllKeys, RevokeKey, RevokedKeys, RotateKey};
use crate::admin::ledger;
use crate::admin::when::{Future, expiry};
use crate::domain::access::Role;
use crate::domain::identifier::{KeyId, ProjectId};
use crate::domain::key_bounds::Network;
use crate::domain::subject::Subject;
use crate::registry::portal::Read;
use crate::support::plural::counted;

const IDS_SHOWN: usize = 20;

/// Issue, rotate, revoke and list API keys
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook key issue api_app:billing --id billing-prod
  tollbook key list --expiring 14d
  tollbook key revoke billing-prod")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

// Key ids are taken as text, because clap would print a token that was pasted in place of one.
#[derive(clap::Subcommand)]
enum Command {
    /// Make a key and print its token, once
    ///
    /// The token alone goes to stdout. It is stored nowhere. Needs TOLLBOOK_PEPPER.
    #[command(after_help = "\
Examples:
  token=$(tollbook key issue api_app:billing)
  tollbook key issue agent:triage --id triage-1 --expires 12h
  tollbook key issue api_app:reports --role viewer --from 203.0.113.0/24")]
    Issue {
        /// Whose key it is: a user, api_app, mcp_client or agent, which is added if it is new
        #[arg(value_name = "TYPE:ID")]
        subject: Subject,
        /// The key's public name, which is part of its token [default: a random one]
        #[arg(long)]
        id: Option<String>,
        /// A duration (12h, 2w, 1y), a date or time (2027-01-31 is its first moment, in UTC), or never [default: 90d]
        #[arg(long, value_name = "WHEN", value_parser = expiry)]
        expires: Option<Expiry>,
        /// Make the key work in this project only, whatever other roles its subject has
        #[arg(long, value_name = "ID")]
        project: Option<ProjectId>,
        /// Give the key only those of its subject's permissions that this role, built in or custom, has too
        #[arg(long)]
        role: Option<Role>,
        /// Make the key work only from this address or range; repeat it, or list several with commas
        #[arg(long, value_name = "RANGE", value_delimiter = ',')]
        from: Vec<Network>,
        #[command(flatten)]
        options: ChangeOptions,
    },
    /// Print a new token with the same lifetime, and end the old one
    ///
    /// The key keeps its project, role and addresses. Needs TOLLBOOK_PEPPER.
    #[command(after_help = "\
Examples:
  token=$(tollbook key rotate billing-prod)
  token=$(tollbook key rotate billing-prod --grace 24h)")]
    Rotate {
        #[command(flatten)]
        target: Target,
        /// Let the old token work for this long, or until this time [default: it ends at once]
        #[arg(long, value_name = "WHEN")]
        grace: Option<Future>,
    },
    /// End a key for good, from its next request on
    #[command(after_help = "Example:\n  tollbook key revoke billing-prod")]
    Revoke(Target),
    /// Revoke all of a subject's keys at once
    ///
    /// To keep it from getting new ones too, disable the subject. The expected version is the subject's.
    #[command(after_help = "Example:\n  tollbook key revoke-all api_app:billing")]
    RevokeAll {
        /// Whose keys to revoke
        #[arg(value_name = "TYPE:ID")]
        subject: Subject,
        #[command(flatten)]
        options: ChangeOptions,
    },
    Import(import::Args),
    /// List the keys that are neither revoked nor expired
    #[command(after_help = "\
Examples:
  tollbook key list --subject api_app:billing --all
  tollbook key list --expiring 14d --json
  tollbook key list --unused 90d --format csv")]
    List(list::List),
    /// Show a key, when it was last used, and the latest changes to it
    #[command(after_help = "Example:\n  tollbook key show billing-prod")]
    Show {
        /// The key's id
        id: String,
        #[command(flatten)]
        options: ShowOptions,
    },
}

#[derive(clap::Args)]
struct Target {
    /// The key's id: the ID in ql3c_ID_SECRET
    id: String,
    #[command(flatten)]
    options: ChangeOptions,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        match self.command {
            Command::Issue { subject, id, expires, project, role, from, options } => {
                let (id, expiry) = (id.as_deref().map(key_id).transpose()?, expires.unwrap_or_else(Expiry::for_keys));
                hand_over(options, "Issued", IssueKey { subject, id, expiry, project, role, from }).await
            }
            Command::Rotate { target: Target { id, options }, grace } => {
                hand_over(options, "Rotated", RotateKey { id: key_id(&id)?, project: None, grace }).await
            }
            Command::Revoke(Target { id, options }) => {
                let wording = |key: &KeyRecord| Wording {
                    changed: format!("Revoked key {id} of {}.", key.subject),
                    unchanged: format!("Key {id} is already revoked."),
                };
                options.run(RevokeKey { id: key_id(&id)?, project: None }, wording).await
            }
            Command::RevokeAll { subject, options } => {
                let outcome = options.apply(RevokeAllKeys::of(subject)).await?;
                let RevokedKeys { subject, revoked } = &outcome.record;
                let which = if revoked.len() > IDS_SHOWN { counted(revoked.len(), "key") } else { revoked.join(", ") };
                let changed = format!("Revoked every key of {subject}: {which}.");
                Ok(options.report(
                    &outcome,
                    Wording { changed, unchanged: format!("{subject} has no key left to revoke.") },
                )?)
            }
            Command::Import(import) => match destination::portal() {
                Some(portal) => Err(destination::needs_database(portal)),
                None => import.run().await,
            },
            Command::List(list) => list.run().await,
            Command::Show { id, options } => show(key_id(&id)?, options).await,
        }
    }
}

/// The token is printed only once its key is committed, so whoever reads it can use it at once.
async fn hand_over(options: ChangeOptions, done: &str, change: impl Change<Record = KeyRecord>) -> Result<(), Failure> {
    let pepper = destination::portal().is_none().then(pepper::current).transpose()?;
    let outcome = options.apply_with(pepper, change).await?;
    let KeyRecord { credential_id: id, subject, expires_at, project_id, bounds, grace_until, .. } = &outcome.record;
    let only = project_id.as_ref().map(|project| format!(", for project {project} only")).unwrap_or_default();
    let expiry = expires_at.map_or("never expires".to_owned(), |end| format!("expires at {}", output::time(end)));
    let bounds = if bounds.is_none() { String::new() } else { format!(" ({bounds})") };
    let grace = grace_until.map(|end| format!(" The old token works until {}.", output::time(end))).unwrap_or_default();
    let changed = format!(
        "{done} key {id} of {subject}{only}{bounds}. It {expiry}.{grace} Keep the token: it is shown only once."
    );
    options.report(&outcome, Wording { changed, unchanged: String::new() }).map_err(|error| {
        anyhow!(
            "key {id} is stored, but its token could not be printed ({error}); `tollbook key rotate {id}` makes another"
        )
    })?;
    if outcome.effect == Effect::Replayed {
        output::say(format_args!("The token is not shown again. If it was lost: tollbook key rotate {id}"));
    }
    Ok(())
}

async fn show(id: KeyId, options: ShowOptions) -> Result<(), Failure> {
    let filter = ledger::Filter { key: Some(id.clone()), ..Default::default() };
    let fields = |KeyWithUse { key, last_used_at }| {
        let last_used = last_used_at.map_or("not in the audit".to_owned(), output::time);
        let listed =
            ["Key", "Subject", "Status", "Version", "Expires", "Project", "Bounds"].into_iter().zip(cells(&key));
        listed
            .chain(key.grace_until.map(|end| ("Old token", format!("works until {}", output::time(end)))))
            .chain([
                ("Valid from", output::time(key.not_before)),
                ("Issued by", output::or_dash(key.issued_by.as_ref())),
                ("Last used", last_used),
                ("Pepper", key.pepper_fingerprint),
            ])
            .collect()
    };
    let request = ApiRequest::to(Read::Key, &serde_json::json!({ "id": id }));
    options.show(filter, request, async |session| keys::get_with_use(session, &id).await, fields).await
}

fn cells(key: &KeyRecord) -> [String; 7] {
    let expires = key.expires_at.map_or("never".to_owned(), output::time);
    [
        key.credential_id.clone(),
        key.subject.clone(),
        key.status.to_string(),
        key.version.to_string(),
        expires,
        output::or_dash(key.project_id.as_ref()),
        output::or_dash(Some(&key.bounds).filter(|bounds| !bounds.is_none())),
    ]
}

fn key_id(text: &str) -> Result<KeyId, Failure> {
    keys::parse_id(text).map_err(|invalid| Failure::Usage(invalid.0))
}
