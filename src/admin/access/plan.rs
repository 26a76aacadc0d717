//! What it would take to make the database match a file.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::AccessFile;
use crate::admin::roles::{self, BindingRecord, Terms};
use crate::admin::session::{self, Session};
use crate::admin::{AdminError, limits, projects, reviews, subjects};
use crate::audit::event::Period;
use crate::audit::query::uses::{self, GrantUse};
use crate::audit::{Audit, Purpose};
use crate::domain::facts::{ProjectState, SubjectState};
use crate::domain::grant::GrantState;
use crate::domain::identifier::ProjectId;
use crate::domain::limit::Limit;
use crate::domain::subject::Subject;
use crate::store::pg::connect::Connector;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub create_projects: Vec<String>,
    pub grants: Vec<GrantChange>,
    pub disable: Vec<String>,
    pub limits: Vec<LimitChange>,
    /// Of `disable`, those that the database did not know.
    #[serde(skip)]
    pub(super) strangers: Vec<Subject>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GrantChange {
    pub project_id: String,
    /// A subject or a group.
    pub subject: String,
    pub before: Option<Terms>,
    pub after: Option<Terms>,
    /// Where a plan takes something away: who was admitted by this grant lately, and to what.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uses: Option<Vec<GrantUse>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LimitChange {
    pub subject: String,
    pub before: Limit,
    pub after: Limit,
}

#[derive(Debug, Serialize)]
pub struct PlanWithUses {
    #[serde(flatten)]
    pub plan: Plan,
    pub uses_since: Timestamp,
    pub notes: Vec<String>,
}

impl Plan {
    pub fn changes(&self) -> usize {
        self.create_projects.len() + self.grants.len() + self.disable.len() + self.limits.len()
    }
}

impl GrantChange {
    /// Whether it removes the grant, lowers its role or brings its end forward.
    pub fn takes_away(&self) -> bool {
        let end = |terms: Terms| terms.expires_at.unwrap_or(Timestamp::MAX);
        self.before
            .is_some_and(|before| self.after.is_none_or(|after| after.role < before.role || end(after) < end(before)))
    }
}

/// Changes nothing, and works under the auditor's login.
pub async fn plan(connector: &Connector, file: AccessFile, uses_since: Timestamp) -> Result<PlanWithUses, AdminError> {
    let steps = session::read(connector, async move |session| Steps::find(session, &file).await).await?;
    let (mut plan, mut notes) = (steps.describe(), steps.notes);
    notes.extend(subjects::warn_of_strangers(connector, &plan.strangers).await);

    let losses: Vec<&mut GrantChange> = plan.grants.iter_mut().filter(|change| change.takes_away()).collect();
    if !losses.is_empty() {
        let audit = Audit::open(connector, Purpose::Read).await?;
        let grants = losses.iter().map(|change| (change.project_id.as_str(), change.subject.as_str())).collect();
        let mut uses = uses::of_grants(&audit, Period { since: Some(uses_since), until: None }, grants, true).await?;
        for change in losses {
            change.uses = Some(uses.remove(&(change.project_id.clone(), change.subject.clone())).unwrap_or_default());
        }
        notes.extend(reviews::retired_note(&audit, Some(uses_since)).await?);
    }
    Ok(PlanWithUses { plan, uses_since, notes })
}

/// The writes that a plan describes.
#[derive(Default)]
pub(super) struct Steps {
    pub projects: Vec<ProjectId>,
    pub grants: Vec<roles::NextVersion>,
    pub disable: Vec<Subject>,
    pub limits: Vec<limits::NextVersion>,
    pub notes: Vec<String>,
    strangers: Vec<Subject>,
}

impl Steps {
    pub async fn find(session: &Session, file: &AccessFile) -> Result<Self, AdminError> {
        let mut steps = Self::default();
        steps.compare_grants(session, file).await?;
        steps.compare_projects(session, file).await?;
        steps.compare_subjects(session, file).await?;
        steps.compare_limits(session, file).await?;
        Ok(steps)
    }

    async fn compare_grants(&mut self, session: &Session, file: &AccessFile) -> Result<(), AdminError> {
        let ids: Vec<&str> = file.projects.keys().map(ProjectId::as_str).collect();
        let mut stored = HashMap::new();
        for binding in roles::all_in(session, &ids).await? {
            stored.insert((binding.project_id.parse()?, binding.subject.parse()?), binding);
        }
        let now = session.now().await?;
        for (project, grants) in &file.projects {
            for (grantee, &terms) in grants {
                // A line that has run out grants nothing, and must not hold up the rest of the file.
                if let Some(end) = terms.expires_at.filter(|end| *end <= now) {
                    self.notes.push(format!("the grant to {grantee} in {project} ended at {end:.0}; its line can go"));
                    continue;
                }
                let (project, grantee) = (project.clone(), grantee.clone());
                let before = stored.remove(&(project.clone(), grantee.clone()));
                if before.as_ref().and_then(live_terms) != Some(terms) {
                    self.grants.push(roles::NextVersion { project, grantee, before, terms, state: GrantState::Active });
                }
            }
        }
        for ((project, grantee), binding) in stored {
            if let Some(terms) = live_terms(&binding) {
                let (before, state) = (Some(binding), GrantState::Revoked);
                self.grants.push(roles::NextVersion { project, grantee, before, terms, state });
            }
        }
        self.grants.sort_unstable_by(|a, b| (&a.project, &a.grantee).cmp(&(&b.project, &b.grantee)));
        Ok(())
    }

    async fn compare_projects(&mut self, session: &Session, file: &AccessFile) -> Result<(), AdminError> {
        let stored = projects::all(session).await?;
        let states: HashMap<_, _> = stored.iter().map(|project| (project.project_id.as_str(), project.state)).collect();
        for id in file.projects.keys() {
            match states.get(id.as_str()) {
                None => self.projects.push(id.clone()),
                Some(ProjectState::Archived) if self.grants.iter().any(|grant| grant.project == *id) => {
                    self.notes.push(format!("project {id} is archived, so only read-only permissions apply"));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    async fn compare_subjects(&mut self, session: &Session, file: &AccessFile) -> Result<(), AdminError> {
        let granted = self.grants.iter().filter(|grant| grant.state == GrantState::Active);
        let granted: BTreeSet<&Subject> = granted.filter_map(|grant| grant.grantee.subject()).collect();
        let asked: Vec<&Subject> = granted.iter().copied().chain(&file.disabled).collect();
        let stored = subjects::among(session, &asked).await?;
        let states: HashMap<_, _> = stored.into_iter().map(|found| (found.subject, found.state)).collect();
        let state = |subject: &Subject| states.get(&subject.to_string()).copied();

        for subject in file.disabled.iter().filter(|subject| state(subject) != Some(SubjectState::Disabled)) {
            self.disable.push(subject.clone());
            if state(subject).is_none() {
                self.strangers.push(subject.clone());
            }
        }
        for subject in granted.into_iter().filter(|subject| !file.disabled.contains(*subject)) {
            if state(subject) == Some(SubjectState::Disabled) {
                self.notes.push(format!("{subject} is disabled and stays so: a file never enables a subject"));
            }
        }
        Ok(())
    }

    async fn compare_limits(&mut self, session: &Session, file: &AccessFile) -> Result<(), AdminError> {
        if file.limits.is_empty() {
            return Ok(());
        }
        let stored = limits::all(session).await?;
        let mut stored: HashMap<_, _> = stored.into_iter().map(|found| (found.subject.clone(), found)).collect();
        for (subject, limit) in &file.limits {
            let next = limits::NextVersion {
                before: stored.remove(&subject.to_string()),
                subject: subject.clone(),
                limit: limit.clone(),
            };
            if next.former() != next.limit {
                self.limits.push(next);
            }
        }
        Ok(())
    }

    pub fn describe(&self) -> Plan {
        let grant = |next: &roles::NextVersion| GrantChange {
            project_id: next.project.to_string(),
            subject: next.grantee.to_string(),
            before: next.before.as_ref().and_then(live_terms),
            after: (next.state == GrantState::Active).then_some(next.terms),
            uses: None,
        };
        let limit = |next: &limits::NextVersion| LimitChange {
            subject: next.subject.to_string(),
            before: next.former(),
            after: next.limit.clone(),
        };
        Plan {
            create_projects: self.projects.iter().map(ToString::to_string).collect(),
            grants: self.grants.iter().map(grant).collect(),
            disable: self.disable.iter().map(ToString::to_string).collect(),
            limits: self.limits.iter().map(limit).collect(),
            strangers: self.strangers.clone(),
        }
    }
}

fn live_terms(binding: &BindingRecord) -> Option<Terms> {
    binding.is_live().then(|| binding.terms())
}
