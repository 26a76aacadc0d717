//! A line that would give back what was taken away by hand is held back.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::admin::AdminError;
use crate::admin::roles::{BindingRecord, Terms};
use crate::admin::session::Session;
use crate::domain::access::Role;
use crate::domain::grant::GrantState;
use crate::domain::grantee::Grantee;
use crate::domain::limit::{Limit, Rate, Unit};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HeldLine {
    /// Its number in the file.
    pub line: u64,
    /// `None` for a limit.
    pub project_id: Option<String>,
    /// A subject or a group.
    pub subject: String,
    /// What the line would give.
    pub asked: String,
    /// What holds instead.
    pub stays: String,
}

impl fmt::Display for HeldLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, subject, asked, stays, .. } = self;
        match &self.project_id {
            Some(project) => write!(f, "{subject} in {project}")?,
            None => write!(f, "limit of {subject}")?,
        }
        write!(f, ": stays {stays} after a change by hand, though line {line} says {asked}")
    }
}

/// Whether `asked` gives more than `stored`, in a respect in which that has been lowered since `applied`.
pub async fn undoes_grant(
    session: &Session,
    applied: Terms,
    stored: &BindingRecord,
    asked: Terms,
) -> Result<bool, AdminError> {
    let undoes = |state, terms: Terms| {
        state == GrantState::Revoked
            || terms.role < applied.role.min(asked.role)
            || end(terms) < end(applied).min(end(asked))
    };
    let is_undone = undoes(stored.state, stored.terms());
    if !is_undone || stored.state == GrantState::Revoked || stored.role <= applied.role {
        return Ok(is_undone);
    }
    // A higher role for a while takes nothing away, and gives nothing back. So the version beneath it decides.
    #[derive(Deserialize)]
    struct Version {
        state: GrantState,
        #[serde(flatten)]
        terms: Terms,
    }
    let sql = "SELECT state, role, expires_at FROM ql3.grant_versions \
               WHERE (project_id, grantee_type, grantee_id) = ($1, $2, $3) AND (state = 'revoked' OR role = ANY($4)) \
               ORDER BY version DESC LIMIT 1";
    let grantee: Grantee = stored.subject.parse()?;
    let no_higher: Vec<_> =
        Role::BUILT_IN.iter().filter(|role| **role <= applied.role).map(|role| role.as_str()).collect();
    let beneath = session.records(sql, &[&stored.project_id, &grantee.kind(), &grantee.id(), &no_higher]).await?.pop();
    Ok(beneath.is_none_or(|Version { state, terms }| undoes(state, terms)))
}

/// The same for a limit.
pub fn undoes_limit(applied: &Limit, stored: &Limit, asked: &Limit) -> bool {
    Unit::ALL.iter().any(|&unit| most(stored, unit) < most(applied, unit).min(most(asked, unit)))
}

/// A line that is held back still takes away whatever it would.
pub fn lesser_grant(one: Terms, other: Terms) -> Terms {
    Terms { role: one.role.min(other.role), expires_at: one.expires_at.into_iter().chain(other.expires_at).min() }
}

pub fn lesser_limit(one: &Limit, other: &Limit) -> Limit {
    let rates = Unit::ALL.iter().map(|&unit| Rate { requests: most(one, unit).min(most(other, unit)), unit });
    // Each unit comes once.
    Limit::new(rates.filter(|rate| rate.requests != u64::MAX).collect()).unwrap_or_else(|_| one.clone())
}

pub fn end(terms: Terms) -> Timestamp {
    terms.expires_at.unwrap_or(Timestamp::MAX)
}

fn most(limit: &Limit, unit: Unit) -> u64 {
    limit.rates().iter().find(|rate| rate.unit == unit).map_or(u64::MAX, |rate| rate.requests)
}
