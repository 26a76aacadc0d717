//! Reviews as people ask for them, with times such as `90d` that count from the database's clock.
//! The command line and the portal's API take the same types.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keys::{self, KeyWithUse};
use super::portal_administrators::{self, PortalAdministrator};
use super::reviews::{self, HeldGrant, ReportQuery, Review, UsageQuery};
use super::when::{Future, Past};
use super::{AdminError, session};
use crate::audit::query::usage::Count;
use crate::audit::{Audit, Purpose};
use crate::domain::Invalid;
use crate::domain::identifier::ProjectId;
use crate::domain::subject::Subject;
use crate::store::pg::connect::Connector;

pub async fn now(connector: &Connector) -> Result<Timestamp, AdminError> {
    session::read(connector, async move |session| session.now().await).await
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct KeySearch {
    pub project: Option<ProjectId>,
    pub subject: Option<Subject>,
    /// Part of the id or of the subject, in either case.
    pub search: Option<String>,
    /// Only keys that end by then.
    pub expires_by: Option<Future>,
    /// Only keys that are older than this, and unused since.
    pub unused_since: Option<Past>,
    /// Only keys that were made with the pepper of this fingerprint.
    pub pepper: Option<String>,
    /// Revoked and expired ones too.
    #[serde(default)]
    pub ended: bool,
}

/// How far back to look for uses.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LookBack {
    /// Look for uses only from this time on.
    pub since: Option<Past>,
}

impl KeySearch {
    /// Goes by the portal's record of last uses.
    pub fn filter(&self, now: Timestamp) -> Result<keys::Filter, Invalid> {
        let unused_since = self.unused_since.map(|moment| moment.resolve(now));
        Ok(keys::Filter {
            project: self.project.clone(),
            subject: self.subject.clone(),
            search: self.search.clone(),
            expires_by: self.expires_by.map(|moment| moment.resolve(now)),
            created_by: unused_since,
            no_use_noted_since: unused_since,
            pepper: self.pepper.as_deref().map(str::parse).transpose()?,
            include_ended: self.ended,
        })
    }

    /// Goes by the audit itself.
    pub async fn unused(&self, connector: &Connector, back: &LookBack) -> Result<Review<KeyWithUse>, AdminError> {
        let now = now(connector).await?;
        let filter = keys::Filter { no_use_noted_since: None, ..self.filter(now)? };
        let cutoff = filter.created_by.ok_or_else(|| Invalid::new("give `unused_since`, such as 90d"))?;
        reviews::unused_keys(connector, filter, cutoff, back.since.map(|since| since.resolve(now))).await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AccessReport {
    pub project: Option<ProjectId>,
    /// Now, unless given.
    pub at: Option<Past>,
    /// Only grants that are older than this, and have admitted nothing since.
    pub unused_since: Option<Past>,
    /// Look for uses only from this time on.
    pub since: Option<Past>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AccessReview {
    #[serde(flatten)]
    pub grants: Review<HeldGrant>,
    pub portal_administrators: Vec<PortalAdministrator>,
}

impl AccessReport {
    pub async fn answer(&self, connector: &Connector) -> Result<AccessReview, AdminError> {
        let now = now(connector).await?;
        let at = self.at.map(|at| at.resolve(now));
        let [since, unused_since] = [self.since, self.unused_since].map(|when| Some(when?.resolve(at.unwrap_or(now))));
        let query = ReportQuery { project: self.project.clone(), at, since, unused_since };
        let mut grants = reviews::report(connector, query).await?;
        let (mut portal_administrators, note) =
            portal_administrators::during(connector, grants.period, self.project.as_ref()).await?;
        portal_administrators.retain(|found| unused_since.is_none_or(|cutoff| found.last_used_at < Some(cutoff)));
        grants.notes.extend(note);
        Ok(AccessReview { grants, portal_administrators })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub since: Option<Past>,
    pub until: Option<Past>,
    pub project: Option<ProjectId>,
    pub subject: Option<Subject>,
    /// Any of subject, key, operation and project, with commas. By default, subject.
    pub by: Option<String>,
    /// Leave out the followed requests that the backend failed.
    #[serde(default)]
    pub exclude_failed: bool,
}

impl Usage {
    /// With a `limit`, only that many of the counts.
    pub async fn answer(&self, connector: &Connector, limit: Option<u16>) -> Result<Review<Count>, AdminError> {
        let audit = Audit::open(connector, Purpose::Read).await?;
        let now = audit.now().await?;
        let [since, until] = [self.since, self.until].map(|moment| moment.map(|moment| moment.resolve(now)));
        let by = self.by.as_deref().unwrap_or("subject").split(',').map(|word| word.trim().parse());
        let (by, project, subject) = (by.collect::<Result<_, Invalid>>()?, self.project.clone(), self.subject.clone());
        let counts = reviews::largest_usage(
            &audit,
            UsageQuery { by, since, until, project, subject, exclude_failed: self.exclude_failed },
            limit,
        )
        .await;
        audit.close().await;
        counts
    }
}
