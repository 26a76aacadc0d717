//! The change itself: the plain commands, one after another, in one transaction.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Fate, Holding, HoldingKind, Leaver, Offboard, givers};
use crate::admin::AdminError;
use crate::admin::api_request::ApiRequest;
use crate::admin::change::{self, Change, Edit, Order, Outcome};
use crate::admin::keys::{RevokeKey, RotateKey};
use crate::admin::roles::eligibility::{self, NextVersion, Version};
use crate::admin::roles::{self, requests};
use crate::admin::subjects::{self, DisableSubject};
use crate::domain::Invalid;
use crate::domain::access::Role;
use crate::registry::portal::Write;

const GRANTEES_PER_PART: usize = 200;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Offboarded {
    #[serde(flatten)]
    pub leaver: Leaver,
    /// Never serialized, so that no replay stores them.
    #[serde(default, skip_serializing)]
    tokens: BTreeMap<String, String>,
    #[serde(skip)]
    was_unknown: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct WithTokens {
    #[serde(flatten)]
    pub leaver: Leaver,
    /// The new tokens, by key id. They are shown once, and a replay has none.
    pub tokens: BTreeMap<String, String>,
}

impl From<Offboarded> for WithTokens {
    fn from(Offboarded { leaver, tokens, .. }: Offboarded) -> Self {
        Self { leaver, tokens }
    }
}

impl Change for Offboard {
    type Record = Offboarded;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(Write::Offboard, self))
    }

    fn request(&self) -> Value {
        json!(["subject.offboard", self])
    }

    async fn make(self, edit: &mut Edit) -> Result<Offboarded, AdminError> {
        let mut leaver = Leaver::find(&edit.session, &self.subject).await?;
        self.decide(&mut leaver.items)?;
        if self.rotates() && givers(&leaver.names).contains(&edit.person().to_string()) {
            return Err(AdminError::Forbidden(
                "the leaver would see the new secrets; somebody else has to do this".into(),
            ));
        }
        let was_unknown = subjects::find(&edit.session, &self.subject).await?.is_none() && leaver.items.is_empty();
        DisableSubject { subject: self.subject }.make(edit).await?;
        let (mut tokens, notes) = (BTreeMap::new(), edit.notes.len());
        for item in leaver.items.iter().filter(|item| item.fate != Fate::Keep && item.kind != HoldingKind::Role) {
            end(edit, item).await.map_err(|error| match error {
                AdminError::Forbidden(why) => AdminError::Forbidden(format!("cannot {} {}: {why}", item.fate, item.id)),
                other => other,
            })?;
            tokens.extend(edit.token.take().map(|token| (item.id.clone(), token.expose().to_owned())));
            edit.end_part().await?;
        }
        revoke_roles(edit, &leaver.items).await?;
        // The record says what became of each.
        edit.notes.truncate(notes);
        for item in
            leaver.items.iter().filter(|item| (item.kind, item.fate) == (HoldingKind::Eligibility, Fate::Revoke))
        {
            edit.notes.push(format!(
                "take {} out of `eligible` in its access file, or each apply holds that line back",
                item.id
            ));
            if let Some((project, role)) = item.project_id.as_deref().zip(item.role) {
                requests::end_shifts(edit, &project.parse()?, &item.holder, role).await?;
            }
        }
        note_ownerless_projects(edit, &leaver.items).await?;
        Ok(Offboarded { leaver, tokens, was_unknown })
    }

    async fn carry_out(self, order: Order<'_>) -> Result<Outcome<Offboarded>, AdminError> {
        if order.conditions.expected_version.is_some() {
            return Err(Invalid::new("off-boarding has no version to expect; leave the expected version out").into());
        }
        let (connector, subject) = (order.connector, self.subject.clone());
        let mut outcome = change::commit(order, self).await?;
        if outcome.record.was_unknown {
            outcome.notes.extend(subjects::warn_of_strangers(connector, &[subject]).await);
        }
        Ok(outcome)
    }
}

/// Many to a statement, since every other change waits meanwhile.
async fn revoke_roles(edit: &mut Edit, items: &[Holding]) -> Result<(), AdminError> {
    let mut ending = BTreeMap::<_, Vec<Role>>::new();
    for (project, grantee, role) in items.iter().filter(|item| item.fate == Fate::Revoke).filter_map(Holding::grant) {
        ending.entry((project, grantee)).or_default().push(role);
    }
    for part in Vec::from_iter(ending).chunks(GRANTEES_PER_PART) {
        let mut versions = Vec::new();
        for ((project, grantee), ending) in part {
            let mut holding = roles::holding(&edit.session, &project.parse()?, &grantee.parse()?).await?;
            holding.forget(|held| ending.contains(&held.terms.role));
            holding.live(|held| ending.contains(&held.terms.role)).into_iter().for_each(|held| holding.revoke(held));
            versions.append(&mut holding.next);
        }
        roles::append(edit, &versions).await?;
        edit.end_part().await?;
    }
    Ok(())
}

/// A key or an eligibility.
async fn end(edit: &mut Edit, item: &Holding) -> Result<(), AdminError> {
    let project = item.project_id.as_deref().map(str::parse).transpose()?;
    match (item.kind, item.fate, project) {
        (HoldingKind::Key, Fate::Rotate, project) => {
            RotateKey { id: item.id.parse()?, project, grace: None }.make(edit).await.map(drop)
        }
        (HoldingKind::Key, _, project) => RevokeKey { id: item.id.parse()?, project }.make(edit).await.map(drop),
        (_, _, Some(project)) => {
            let is_it =
                |it: &Version| it.line.subject.to_string() == item.holder && Some(it.line.offer.role) == item.role;
            let ended = |before: Version| NextVersion {
                after: Version { version: before.version + 1, is_live: false, ..before.clone() },
                before: Some(before),
            };
            let found = eligibility::all_in(&edit.session, &[project.as_str()]).await?;
            eligibility::append(edit, &found.into_iter().filter(is_it).map(ended).collect::<Vec<_>>()).await
        }
        (_, _, None) => Err(AdminError::Failed(format!("{} has no project", item.id))),
    }
}

async fn note_ownerless_projects(edit: &mut Edit, items: &[Holding]) -> Result<(), AdminError> {
    let owners = items
        .iter()
        .filter(|item| item.fate == Fate::Revoke && item.kind == HoldingKind::Role && item.role == Some(Role::Owner));
    let projects: BTreeSet<&str> = owners.filter_map(|item| item.project_id.as_deref()).collect();
    let sql = "SELECT ARRAY(SELECT id FROM unnest($1::text[]) id WHERE NOT EXISTS \
               (SELECT FROM ql3.current_grants WHERE project_id = id AND role = 'owner' AND is_live))";
    let ownerless: Vec<String> = edit.session.row(sql, &[&Vec::from_iter(projects)]).await?.try_get(0)?;
    edit.notes.extend(ownerless.iter().map(|project| format!("project {project} now has no owner")));
    Ok(())
}
