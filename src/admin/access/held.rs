//! A line that would give back what was taken away by hand is held back.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::admin::roles::Terms;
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

/// Whether `asked` would give back some of `applied` that none of the `unrevoked` grants gives. Their roles rank together.
pub fn undoes_grant(applied: Terms, unrevoked: &[Terms], asked: Terms) -> bool {
    !unrevoked.iter().any(|stored| stored.outranks(lesser_grant(applied, asked)))
}

/// The same for a limit.
pub fn undoes_limit(applied: &Limit, stored: &Limit, asked: &Limit) -> bool {
    Unit::ALL.iter().any(|&unit| stored.most(unit) < applied.most(unit).min(asked.most(unit)))
}

/// A line that is held back still takes away whatever it would.
pub fn lesser_grant(one: Terms, other: Terms) -> Terms {
    Terms { role: one.role.min(other.role), expires_at: one.expires_at.into_iter().chain(other.expires_at).min() }
}

pub fn lesser_limit(one: &Limit, other: &Limit) -> Limit {
    let rates = Unit::ALL.iter().map(|&unit| Rate { requests: one.most(unit).min(other.most(unit)), unit });
    // Each unit comes once.
    Limit::new(rates.filter(|rate| rate.requests != u64::MAX).collect()).unwrap_or_else(|_| one.clone())
}
