//! The lines of access files as they were last applied. Only an apply writes them, so whatever gives less than
//! its line was lowered by hand, whether on the command line, in the portal or over gRPC.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::ROWS_PER_STATEMENT;
use crate::admin::AdminError;
use crate::admin::change::Edit;
use crate::admin::roles::Terms;
use crate::admin::session::Session;
use crate::domain::access::Role;
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;
use crate::domain::limit::Limit;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct AppliedGrant {
    pub project_id: ProjectId,
    pub grantee: Grantee,
    #[serde(flatten)]
    pub terms: Terms,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AppliedEligibility {
    pub project_id: ProjectId,
    pub grantee: Grantee,
    pub role: Role,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct AppliedLimit {
    pub subject: String,
    pub rates: Limit,
    /// See [`super::AccessFile::identity`].
    pub file: Option<String>,
}

pub async fn grants(session: &Session, projects: &[&str]) -> Result<Vec<AppliedGrant>, AdminError> {
    session.records("SELECT * FROM ql3.applied_grants WHERE project_id = ANY($1)", &[&projects]).await
}

pub async fn eligible(session: &Session, projects: &[&str]) -> Result<Vec<AppliedEligibility>, AdminError> {
    session.records("SELECT * FROM ql3.applied_eligibilities WHERE project_id = ANY($1)", &[&projects]).await
}

/// By subject.
pub async fn limits(session: &Session) -> Result<HashMap<String, AppliedLimit>, AdminError> {
    let lines: Vec<AppliedLimit> = session.records("SELECT * FROM ql3.applied_limits", &[]).await?;
    Ok(lines.into_iter().map(|line| (line.subject.clone(), line)).collect())
}

pub trait Line: Serialize + PartialEq + Sync {
    const TABLE: &str;
    const KEY: &str;
}

impl Line for AppliedGrant {
    const TABLE: &str = "ql3.applied_grants";
    const KEY: &str = "project_id, grantee, role";
}

impl Line for AppliedEligibility {
    const TABLE: &str = "ql3.applied_eligibilities";
    const KEY: &str = "project_id, grantee, role";
}

impl Line for AppliedLimit {
    const TABLE: &str = "ql3.applied_limits";
    const KEY: &str = "subject";
}

/// The lines that an apply forgets, and those that it remembers.
pub struct Updates<L> {
    old: Vec<L>,
    new: Vec<L>,
}

impl<L> Default for Updates<L> {
    fn default() -> Self {
        Self { old: Vec::new(), new: Vec::new() }
    }
}

impl<L: Line> Updates<L> {
    pub fn replace(&mut self, old: Option<L>, new: Option<L>) {
        if old != new {
            self.old.extend(old);
            self.new.extend(new);
        }
    }

    pub async fn store(&self, edit: &mut Edit) -> Result<(), AdminError> {
        let (table, key) = (L::TABLE, L::KEY);
        let given = format!("jsonb_populate_recordset(NULL::{table}, $1)");
        let forget = format!("DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {given})");
        for (sql, lines) in [(forget, &self.old), (format!("INSERT INTO {table} SELECT * FROM {given}"), &self.new)] {
            for lines in lines.chunks(ROWS_PER_STATEMENT) {
                edit.session.execute(&sql, &[&serde_json::to_value(lines)?]).await?;
                edit.end_part().await?;
            }
        }
        Ok(())
    }
}
