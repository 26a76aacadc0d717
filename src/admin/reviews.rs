//! Access reviews: who holds which grants and keys, and when they used them. All of it works under the auditor's login.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keys::{self, KeyRecord, KeyWithUse};
use super::roles::{GrantStatus, eligibility};
use super::{AdminError, projects, session};
use crate::audit::event::Period;
use crate::audit::filter::Filter;
use crate::audit::query::usage::{self, Count, Dimension};
use crate::audit::query::uses;
use crate::audit::{Audit, Purpose, archived};
use crate::domain::Invalid;
use crate::domain::access::Role;
use crate::domain::facts::ProjectState;
use crate::domain::identifier::ProjectId;
use crate::domain::page;
use crate::domain::subject::Subject;
use crate::domain::text::Moment;
use crate::store::pg::connect::Connector;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Report")]
pub struct Review<T> {
    /// The part of the audit that was read. For grants, `until` is also the moment at which they held.
    #[serde(flatten)]
    pub period: Period,
    pub items: Vec<T>,
    /// What the reader might not expect.
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct ReportQuery {
    pub project: Option<ProjectId>,
    /// Now when absent.
    pub at: Option<Timestamp>,
    /// How far back to look for uses. The whole audit when absent.
    pub since: Option<Timestamp>,
    /// Only grants that are older than this, and have admitted nothing since.
    pub unused_since: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct HeldGrant {
    pub project_id: String,
    pub project_state: ProjectState,
    /// A subject or a group.
    pub subject: String,
    pub role: Role,
    pub status: GrantStatus,
    #[schemars(with = "Option<Moment>")]
    pub expires_at: Option<Timestamp>,
    pub version: u32,
    /// For a shift: the person or group whose eligibility allowed it.
    pub eligible_as: Option<String>,
    #[schemars(with = "Moment")]
    pub granted_at: Timestamp,
    /// Absent for a grant that the database's owner wrote by hand.
    pub granted_by: Option<String>,
    pub on_behalf_of: Option<String>,
    pub reason: Option<String>,
    #[schemars(with = "Option<Moment>")]
    pub last_used_at: Option<Timestamp>,
    /// Only the issuer knows a group's members; these are the ones whom the grant has admitted.
    #[serde(default)]
    pub used_by: Vec<String>,
}

/// Who could do what at a moment.
pub async fn report(connector: &Connector, query: ReportQuery) -> Result<Review<HeldGrant>, AdminError> {
    let ReportQuery { project, at, since, unused_since } = query;
    let audit = Audit::open(connector, Purpose::Read).await?;
    let now = audit.now().await?;
    let at = at.unwrap_or(now);
    let period = searched(since, unused_since, at)?;
    let mut notes = retired_note(&audit, unused_since.or(since)).await?;
    notes.extend((at > now).then(|| format!("{at:.0} is yet to come, so this is what will hold if nothing changes")));
    let (mut items, eligible): (Vec<HeldGrant>, _) = session::read(connector, async move |session| {
        if let Some(project) = &project {
            projects::get(session, project).await?;
        }
        let (sql, id) = (include_str!("sql/grants_at.sql"), project.as_ref().map(ProjectId::as_str));
        Ok((session.records(sql, &[&at, &id]).await?, eligibility::notes_at(session, at, project.as_ref()).await?))
    })
    .await?;
    notes.extend(eligible);

    let grants = items.iter().map(|grant| (grant.project_id.as_str(), grant.subject.as_str())).collect();
    let uses = uses::of_grants(&audit, period, grants, false).await?;
    for grant in &mut items {
        let uses = uses.of(&grant.project_id, &grant.subject, grant.role);
        grant.last_used_at = uses.iter().map(|used| used.last_used_at).max();
        grant.used_by = uses.iter().map(|used| used.subject.clone()).collect();
        grant.used_by.sort_unstable();
    }
    if let Some(cutoff) = unused_since {
        items.retain(|grant| grant.granted_at <= cutoff && grant.last_used_at < Some(cutoff));
    }
    Ok(Review { period, items, notes })
}

/// The keys of `filter` that are older than `cutoff` and have authenticated nothing since.
pub async fn unused_keys(
    connector: &Connector,
    filter: keys::Filter,
    cutoff: Timestamp,
    since: Option<Timestamp>,
) -> Result<Review<KeyWithUse>, AdminError> {
    let audit = Audit::open(connector, Purpose::Read).await?;
    let period = searched(since, Some(cutoff), audit.now().await?)?;
    let notes = retired_note(&audit, Some(cutoff)).await?;
    let filter = keys::Filter { created_by: Some(cutoff), ..filter };
    let old_keys = session::read(connector, async move |session| {
        let (mut all, mut next) = (Vec::new(), Some(page::PageRequest::first(page::MAX_LIMIT)));
        while let Some(request) = next {
            let page = keys::list(session, &filter, &request).await?;
            all.extend(page.items);
            next = page.next.map(|after| page::PageRequest { after: Some(after), ..request });
        }
        Ok(all)
    });
    let old_keys: Vec<KeyRecord> = old_keys.await?;
    let ids = old_keys.iter().map(|key| key.credential_id.as_str()).collect();
    let last_uses = uses::of_keys(&audit, period.since, ids).await?;
    let with_use = |key: KeyRecord| KeyWithUse { last_used_at: last_uses.get(&key.credential_id).copied(), key };
    let items = old_keys.into_iter().map(with_use).filter(|key| key.last_used_at < Some(cutoff)).collect();
    Ok(Review { period, items, notes })
}

pub struct UsageQuery {
    pub by: Vec<Dimension>,
    /// When absent, the start of the UTC month in which the period ends.
    pub since: Option<Timestamp>,
    /// Now when absent.
    pub until: Option<Timestamp>,
    pub project: Option<ProjectId>,
    pub subject: Option<Subject>,
    pub exclude_failed: bool,
}

/// Exact counts of admitted requests, or else a refusal. Needs the primary.
pub async fn usage(connector: &Connector, query: UsageQuery) -> Result<Review<Count>, AdminError> {
    largest_usage(&Audit::open(connector, Purpose::Read).await?, query, None).await
}

/// With a `limit`, only that many of the counts.
pub async fn largest_usage(audit: &Audit, query: UsageQuery, limit: Option<u16>) -> Result<Review<Count>, AdminError> {
    let now = audit.now().await?;
    let until = query.until.unwrap_or(now);
    let since = query.since.or_else(|| start_of_month_before(until)).unwrap_or(until);
    let period = searched(Some(since), None, until)?;
    let filter = Filter {
        project: query.project,
        subject: query.subject,
        hides_failed: query.exclude_failed,
        ..Filter::during(period)
    };
    let answer = usage::count(audit, filter, &query.by, limit.map(|limit| i64::from(limit) + 1)).await?;
    if let Some(retired) = answer.archived_until {
        return Err(AdminError::Refused(format!(
            "the rows from before {retired} are in archives, so these counts would be too low; \
             start the period there, and count the rest from the archives"
        )));
    }
    let (mut items, mut notes) = (answer.found, answer.gaps);
    notes.extend((until > now).then(|| "the period has not ended, so these counts may still grow".to_owned()));
    if let Some(limit) = limit.map(usize::from).filter(|limit| items.len() > *limit) {
        items.truncate(limit);
        notes.push(format!(
            "these are only the largest {limit} counts; `tollbook usage` with a database login has them all"
        ));
    }
    Ok(Review { period, items, notes })
}

/// A period that ends on the first of a month covers the month before.
fn start_of_month_before(end: Timestamp) -> Option<Timestamp> {
    let last_moment = end.checked_sub(SignedDuration::from_micros(1)).ok()?.to_zoned_datetime(TimeZone::UTC);
    Some(last_moment.first_of_month().ok()?.start_of_day().ok()?.timestamp())
}

/// The period to search. It reaches back at least to `cutoff`, or something used since then could look unused.
fn searched(since: Option<Timestamp>, cutoff: Option<Timestamp>, until: Timestamp) -> Result<Period, Invalid> {
    if let Some(start) = since.into_iter().chain(cutoff).find(|start| *start > until) {
        return Err(Invalid(format!("the period starts at {start:.0}, which is after its end at {until:.0}")));
    }
    Ok(Period { since: since.map(|since| cutoff.map_or(since, |cutoff| since.min(cutoff))), until: Some(until) })
}

pub(super) async fn retired_note(audit: &Audit, since: Option<Timestamp>) -> Result<Vec<String>, AdminError> {
    let retired = archived::until(audit, since).await?;
    let note = |retired| format!("the rows from before {retired:.0} are in archives, so no use before then is shown");
    Ok(retired.map(note).into_iter().collect())
}
