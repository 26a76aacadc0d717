//! Off-boarding: all that somebody holds or has handed out, and ending it together with their own access.
//!
//! Disabling a person ends nothing that they made. Their programs' keys go on working, and so do the roles that they
//! granted. The ledger names who made each, so the chain can be followed from there.

mod choices;
mod offboard;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::choices::Offboard;
pub use self::offboard::WithTokens;
use super::session::{self, Session};
use super::{AdminError, noted_uses, people, reviews, subjects};
use crate::audit::event::Period;
use crate::audit::query::uses;
use crate::audit::{Audit, Purpose};
use crate::domain::access::Role;
use crate::domain::subject::{Subject, SubjectType};
use crate::domain::text::Moment;
use crate::domain::vocabulary;
use crate::store::pg::connect::Connector;
use crate::support::plural::counted;
use crate::support::shell::quoted;

/// All of them are ended while other changes wait.
const MAX_HOLDINGS: usize = 5_000;
const MAX_REMINDERS: usize = 20;

vocabulary!(HoldingKind, "a kind of holding" { Key = "key", Role = "role", Eligibility = "eligibility", });

vocabulary!(
    /// What the leaver has to do with a key or a role.
    Tie, "a tie" {
        Own = "own",
        /// They were given its token, or a program was whose token they had then.
        SawSecret = "saw_secret",
        /// By them, or by somebody whom they let administer the project.
        HandedOut = "handed_out",
    }
);

vocabulary!(
    #[derive(Default)]
    Fate, "a holding's fate" { #[default] Keep = "keep", Rotate = "rotate", Revoke = "revoke", }
);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Holding {
    pub kind: HoldingKind,
    /// A key's id, or else `PROJECT/GRANTEE`.
    pub id: String,
    /// A subject or a group.
    pub holder: String,
    pub project_id: Option<String>,
    pub role: Option<Role>,
    #[schemars(with = "Option<Moment>")]
    pub expires_at: Option<Timestamp>,
    pub tie: Tie,
    /// The link before this one in the chain.
    pub given_by: Option<String>,
    /// Looked for only before anything is changed.
    #[schemars(with = "Option<Moment>")]
    pub last_used_at: Option<Timestamp>,
    /// What off-boarding does to it.
    #[serde(default)]
    pub fate: Fate,
}

impl Holding {
    /// Of a role: its project, its grantee and its name.
    fn grant(&self) -> Option<(&str, &str, Role)> {
        Some((self.project_id.as_deref()?, &self.holder, self.role.filter(|_| self.kind == HoldingKind::Role)?))
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Leaver {
    pub subject: Subject,
    /// The subject, and a person's other names and their agents.
    pub names: Vec<Subject>,
    pub items: Vec<Holding>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LeaverWithUses {
    #[serde(flatten)]
    pub leaver: Leaver,
    /// Their own last request, under any name.
    #[schemars(with = "Option<Moment>")]
    pub last_seen_at: Option<Timestamp>,
    pub notes: Vec<String>,
}

impl Leaver {
    async fn find(session: &Session, subject: &Subject) -> Result<Self, AdminError> {
        let names = people::names(session, subject).await?;
        let (own, givers): (Vec<_>, _) = (names.iter().map(Subject::to_string).collect(), givers(&names));
        let sql = include_str!("../sql/holdings.sql");
        let items: Vec<Holding> = session.records(sql, &[&own, &givers, &(MAX_HOLDINGS as i64 + 1)]).await?;
        if items.len() > MAX_HOLDINGS {
            return Err(AdminError::Refused(format!(
                "over {MAX_HOLDINGS} keys and roles come from {subject}, which is too many for one transaction; \
                 disable it, and end some with `key revoke-all` or an access file first"
            )));
        }
        Ok(Self { subject: subject.clone(), names, items })
    }
}

/// As for approvals, the database login `ada` is taken for the person `user:sso:ada`.
fn givers(names: &[Subject]) -> Vec<String> {
    let users = names.iter().filter(|name| name.kind() == SubjectType::User);
    let logins = users.map(|user| format!("system:db:{}", user.id().split_once(':').map_or(user.id(), |(_, id)| id)));
    names.iter().map(Subject::to_string).chain(logins).collect()
}

/// Changes nothing, and works under the auditor's login.
pub async fn survey(connector: &Connector, subject: &Subject) -> Result<LeaverWithUses, AdminError> {
    let asked = subject.clone();
    let (mut leaver, is_new, mut notes, noted_until) = session::read(connector, async move |session| {
        let is_new = subjects::find(session, &asked).await?.is_none();
        let reach = people::describe_reach(session, &asked).await?;
        let mut leaver = Leaver::find(session, &asked).await?;
        let uses = noted_uses::of_grants(session, leaver.items.iter().filter_map(Holding::grant).collect()).await?;
        for (item, last_used_at) in leaver.items.iter_mut().filter(|item| item.grant().is_some()).zip(uses) {
            item.last_used_at = last_used_at;
        }
        // Where there are several names, the survey lists them anyway.
        let notes = Vec::from_iter(reach.filter(|_| leaver.names.len() == 1));
        Ok((leaver, is_new, notes, noted_uses::known_until(session).await?))
    })
    .await?;

    let audit = Audit::open(connector, Purpose::Read).await?;
    let keys = leaver.items.iter().filter(|item| item.kind == HoldingKind::Key).map(|key| key.id.as_str());
    let keys = uses::of_keys(&audit, None, keys.collect()).await?;
    let grants = leaver.items.iter().filter_map(Holding::grant).map(|(project, grantee, _)| (project, grantee));
    let grants = uses::of_grants(&audit, Period { since: noted_until, until: None }, grants.collect(), false).await?;
    for item in &mut leaver.items {
        item.last_used_at = match item.grant() {
            Some((project, grantee, role)) => {
                grants.of(project, grantee, role).iter().map(|used| used.last_used_at).chain(item.last_used_at).max()
            }
            None => keys.get(&item.id).copied().filter(|_| item.kind == HoldingKind::Key),
        };
    }
    let last_seen_at = uses::last_seen(&audit, &leaver.names).await?;
    if is_new && last_seen_at.is_none() && leaver.items.is_empty() {
        notes.push(format!(
            "nothing is known of {subject}; check its spelling (a person's id is usually the token's `sub`)"
        ));
    }
    notes.extend(reviews::retired_note(&audit, None).await?);
    audit.close().await;
    Offboard::of(subject.clone()).decide(&mut leaver.items)?;
    Ok(LeaverWithUses { leaver, last_seen_at, notes })
}

/// For whoever has just disabled these subjects. It runs after the commit, so that no lock-out waits for it.
pub(super) async fn remind(connector: &Connector, subjects: &[Subject]) -> Vec<String> {
    if subjects.is_empty() {
        return Vec::new();
    }
    let asked: Vec<_> = subjects.iter().take(MAX_REMINDERS).cloned().collect();
    let found = session::read(connector, async move |session| {
        let mut notes = Vec::new();
        for subject in &asked {
            let leaver = Leaver::find(session, subject).await?;
            let handed_out = || leaver.items.iter().filter(|item| item.tie != Tie::Own);
            let keys = handed_out().filter(|item| item.kind == HoldingKind::Key).count();
            let counts =
                [(keys, "key"), (handed_out().count() - keys, "role")].into_iter().filter(|(count, _)| *count > 0);
            let counts: Vec<_> = counts.map(|(count, thing)| counted(count, thing)).collect();
            if !counts.is_empty() {
                let (what, name) = (counts.join(" and "), quoted(&subject.to_string()));
                notes.push(format!(
                    "what {subject} handed out still works: {what}; see `tollbook subject offboard {name}`"
                ));
            }
        }
        Ok(notes)
    });
    let unchecked = "what was handed out may still work; see `tollbook subject offboard`";
    match found.await {
        Ok(notes) => notes
            .into_iter()
            .chain((subjects.len() > MAX_REMINDERS).then(|| format!("for the rest, {unchecked}")))
            .collect(),
        Err(_) => vec![unchecked.to_owned()],
    }
}
