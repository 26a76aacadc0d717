//! `tollbook history`, and the history that each `show` ends with.

use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::manage::{self, ListOptions};
use super::{Failure, destination, output};
use crate::admin::api_request::ApiRequest;
use crate::admin::ledger::{self, Entry, Filter, Row};
use crate::admin::roles::{Terms, eligibility};
use crate::admin::session::Session;
use crate::admin::{AdminError, keys, limits};
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;
use crate::domain::page::{Page, PageRequest};
use crate::registry::portal::Read;
use crate::support::shell::quoted;

const CHANGES_SHOWN: u16 = 20;

/// List who changed which project, subject, key, role or limit, newest first
///
/// This reads the change ledger alone, so a login in tollbook_auditor may run it too.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook history
  tollbook history --key billing-prod
  tollbook history --project payments --subject user:sso:ada --json")]
pub struct Args {
    /// Only this project, with its roles and its limit
    #[arg(long, value_name = "ID")]
    project: Option<ProjectId>,
    /// Only this subject with its keys, roles and limit, or this group's roles
    #[arg(long, value_name = "TYPE:ID")]
    subject: Option<Grantee>,
    /// Only this key
    #[arg(long, value_name = "ID")]
    key: Option<String>,
    #[command(flatten)]
    list: ListOptions,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        let Self { project, subject, key, list } = self;
        let key = key.as_deref().map(keys::parse_id).transpose().map_err(|invalid| manage::failure(invalid.into()))?;
        let page = list.read(Read::History, &Filter { project, subject, key }, ledger::history).await?;
        list.print("changes", &page, table)
    }
}

#[derive(clap::Args)]
pub struct ShowOptions {
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

impl ShowOptions {
    /// Prints one thing and its latest changes. `request` asks the portal for what `get` reads.
    pub async fn show<T: Serialize + DeserializeOwned>(
        self,
        filter: Filter,
        request: ApiRequest,
        get: impl AsyncFnOnce(&Session) -> Result<T, AdminError>,
        fields: impl FnOnce(T) -> Vec<(&'static str, String)>,
    ) -> Result<(), Failure> {
        #[derive(Serialize)]
        struct Shown<T> {
            #[serde(flatten)]
            record: T,
            history: Page<Row>,
        }
        let latest = PageRequest::first(CHANGES_SHOWN);
        let shown = match destination::portal() {
            Some(portal) => {
                let record = portal.ask(request).await.map_err(manage::failure)?;
                let history = portal.ask(ApiRequest::to(Read::History, &filter).and(&latest)).await;
                Shown { record, history: history.map_err(manage::failure)? }
            }
            None => {
                let shown = manage::read(async |session| {
                    let history = ledger::history(session, &filter, &latest).await?;
                    Ok(Shown { record: get(session).await?, history })
                });
                shown.await?
            }
        };
        if self.json {
            return Ok(output::json(&shown)?);
        }
        output::fields(fields(shown.record))?;
        if !shown.history.items.is_empty() {
            output::line("")?;
            table(&shown.history.items)?;
        }
        if let Some(next) = shown.history.next {
            output::say(format_args!("For earlier changes: tollbook history {} --after {next}", options(&filter)));
        }
        Ok(())
    }
}

fn options(filter: &Filter) -> String {
    let options = [
        filter.project.as_ref().map(|project| format!("--project {project}")),
        filter.subject.as_ref().map(|subject| format!("--subject {}", quoted(&subject.to_string()))),
        filter.key.as_ref().map(|key| format!("--key {key}")),
    ];
    options.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn table(rows: &[Row]) -> io::Result<()> {
    let cells = |Row { changed_at, actor, on_behalf_of, reason, entry, .. }: &Row| {
        let who = on_behalf_of.as_ref().map_or(actor.clone(), |person| format!("{actor} for {person}"));
        let what = describe(entry) + &reason.as_ref().map(|reason| format!(", reason: {reason}")).unwrap_or_default();
        [output::time(*changed_at), who, entry.action.clone(), entry.version.to_string(), what]
    };
    output::table(["WHEN", "WHO", "ACTION", "VERSION", "WHAT"], rows.iter().map(cells))
}

fn describe(entry: &Entry) -> String {
    let (whom, project) = (output::or_dash(entry.grantee()), output::or_dash(entry.project_id.as_ref()));
    match entry.action.split_once('.').unwrap_or_default() {
        ("role", "create") => output::or_dash(entry.after.get("role").and_then(Value::as_str)),
        ("role", "eligible") => {
            format!("{whom} in {project} {}", output::or_dash(eligibility::from_ledger(&entry.after)))
        }
        ("role", _) => {
            let terms = |fields: &Value| output::or_dash(Terms::deserialize(fields).ok());
            let was_held = |before: &&Value| before.get("state").is_some_and(|state| state == "active");
            let replaced = entry.before.as_ref().filter(was_held).map(terms).filter(|old| *old != terms(&entry.after));
            let replaced = replaced.map(|old| format!(" (was {old})")).unwrap_or_default();
            format!("{whom} as {} in {project}{replaced}", terms(&entry.after))
        }
        ("approval", "request") => {
            format!("{whom} asks for {} in {project}", output::or_dash(entry.after.get("role").and_then(Value::as_str)))
        }
        ("limit", "set") => format!("{whom} to {}", limits::from_ledger(&entry.after)),
        ("project", _) => project,
        _ => match entry.credential_id.as_ref().or(entry.approval_id.as_ref()) {
            Some(id) => format!("{id} of {whom}"),
            None => whom,
        },
    }
}
