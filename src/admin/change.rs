//! The one way in which anything is changed: take turns, notice a replay, make the change, and
//! commit it together with its audit and ledger rows.

use std::str::FromStr;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::AdminError;
use super::ledger::{self, Author, Entry};
use super::session::Session;
use crate::domain::Invalid;
use crate::domain::audit::Actor;
use crate::domain::secret::Secret;
use crate::domain::subject::{Subject, SubjectType};
use crate::domain::vocabulary;
use crate::store::connect::Connector;

pub trait Change: Send {
    /// The thing as the change leaves it. It is kept for replays, so it holds no secret.
    type Record: Serialize + DeserializeOwned + Send;

    /// What is being asked for. Two uses of one idempotency key must agree on it.
    fn request(&self) -> Value;

    /// Runs while no other change does. One that already holds logs nothing.
    fn make(self, edit: &mut Edit) -> impl Future<Output = Result<Self::Record, AdminError>> + Send;
}

pub enum Caller {
    /// Known by the database login.
    CommandLine,
    /// Known by the identity in a client certificate.
    Api(Subject),
}

#[derive(Debug, Clone, Default)]
pub struct Conditions {
    /// 0 stands for "does not exist yet".
    pub expected_version: Option<u32>,
    pub idempotency_key: Option<IdempotencyKey>,
}

vocabulary!(Effect, "an effect" { Changed = "changed", Unchanged = "unchanged", Replayed = "replayed", });

pub struct Outcome<T> {
    pub effect: Effect,
    pub record: T,
    /// Of a key that was issued or rotated just now; never on a replay.
    pub token: Option<Secret>,
    /// What the caller might not expect.
    pub notes: Vec<String>,
}

/// When this returns a record, the change is durable and every gate obeys it.
pub async fn apply<C: Change>(
    connector: &Connector,
    caller: Caller,
    conditions: Conditions,
    change: C,
) -> Result<Outcome<C::Record>, AdminError> {
    let session = Session::write(connector).await?;
    let actor = caller.actor(&session).await?;
    let request = json!([change.request(), conditions.expected_version]);
    let replay = conditions.idempotency_key.map(|key| Replay { actor: actor.subject.to_string(), key, request });
    if let Some(replay) = &replay
        && let Some(record) = replay.find(&session).await?
    {
        session.close().await;
        return Ok(Outcome { effect: Effect::Replayed, record, token: None, notes: Vec::new() });
    }

    let mut edit = Edit {
        now: session.now().await?,
        session,
        author: Author::new(actor),
        expected_version: conditions.expected_version,
        effect: Effect::Unchanged,
        entries: Vec::new(),
        token: None,
        notes: Vec::new(),
    };
    let record = match change.make(&mut edit).await {
        Ok(record) => record,
        Err(error) => {
            edit.session.close().await;
            return Err(error);
        }
    };
    edit.write_entries().await?;
    if let Some(replay) = &replay {
        replay.remember(&edit.session, serde_json::to_value(&record)?).await?;
    }
    edit.session.commit().await?;
    Ok(Outcome { effect: edit.effect, record, token: edit.token, notes: edit.notes })
}

/// Fails as a change would, under the wrong role or schema.
pub async fn check_access(connector: &Connector) -> Result<(), AdminError> {
    Session::write(connector).await?.close().await;
    Ok(())
}

/// A change in the making.
pub struct Edit {
    pub(super) session: Session,
    pub(super) now: Timestamp,
    author: Author,
    expected_version: Option<u32>,
    effect: Effect,
    /// For the audit and the ledger.
    pub(super) entries: Vec<Entry>,
    pub(super) token: Option<Secret>,
    pub(super) notes: Vec<String>,
}

impl Edit {
    /// A long change calls this as it goes; what is left is written before the commit.
    pub(super) async fn write_entries(&mut self) -> Result<(), AdminError> {
        let entries = std::mem::take(&mut self.entries);
        if !entries.is_empty() {
            self.effect = Effect::Changed;
        }
        ledger::write(&self.session, &self.author, &entries).await
    }

    /// `found` is the version of the thing that the change is about, if that exists.
    pub(super) fn check_version(&self, found: Option<u32>) -> Result<(), AdminError> {
        match self.expected_version {
            Some(expected) if expected != found.unwrap_or(0) => {
                let found = found.map_or("does not exist".to_owned(), |version| format!("is at version {version}"));
                Err(AdminError::Stale(format!(
                    "expected version {expected}, but it {found}; nothing was changed, so look at it again and decide"
                )))
            }
            _ => Ok(()),
        }
    }
}

impl Caller {
    async fn actor(self, session: &Session) -> Result<Actor, AdminError> {
        match self {
            Self::Api(subject) => Ok(Actor { subject, authentication_id: "admin:api".into() }),
            Self::CommandLine => {
                let id: String = session.row("SELECT 'db:' || session_user", &[]).await?.try_get(0)?;
                Ok(Actor { subject: Subject::new(SubjectType::System, &id)?, authentication_id: "admin:cli".into() })
            }
        }
    }
}

#[derive(Debug, Clone)]
pub struct IdempotencyKey(String);

impl FromStr for IdempotencyKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if (1..=128).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_graphic()) {
            Ok(Self(text.to_owned()))
        } else {
            Err(Invalid::new("an idempotency key is 1 to 128 visible ASCII characters, such as a UUID"))
        }
    }
}

/// Each actor has idempotency keys of its own, so one cannot use up or read another's.
struct Replay {
    actor: String,
    key: IdempotencyKey,
    request: Value,
}

impl Replay {
    async fn find<T: DeserializeOwned>(&self, session: &Session) -> Result<Option<T>, AdminError> {
        #[derive(serde::Deserialize)]
        struct Earlier {
            request: Value,
            result: Value,
        }
        let sql = "SELECT request, result FROM ql3.idempotency_keys WHERE actor = $1 AND idempotency_key = $2";
        match session.records::<Earlier>(sql, &[&self.actor, &self.key.0]).await?.pop() {
            None => Ok(None),
            Some(earlier) if earlier.request == self.request => Ok(Some(serde_json::from_value(earlier.result)?)),
            Some(_) => Err(AdminError::Refused(
                "that idempotency key was used for a different request; give each request its own".into(),
            )),
        }
    }

    async fn remember(&self, session: &Session, result: Value) -> Result<(), AdminError> {
        let sql = "INSERT INTO ql3.idempotency_keys (actor, idempotency_key, request, result) VALUES ($1, $2, $3, $4)";
        session.execute(sql, &[&self.actor, &self.key.0, &self.request, &result]).await
    }
}
