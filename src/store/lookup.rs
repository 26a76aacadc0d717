//! Reading the credential and the project's policy, for many requests in one statement.

use std::str::FromStr;

use tokio_postgres::types::{FromSql, Type};
use tokio_postgres::{Client, Error, Row};

use super::batch::{Batcher, Statement};
use super::database::{Database, Unavailable};
use super::metrics::StoreMetrics;
use crate::domain::facts::{Binding, Caller, Corrupt, Fact, FactQuery, Facts, Project, StoredKey};
use crate::domain::subject::Subject;

pub struct FactLookup(Batcher<LookUp>);

impl FactLookup {
    pub fn start(database: Database, metrics: &StoreMetrics) -> Self {
        Self(Batcher::start(database, metrics.batch_sizes("lookup")))
    }

    /// The facts as they are on the primary at some moment after this call.
    pub async fn facts(&self, query: FactQuery) -> Result<Facts, Unavailable> {
        self.0.submit(query).await
    }
}

struct LookUp;

impl Statement for LookUp {
    type Item = FactQuery;
    type Answer = Facts;

    async fn run(client: &Client, queries: Vec<FactQuery>) -> Result<Vec<Facts>, Error> {
        let (key_ids, (subject_types, subject_ids)): (Vec<_>, (Vec<_>, Vec<_>)) = queries
            .iter()
            .map(|query| match &query.caller {
                Caller::Key(id) => (Some(id.as_str()), (None, None)),
                Caller::Subject(subject) => (None, (Some(subject.kind().as_str()), Some(subject.id()))),
            })
            .collect();
        let project_ids: Vec<_> = queries.iter().map(|query| query.project.as_ref().map(|id| id.as_str())).collect();
        let rows = client
            .query_typed(
                "SELECT * FROM ql3.look_up_facts($1, $2, $3, $4)",
                &[
                    (&key_ids, Type::TEXT_ARRAY),
                    (&subject_types, Type::TEXT_ARRAY),
                    (&subject_ids, Type::TEXT_ARRAY),
                    (&project_ids, Type::TEXT_ARRAY),
                ],
            )
            .await?;
        rows.iter().map(read_facts).collect()
    }
}

/// A row that makes no sense is that request's trouble alone, not its batch's.
fn read_facts(row: &Row) -> Result<Facts, Error> {
    Ok(Facts {
        now: row.try_get("read_at")?,
        key: versioned(row, "key_version", |version| {
            let subject = Subject::new(word(row, "key_subject_type")?, value(row, "key_subject_id")?);
            Ok(StoredKey {
                version,
                state: word(row, "key_state")?,
                subject: subject.ok().filter(|subject| subject.kind().can_hold_credentials()).ok_or(Corrupt)?,
                digest: word(row, "secret_digest")?,
                pepper_fingerprint: value(row, "pepper_fingerprint")?,
                not_before: value(row, "not_before")?,
                expires_at: value(row, "expires_at")?,
            })
        }),
        subject: versioned(row, "subject_version", |_| word(row, "subject_state")),
        project: versioned(row, "project_version", |version| {
            Ok(Project { version, state: word(row, "project_state")? })
        }),
        binding: versioned(row, "binding_version", |version| {
            Ok(Binding { version, state: word(row, "binding_state")?, role: word(row, "binding_role")? })
        }),
        stamp: row.try_get("stamp")?,
    })
}

/// A fact is there exactly when its version is.
fn versioned<T>(row: &Row, column: &str, read: impl FnOnce(i32) -> Result<T, Corrupt>) -> Fact<T> {
    value::<Option<i32>>(row, column)?.map(|version| if version > 0 { read(version) } else { Err(Corrupt) }).transpose()
}

fn value<'a, T: FromSql<'a>>(row: &'a Row, column: &str) -> Result<T, Corrupt> {
    row.try_get(column).map_err(|_| Corrupt)
}

fn word<T: FromStr>(row: &Row, column: &str) -> Result<T, Corrupt> {
    value::<&str>(row, column)?.parse().map_err(|_| Corrupt)
}
