//! Comparing the grants and eligibilities of a file's projects with the database.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::AccessFile;
use super::applied::{self, AppliedEligibility, AppliedGrant};
use super::file::About;
use super::held::{self, HeldLine};
use super::steps::Steps;
use crate::admin::AdminError;
use crate::admin::roles::eligibility::{self, Eligibility, Version};
use crate::admin::roles::{self, BindingRecord, Held, Holding, Terms, custom};
use crate::admin::session::Session;
use crate::domain::Invalid;
use crate::domain::grant::GrantState;
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;

/// What the file asks for one grantee in one project, what it asked before, and what holds.
#[derive(Default)]
struct Sides<'f> {
    asked: &'f [Terms],
    applied: Vec<Terms>,
    stored: Vec<BindingRecord>,
}

impl Steps {
    pub(super) async fn compare_roles(&mut self, session: &Session, file: &AccessFile) -> Result<(), AdminError> {
        let mut known = custom::names(session).await?;
        self.roles = file.roles.iter().filter(|role| !known.contains(role)).copied().collect();
        known.extend(&self.roles);
        let unknown = file.custom_roles_used.iter().filter(|(role, _)| !known.contains(role));
        match unknown.min_by_key(|(_, line)| **line) {
            Some((role, line)) => {
                let why = format!("there is no role {role}, only {}", custom::choices(*role, &known));
                Err(Invalid(format!("line {line}: {why}; to make it, list it under `roles`")).into())
            }
            None => Ok(()),
        }
    }

    pub(super) async fn compare_grants(&mut self, session: &Session, file: &AccessFile) -> Result<(), AdminError> {
        let (ids, mut grantees) = (file.project_ids(), BTreeMap::<(ProjectId, Grantee), Sides<'_>>::new());
        for (project, grants) in &file.projects {
            for (grantee, asked) in grants {
                grantees.entry((project.clone(), grantee.clone())).or_default().asked = &asked.0;
            }
        }
        for AppliedGrant { project_id, grantee, terms } in applied::grants(session, &ids).await? {
            grantees.entry((project_id, grantee)).or_default().applied.push(terms);
        }
        for binding in roles::all_in(session, &ids).await? {
            grantees.entry((binding.project_id.parse()?, binding.subject.parse()?)).or_default().stored.push(binding);
        }
        let now = session.now().await?;
        for ((project, grantee), sides) in grantees {
            let wanted = self.settle_lines(file, (&project, &grantee), &sides, now);
            // A shift outlives an apply, but not the line that allowed it.
            let is_allowed = |shift: &Held| {
                let grantee = shift.eligible_as.as_ref().and_then(|grantee| grantee.parse().ok());
                grantee.is_some_and(|it| file.eligible.contains_key(&(project.clone(), it, shift.terms.role)))
            };
            let mut holding = Holding::new(project.clone(), grantee, &sides.stored);
            for shift in holding.live(|held| held.eligible_as.is_some() && !is_allowed(held)) {
                holding.revoke(shift);
            }
            make_hold(&mut holding, wanted);
            self.grants.append(&mut holding.next);
        }
        Ok(())
    }

    /// What the grantee is to hold: what its lines ask, less whatever was taken from them by hand.
    fn settle_lines(
        &mut self,
        file: &AccessFile,
        (project, grantee): (&ProjectId, &Grantee),
        Sides { asked, applied, stored }: &Sides<'_>,
        now: Timestamp,
    ) -> Vec<Terms> {
        let is_restored = stored.is_empty() || file.restore.contains(&grantee.to_string());
        let stored = || stored.iter().filter(|grant| grant.eligible_as.is_none());
        let unrevoked: Vec<_> = stored().filter(|it| it.state == GrantState::Active).map(|it| it.terms()).collect();
        let (mut wanted, mut now_applied, mut held_back) = (Vec::new(), BTreeMap::new(), Vec::new());
        for &asked in *asked {
            // A line that has run out grants nothing, and must not hold up the rest of the file.
            let ended = asked.expires_at.filter(|end| *end <= now);
            let is_undone = |line: &&Terms| {
                // Such a line is still in the file, so giving it a later end must restore nothing.
                let asked = if ended.is_some() { **line } else { asked };
                !is_restored && held::undoes_grant(**line, &unrevoked, asked)
            };
            let undone: Vec<_> = applied.iter().filter(|it| it.role.ranks_with(asked.role)).filter(is_undone).collect();
            if let Some(end) = ended {
                self.notes.push(format!("the grant to {grantee} in {project} ended at {end:.0}; its line can go"));
            } else if undone.is_empty() {
                wanted.push(asked);
                now_applied.entry(asked.role).or_insert(asked);
            } else {
                let left = stored().filter(|grant| grant.is_live() && grant.role.ranks_with(asked.role));
                wanted.extend(left.map(|grant| held::lesser_grant(grant.terms(), asked)));
                held_back.push(asked);
            }
            now_applied.extend(undone.into_iter().map(|line| (line.role, *line)));
        }
        let wanted = without_covered(wanted);
        for asked in held_back {
            let left: Vec<_> =
                wanted.iter().filter(|it| it.role.ranks_with(asked.role)).map(Terms::to_string).collect();
            let has_run_out = unrevoked.iter().any(|terms| terms.role.ranks_with(asked.role));
            self.held_back.push(HeldLine {
                line: file.line_of(About::Grant(project.clone(), asked.role), grantee),
                project_id: Some(project.to_string()),
                subject: grantee.to_string(),
                asked: asked.to_string(),
                stays: match (left.is_empty(), has_run_out) {
                    (false, _) => left.join(" and "),
                    (true, true) => "expired".to_owned(),
                    (true, false) => "revoked".to_owned(),
                },
            });
        }
        let line = |terms| AppliedGrant { project_id: project.clone(), grantee: grantee.clone(), terms };
        for old in applied {
            self.applied_grants.replace(Some(line(*old)), now_applied.remove(&old.role).map(line));
        }
        now_applied.into_values().for_each(|new| self.applied_grants.replace(None, Some(line(new))));
        wanted
    }

    pub(super) async fn compare_eligible(&mut self, session: &Session, file: &AccessFile) -> Result<(), AdminError> {
        let key = |it: &Version| (it.line.project_id.clone(), it.line.subject.clone(), it.line.offer.role);
        let stored = eligibility::all_in(session, &file.project_ids()).await?;
        let stored: BTreeMap<_, _> = stored.into_iter().map(|found| (key(&found), found)).collect();
        let applied = BTreeSet::from_iter(applied::eligible(session, &file.project_ids()).await?);
        for key @ (project, grantee, role) in stored.keys().chain(file.eligible.keys()).collect::<BTreeSet<_>>() {
            let (before, asked) = (stored.get(key), file.eligible.get(key));
            let line = AppliedEligibility { project_id: project.clone(), grantee: grantee.clone(), role: *role };
            let (held, was_applied) = (before.and_then(Version::live_offer), applied.get(&line).cloned());
            let is_undone = held.is_none() && was_applied.is_some() && !file.restore.contains(&grantee.to_string());
            self.applied_eligible.replace(was_applied, asked.map(|_| line));
            if let Some(offer) = asked.filter(|_| is_undone) {
                self.held_back.push(HeldLine {
                    line: file.line_of(About::Eligibility(project.clone(), *role), grantee),
                    project_id: Some(project.to_string()),
                    subject: grantee.to_string(),
                    asked: format!("it {offer}"),
                    stays: "ineligible".to_owned(),
                });
            } else if let Some(offer) = asked.or(held.as_ref()).filter(|_| asked != held.as_ref()) {
                let line = Eligibility { project_id: project.clone(), subject: grantee.clone(), offer: offer.clone() };
                let after = Version { line, version: before.map_or(1, |it| it.version + 1), is_live: asked.is_some() };
                self.eligible.push(eligibility::NextVersion { before: before.cloned(), after });
            }
        }
        Ok(())
    }
}

/// Leaves shifts alone. A new grant takes the place of an unwanted one that ranks with it, so that a plan shows a change.
fn make_hold(holding: &mut Holding, mut wanted: Vec<Terms>) {
    let mut unwanted = holding.live(|held| held.eligible_as.is_none());
    unwanted.retain(|held| wanted.extract_if(.., |terms| *terms == held.terms).count() == 0);
    let mut with_replaced = |terms: Terms| {
        let place = unwanted.iter().rposition(|held| held.terms.role.ranks_with(terms.role));
        (terms, place.map(|place| unwanted.remove(place)))
    };
    let grants: Vec<_> = wanted.into_iter().map(&mut with_replaced).collect();
    unwanted.into_iter().for_each(|held| holding.revoke(held));
    grants.into_iter().for_each(|(terms, replaced)| holding.grant(terms, replaced));
}

/// The lowest role first.
fn without_covered(mut all: Vec<Terms>) -> Vec<Terms> {
    all.sort_unstable_by_key(|terms| (terms.role, terms.end()));
    all.dedup();
    all.iter().filter(|terms| !all.iter().any(|other| other != *terms && other.outranks(**terms))).copied().collect()
}
