//! What it would take to make the database match a file.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::AccessFile;
use super::held::HeldLine;
use super::steps::Steps;
use crate::admin::roles::eligibility::{self, Offer, Version};
use crate::admin::roles::{self, Terms};
use crate::admin::session;
use crate::admin::{AdminError, limits, reviews, subjects};
use crate::audit::event::Period;
use crate::audit::query::uses::{self, GrantUse};
use crate::audit::{Audit, Purpose};
use crate::domain::access::Role;
use crate::domain::limit::Limit;
use crate::domain::subject::Subject;
use crate::domain::text::Moment;
use crate::store::pg::connect::Connector;

/// How far back a plan looks for uses, unless it is told.
pub const USES_SINCE: &str = "30d";

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    pub create_projects: Vec<String>,
    #[serde(default)]
    pub create_roles: Vec<Role>,
    pub grants: Vec<GrantChange>,
    #[serde(default)]
    pub eligible: Vec<EligibilityChange>,
    pub disable: Vec<String>,
    pub limits: Vec<LimitChange>,
    #[serde(default)]
    pub held_back: Vec<HeldLine>,
    /// Of `disable`, those that the database did not know.
    #[serde(skip)]
    pub(super) strangers: Vec<Subject>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct GrantChange {
    pub project_id: String,
    /// A subject or a group.
    pub subject: String,
    pub before: Option<Terms>,
    pub after: Option<Terms>,
    /// Where a plan takes something away: who was admitted by this grant lately, and to what.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uses: Option<Vec<GrantUse>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct EligibilityChange {
    pub project_id: String,
    /// A person or a group.
    pub subject: String,
    pub before: Option<Offer>,
    pub after: Option<Offer>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LimitChange {
    pub subject: String,
    pub before: Limit,
    pub after: Limit,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlanWithUses {
    #[serde(flatten)]
    pub plan: Plan,
    #[schemars(with = "Moment")]
    pub uses_since: Timestamp,
    pub notes: Vec<String>,
}

impl Plan {
    pub(super) fn of(steps: &Steps) -> Self {
        let grant = |next: &roles::NextVersion| GrantChange {
            project_id: next.project.to_string(),
            subject: next.grantee.to_string(),
            before: next.before.as_ref().filter(|held| held.is_live).map(|held| held.terms),
            after: next.after.is_live.then_some(next.after.terms),
            uses: None,
        };
        let eligibility = |eligibility::NextVersion { before, after }: &eligibility::NextVersion| EligibilityChange {
            project_id: after.line.project_id.to_string(),
            subject: after.line.subject.to_string(),
            before: before.as_ref().and_then(Version::live_offer),
            after: after.live_offer(),
        };
        let limit = |next: &limits::NextVersion| LimitChange {
            subject: next.subject.to_string(),
            before: next.former(),
            after: next.limit.clone(),
        };
        Self {
            create_projects: steps.projects.iter().map(ToString::to_string).collect(),
            create_roles: steps.roles.clone(),
            grants: steps.grants.iter().map(grant).collect(),
            eligible: steps.eligible.iter().map(eligibility).collect(),
            disable: steps.disable.iter().map(ToString::to_string).collect(),
            limits: steps.limits.iter().map(limit).collect(),
            held_back: steps.held_back.clone(),
            strangers: steps.strangers.clone(),
        }
    }

    pub fn changes(&self) -> usize {
        let created = self.create_projects.len() + self.create_roles.len();
        created + self.grants.len() + self.eligible.len() + self.disable.len() + self.limits.len()
    }
}

impl GrantChange {
    /// Whether it removes the grant, lowers its role or brings its end forward.
    pub fn takes_away(&self) -> bool {
        self.before.is_some_and(|before| self.after.is_none_or(|after| !after.outranks(before)))
    }
}

/// Changes nothing, and works under the auditor's login.
pub async fn plan(connector: &Connector, file: AccessFile, uses_since: Timestamp) -> Result<PlanWithUses, AdminError> {
    let steps = session::read(connector, async move |session| Steps::find(session, &file).await).await?;
    let (mut plan, mut notes) = (Plan::of(&steps), steps.notes);
    notes.extend(subjects::warn_of_strangers(connector, &plan.strangers).await);

    let losses: Vec<&mut GrantChange> = plan.grants.iter_mut().filter(|change| change.takes_away()).collect();
    if !losses.is_empty() {
        let audit = Audit::open(connector, Purpose::Read).await?;
        let grants = losses.iter().map(|change| (change.project_id.as_str(), change.subject.as_str())).collect();
        let uses = uses::of_grants(&audit, Period { since: Some(uses_since), until: None }, grants, true).await?;
        for change in losses {
            change.uses = change.before.map(|lost| uses.of(&change.project_id, &change.subject, lost.role).to_vec());
        }
        notes.extend(reviews::retired_note(&audit, Some(uses_since)).await?);
    }
    Ok(PlanWithUses { plan, uses_since, notes })
}
