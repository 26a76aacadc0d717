//! `tollbook subject offboard`

use std::io;

use anyhow::anyhow;
use serde_json::json;

use super::manage::{self, ChangeOptions, Wording, failure};
use super::{Failure, destination, output, pepper};
use crate::admin::api_request::ApiRequest;
use crate::admin::change::{Effect, Outcome};
use crate::admin::leaving::{self, Fate, Holding, Leaver, Offboard, WithTokens};
use crate::registry::portal::Search;
use crate::store::pg::connect::Target;

/// Show all that somebody holds or has handed out, through any chain, and end it
///
/// Without --apply this changes nothing, and shows what would become of each key and role. With it,
/// one transaction disables the subject, revokes its own keys and roles, and revokes or rotates every
/// key whose secret it saw. The rest of what it handed out is kept, unless you choose otherwise.
#[derive(clap::Args)]
#[command(
    mut_arg("expected_version", |arg| arg.hide(true)),
    after_help = "\
Examples:
  tollbook subject offboard user:sso:ada
  tollbook subject offboard user:sso:ada --rotate till --revoke shop/user:sso:eve --apply --reason HR-88"
)]
pub struct Args {
    #[command(flatten)]
    asked: Offboard,
    /// Make the changes
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    options: ChangeOptions,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        if self.apply { self.carry_out().await } else { self.show().await }
    }

    async fn show(self) -> Result<(), Failure> {
        let request = ApiRequest::to(Search::Leaver, &json!({"subject": self.asked.subject}));
        let survey = manage::search(request, Target::Primary, async |connector| {
            leaving::survey(connector, &self.asked.subject).await
        });
        let mut found = survey.await?;
        self.asked.decide(&mut found.leaver.items).map_err(|invalid| failure(invalid.into()))?;
        found.notes.iter().for_each(|note| output::say(format_args!("note: {note}")));
        if self.options.json {
            return Ok(output::json(&found)?);
        }
        let Leaver { subject, names, items } = &found.leaver;
        let last_seen = found.last_seen_at.map_or("not in the audit".to_owned(), output::time);
        output::fields(names.iter().map(|name| ("Name", name.to_string())).chain([("Last seen", last_seen)]))?;
        if !items.is_empty() {
            let row = |item: &Holding| {
                cells(item)
                    .into_iter()
                    .chain([output::or_dash(item.last_used_at.map(output::time)), item.fate.to_string()])
            };
            let heading = HEADING.iter().chain(&["LAST USED", "ON APPLY"]).map(|name| (*name).to_owned()).collect();
            output::line("")?;
            output::aligned(std::iter::once(heading).chain(items.iter().map(|item| row(item).collect::<Vec<_>>())))?;
        }
        output::say(format_args!("Nothing changed. To disable {subject} and do this, add --apply."));
        Ok(())
    }

    async fn carry_out(self) -> Result<(), Failure> {
        let Self { asked, options, .. } = self;
        let pepper = (asked.rotates() && destination::portal().is_none()).then(pepper::current).transpose()?;
        let Outcome { effect, record, token, notes } = options.apply_with(pepper, asked).await?;
        let outcome = Outcome { effect, record: WithTokens::from(record), token, notes };
        let WithTokens { leaver: Leaver { subject, items, .. }, tokens } = &outcome.record;
        let [revoked, rotated, kept] =
            [Fate::Revoke, Fate::Rotate, Fate::Keep].map(|fate| items.iter().filter(|item| item.fate == fate).count());
        let shown_once = if tokens.is_empty() { "" } else { " Keep the new tokens: they are shown only once." };
        let wording = Wording {
            changed: format!("Off-boarded {subject}: {revoked} revoked, {rotated} rotated, {kept} kept.{shown_once}"),
            unchanged: format!("{subject} is already off-boarded."),
        };
        let print = || {
            if effect == Effect::Changed && !options.json && !items.is_empty() {
                done(&outcome.record)?;
            }
            options.report(&outcome, wording)
        };
        print().map_err(|error| match tokens.is_empty() {
            true => error.into(),
            false => {
                let ids = tokens.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                anyhow!("it is done, but the new tokens could not be printed ({error}); rotate these again: {ids}")
                    .into()
            }
        })
    }
}

const HEADING: [&str; 7] = ["KIND", "ID", "HOLDER", "ROLE", "EXPIRES", "TIE", "GIVEN BY"];

fn cells(item: &Holding) -> [String; 7] {
    [
        item.kind.to_string(),
        item.id.clone(),
        item.holder.clone(),
        output::or_dash(item.role.as_ref()),
        item.expires_at.map_or("never".to_owned(), output::time),
        item.tie.to_string(),
        output::or_dash(item.given_by.as_ref()),
    ]
}

fn done(WithTokens { leaver, tokens }: &WithTokens) -> io::Result<()> {
    let row = |item: &Holding| {
        let fate = match item.fate {
            Fate::Keep => "kept",
            Fate::Rotate => "rotated",
            Fate::Revoke => "revoked",
        };
        [item.kind.to_string(), item.id.clone(), fate.to_owned(), output::or_dash(tokens.get(&item.id))]
    };
    output::table(["KIND", "ID", "NOW", "NEW TOKEN"], leaver.items.iter().map(row))
}
