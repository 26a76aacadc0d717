//! Reading the credential and the project's policy, for many requests in one statement.

use std::str::FromStr;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio_postgres::types::{FromSql, Json, ToSql, Type};
use tokio_postgres::{Error, Row};

use super::batch::{Batcher, Claim, Share};
use super::changes::Position;
use super::metrics::StoreMetrics;
use super::pg::connect::Connection;
use super::pg::database::{Database, Lease, Unavailable};
use super::pg::statement::{OnPrimary, Statement, query};
use crate::domain::access::Role;
use crate::domain::facts::{Caller, Corrupt, Fact, FactQuery, Facts, FormerSecret, Project, StoredKey};
use crate::domain::grant::{Grant, GrantState};
use crate::domain::group::GroupId;
use crate::domain::key_bounds::KeyBounds;
use crate::domain::person::{ActsFor, People, PeopleEntry, PersonFacts};
use crate::domain::subject::Subject;

/// The conditions on a caller that this release honours. The lookup fences off a caller who is under any other.
const KNOWN_CONDITIONS: &str = "{limit,key_project,grant_end,key_bounds,acts_for,sign_out}";

/// In lookups, since each is a commit of its own.
const NOTING_COST: usize = 32;

pub struct FactLookup(Batcher<Asked, (Facts, Position)>);

/// A query, and what to note before it is answered.
type Asked = (FactQuery, Option<Arc<People>>);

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
        self.0.submit(Claim { share, cost: 1 }, (query, None)).await
    }

    /// The same, once the database has been told of `people` and of the person whom the query claims. Only a gate may.
    pub async fn note(
        &self,
        share: Share,
        people: Arc<People>,
        query: FactQuery,
    ) -> Result<(Facts, Position), Unavailable> {
        self.0.submit(Claim { share, cost: NOTING_COST }, (query, Some(people))).await
    }
}

struct LookUp;

impl Statement for LookUp {
    type Item = Asked;
    type Answer = (Facts, Position);

    async fn run(&self, lease: &Lease, asked: Vec<Asked>) -> Result<Vec<Self::Answer>, Error> {
        let mut queries = Vec::with_capacity(asked.len());
        for (query, people) in asked {
            if let Some(people) = people {
                note(&lease.connection, &people, &query).await?;
            }
            queries.push(query);
        }
        look_up(&lease.connection, &queries).await
    }
}

/// The facts as a transaction that is open on `connection` sees them.
pub async fn in_transaction(connection: &Connection, query: FactQuery) -> Result<Option<Facts>, Error> {
    Ok(look_up(connection, &[query]).await?.pop().map(|(facts, _)| facts))
}

async fn note(connection: &Connection, people: &People, asked: &FactQuery) -> Result<(), Error> {
    let subject = if let Caller::Subject(subject) = &asked.caller { Some(subject) } else { None };
    let parameters: [(&(dyn ToSql + Sync), Type); 4] = [
        (&Json(people), Type::JSONB),
        (&subject.map(|it| it.kind().as_str()), Type::TEXT),
        (&subject.map(Subject::id), Type::TEXT),
        (&asked.person.as_ref().map(|person| &*person.id), Type::TEXT),
    ];
    query(connection, "SELECT ql3.note_people($1, $2, $3, $4)", &parameters).await.map(drop)
}

/// Where an agent acts for a person, a second statement reads that person's grants.
async fn look_up(connection: &Connection, queries: &[FactQuery]) -> Result<Vec<(Facts, Position)>, Error> {
    let mut found = select(connection, queries).await?;
    let (mut agents, mut of_people) = (Vec::new(), Vec::new());
    for (answer, query) in found.iter_mut().zip(queries).filter(|(_, query)| query.project.is_some()) {
        if let Some(ActsFor { person, .. }) = answer.0.acts_for() {
            let groups = query.person.iter().flat_map(|it| &it.acts_for).map(|(_, groups)| groups.clone()).next();
            let (groups, project) = (groups.unwrap_or_default(), query.project.clone());
            of_people.push(FactQuery { groups, project, ..FactQuery::of(person.clone()) });
            agents.push(answer);
        }
    }
    if agents.is_empty() {
        return Ok(found);
    }
    for ((facts, position), (theirs, their_position)) in agents.into_iter().zip(select(connection, &of_people).await?) {
        match (theirs.subject.and(theirs.grants), facts.person.as_mut().and_then(|it| it.acts_for.as_mut())) {
            (Ok(grants), Some(acts_for)) => acts_for.grants = grants,
            _ => facts.grants = Err(Corrupt),
        }
        // Facts from two places in the log are not to be remembered.
        if *position != their_position {
            *position = Position(None);
        }
    }
    Ok(found)
}

async fn select(connection: &Connection, queries: &[FactQuery]) -> Result<Vec<(Facts, Position)>, Error> {
    let (key_ids, digest_lists, (subject_types, subject_ids)): (Vec<_>, Vec<_>, (Vec<_>, Vec<_>)) = queries
        .iter()
        .map(|query| match &query.caller {
            Caller::Key(id) => (Some(id.as_str()), None, (None, None)),
            Caller::ImportedKey(digests) => (None, Some(digests.lines()), (None, None)),
            Caller::Subject(subject) => (None, None, (Some(subject.kind().as_str()), Some(subject.id()))),
        })
        .collect();
    let project_ids: Vec<_> = queries.iter().map(|query| query.project.as_ref().map(|id| id.as_str())).collect();
    let mut group_lists: Vec<_> = queries.iter().map(group_list).collect();
    let people: Vec<_> = queries.iter().map(|query| query.person.as_ref().map(|person| &*person.id)).collect();
    group_lists.push(Some(serde_json::json!({"knows": KNOWN_CONDITIONS, "people": people}).to_string()));
    let rows = query(
        connection,
        "SELECT * FROM ql3.look_up_facts_v2($1, $2, $3, $4, $5, $6)",
        &[
            (&key_ids, Type::TEXT_ARRAY),
            (&subject_types, Type::TEXT_ARRAY),
            (&subject_ids, Type::TEXT_ARRAY),
            (&project_ids, Type::TEXT_ARRAY),
            (&group_lists, Type::TEXT_ARRAY),
            (&digest_lists, Type::TEXT_ARRAY),
        ],
    )
    .await?;
    rows.iter()
        .zip(queries)
        .map(|(row, query)| Ok((read_facts(row, query)?, Position(row.try_get("change_stamp")?))))
        .collect()
}

/// A group's id has no control character, so a line break can part them.
fn group_list(query: &FactQuery) -> Option<String> {
    let ids: Vec<_> = query.groups.as_slice().iter().map(GroupId::id).collect();
    (query.project.is_some() && !ids.is_empty()).then(|| ids.join("\n"))
}

/// The facts that have no column of their own.
#[derive(Default, Deserialize)]
struct Further<'a> {
    #[serde(borrow)]
    groups: Unread<'a>,
    kept: Unread<'a>,
    key: Unread<'a>,
    person: Unread<'a>,
}

type Unread<'a> = Option<&'a RawValue>;

/// A row that makes no sense is that request's trouble alone, not its batch's.
fn read_facts(row: &Row, query: &FactQuery) -> Result<Facts, Error> {
    let further = row.try_get::<_, Option<Json<Further>>>("group_grants")?.map(|Json(it)| it).unwrap_or_default();
    let person = read_person(further.person, query);
    Ok(Facts {
        read_at: row.try_get("read_at")?,
        key: versioned(row, "key_version", |version| read_key(row, version, further.key)),
        subject: person
            .as_ref()
            .map_err(|_| Corrupt)
            .and(versioned(row, "subject_version", |_| word(row, "subject_state"))),
        person: person.unwrap_or_default(),
        is_limited: row.try_get("is_limited")?,
        project: versioned(row, "project_version", |version| {
            Ok(Project { version, state: word(row, "project_state")? })
        }),
        grants: read_grants(row, [further.kept, further.groups]),
    })
}

fn read_person(person: Unread, query: &FactQuery) -> Result<Option<Box<PersonFacts>>, Corrupt> {
    #[derive(Deserialize)]
    struct Person {
        disabled_as: Option<Subject>,
        signed_out_at: Option<Timestamp>,
        acts_for: Option<Subject>,
        entries: Vec<PeopleEntry>,
        is_linked: bool,
    }
    let Some(found) = parse(person)? else { return Ok(None) };
    let Person { disabled_as, signed_out_at, acts_for, entries, is_linked } = found;
    // For a token, the entry that verified it decides, whatever another gate has noted.
    let acts_for = query.person.as_ref().map_or(acts_for, |it| it.acts_for.as_ref().map(|(person, _)| person.clone()));
    let acts_for = acts_for.map(|person| ActsFor { person, grants: Box::default() });
    Ok(Some(Box::new(PersonFacts { disabled_as, signed_out_at, acts_for, entries, is_linked })))
}

fn read_key(row: &Row, version: i32, terms: Unread) -> Result<StoredKey, Corrupt> {
    #[derive(Default, Deserialize)]
    struct Terms {
        #[serde(flatten)]
        bounds: KeyBounds,
        former: Option<Former>,
    }
    #[derive(Deserialize)]
    struct Former {
        secret_digest: String,
        pepper_fingerprint: String,
        ends_at: Timestamp,
    }
    let Terms { bounds, former } = parse(terms)?.unwrap_or_default();
    let former = former.map(|Former { secret_digest, pepper_fingerprint, ends_at }| {
        secret_digest.parse().map(|digest| Box::new(FormerSecret { digest, pepper_fingerprint, ends_at }))
    });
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
        bounds,
        former: former.transpose().map_err(|_| Corrupt)?,
    })
}

fn read_grants(row: &Row, others: [Unread; 2]) -> Result<Box<[Grant]>, Corrupt> {
    let own = versioned(row, "binding_version", |version| {
        let (state, role) = (word(row, "binding_state")?, word(row, "binding_role")?);
        Ok(Grant { group: None, version, state, role, expires_at: value(row, "binding_expires_at")? })
    })?;
    let mut grants = Vec::from_iter(own);
    for rows in others {
        add_grants(&mut grants, parse(rows)?.unwrap_or_default(), None)?;
    }
    Ok(grants.into())
}

#[derive(Deserialize)]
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

fn parse<T: DeserializeOwned>(json: Unread) -> Result<Option<T>, Corrupt> {
    json.map(|json| serde_json::from_str(json.get())).transpose().map_err(|_| Corrupt)
}

fn word<T: FromStr>(row: &Row, column: &str) -> Result<T, Corrupt> {
    value::<&str>(row, column)?.parse().map_err(|_| Corrupt)
}
