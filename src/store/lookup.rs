//! Reading the credential and the project's policy, for many requests in one statement.

use std::str::FromStr;

use jiff::Timestamp;
use tokio_postgres::types::{FromSql, Json, Type};
use tokio_postgres::{Error, Row};

use super::batch::{Batcher, Claim, Share};
use super::changes::Position;
use super::metrics::StoreMetrics;
use super::pg::connect::Connection;
use super::pg::database::{Database, Lease, Unavailable};
use super::pg::statement::{OnPrimary, Statement, query};
use crate::domain::access::Role;
use crate::domain::facts::{Caller, Corrupt, Fact, FactQuery, Facts, Project, StoredKey};
use crate::domain::grant::{Grant, GrantState};
use crate::domain::group::GroupId;
use crate::domain::subject::Subject;

/// The conditions on a caller that this release honours. The lookup fences off a caller who is under any other.
const KNOWN_CONDITIONS: &[&str] = &["limit", "key_project", "grant_end"];

pub struct FactLookup(Batcher<FactQuery, (Facts, Position)>);

impl FactLookup {
    pub fn start(database: Database, metrics: &StoreMetrics) -> Self {
        Self(Batcher::start(OnPrimary::new(database, LookUp), metrics.batch_sizes("lookup")))
    }

    /// The facts as they are on the primary at some moment after this call, and the last change by then.
    pub async fn facts(&self, query: FactQuery) -> Result<(Facts, Position), Unavailable> {
        self.facts_for(Share::STRANGERS, query).await
    }

    /// The same, for a caller that the gate knows from its earlier requests.
    pub async fn facts_for(&self, share: Share, query: FactQuery) -> Result<(Facts, Position), Unavailable> {
        self.0.submit(Claim { share, cost: 1 }, query).await
    }
}

struct LookUp;

impl Statement for LookUp {
    type Item = FactQuery;
    type Answer = (Facts, Position);

    async fn run(&self, lease: &Lease, queries: Vec<FactQuery>) -> Result<Vec<Self::Answer>, Error> {
        look_up(&lease.connection, &queries).await
    }
}

/// The facts as a transaction that is open on `connection` sees them.
pub async fn in_transaction(connection: &Connection, query: FactQuery) -> Result<Option<Facts>, Error> {
    Ok(look_up(connection, &[query]).await?.pop().map(|(facts, _)| facts))
}

async fn look_up(connection: &Connection, queries: &[FactQuery]) -> Result<Vec<(Facts, Position)>, Error> {
    let (key_ids, digest_lists, (subject_types, subject_ids)): (Vec<_>, Vec<_>, (Vec<_>, Vec<_>)) = queries
        .iter()
        .map(|query| match &query.caller {
            Caller::Key(id) => (Some(id.as_str()), None, (None, None)),
            Caller::ImportedKey(digests) => (None, Some(digests.lines()), (None, None)),
            Caller::Subject(subject) => (None, None, (Some(subject.kind().as_str()), Some(subject.id()))),
        })
        .collect();
    let project_ids: Vec<_> = queries.iter().map(|query| query.project.as_ref().map(|id| id.as_str())).collect();
    let group_lists: Vec<_> = queries.iter().map(group_list).collect();
    let rows = query(
        connection,
        "SELECT * FROM ql3.look_up_facts_v2($1, $2, $3, $4, $5, $6, $7)",
        &[
            (&key_ids, Type::TEXT_ARRAY),
            (&subject_types, Type::TEXT_ARRAY),
            (&subject_ids, Type::TEXT_ARRAY),
            (&project_ids, Type::TEXT_ARRAY),
            (&group_lists, Type::TEXT_ARRAY),
            (&digest_lists, Type::TEXT_ARRAY),
            (&KNOWN_CONDITIONS, Type::TEXT_ARRAY),
        ],
    )
    .await?;
    rows.iter().map(|row| Ok((read_facts(row)?, Position(row.try_get("change_stamp")?)))).collect()
}

/// A group's id has no control character, so a line break can part them.
fn group_list(query: &FactQuery) -> Option<String> {
    let ids: Vec<_> = query.groups.as_slice().iter().map(GroupId::id).collect();
    (query.project.is_some() && !ids.is_empty()).then(|| ids.join("\n"))
}

/// A row that makes no sense is that request's trouble alone, not its batch's.
fn read_facts(row: &Row) -> Result<Facts, Error> {
    Ok(Facts {
        read_at: row.try_get("read_at")?,
        key: versioned(row, "key_version", |version| read_key(row, version)),
        subject: versioned(row, "subject_version", |_| word(row, "subject_state")),
        is_limited: row.try_get("is_limited")?,
        project: versioned(row, "project_version", |version| {
            Ok(Project { version, state: word(row, "project_state")? })
        }),
        grants: read_grants(row),
    })
}

fn read_key(row: &Row, version: i32) -> Result<StoredKey, Corrupt> {
    let subject = Subject::new(word(row, "key_subject_type")?, value(row, "key_subject_id")?);
    Ok(StoredKey {
        id: word(row, "key_id")?,
        version,
        state: word(row, "key_state")?,
        subject: subject.ok().filter(|subject| subject.kind().can_hold_credentials()).ok_or(Corrupt)?,
        digest: word(row, "secret_digest")?,
        pepper_fingerprint: value(row, "pepper_fingerprint")?,
        not_before: value(row, "not_before")?,
        expires_at: value(row, "expires_at")?,
        project: value::<Option<&str>>(row, "key_project_id")?.map(str::parse).transpose().map_err(|_| Corrupt)?,
    })
}

fn read_grants(row: &Row) -> Result<Box<[Grant]>, Corrupt> {
    let own = versioned(row, "binding_version", |version| {
        let (state, role) = (word(row, "binding_state")?, word(row, "binding_role")?);
        Ok(Grant { group: None, version, state, role, expires_at: value(row, "binding_expires_at")? })
    })?;
    let mut grants = Vec::from_iter(own);
    for column in ["kept_grants", "group_grants"] {
        if let Some(Json(rows)) = value(row, column)? {
            add_grants(&mut grants, rows, None)?;
        }
    }
    Ok(grants.into())
}

#[derive(serde::Deserialize)]
struct GrantRow {
    group_id: Option<String>,
    version: i32,
    state: GrantState,
    role: Role,
    expires_at: Option<Timestamp>,
    /// The same grantee's other grants.
    kept: Option<Vec<GrantRow>>,
}

fn add_grants(grants: &mut Vec<Grant>, rows: Vec<GrantRow>, of: Option<&GroupId>) -> Result<(), Corrupt> {
    for GrantRow { group_id, version, state, role, expires_at, kept } in rows {
        let group = group_id.map(|id| GroupId::new(&id)).transpose().map_err(|_| Corrupt)?.or_else(|| of.cloned());
        add_grants(grants, kept.unwrap_or_default(), group.as_ref())?;
        grants.push(Grant { group, version, state, role, expires_at });
    }
    Ok(())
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
