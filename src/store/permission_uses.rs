//! Who was lately admitted under a permission. `0003/permission_uses.sql` says how that is kept.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio_postgres::types::{ToSql, Type};

use super::pg::database::{Database, Unavailable};
use super::pg::statement::{bounded, query};
use crate::domain::subject::Subject;
use crate::domain::watched::WatchedPermission;

/// What a request has to do with `used`.
#[derive(Debug, Default)]
pub struct Uses {
    /// Its admission is a use of this permission.
    pub noted: Option<Arc<WatchedPermission>>,
    /// Its decision rests on these answers.
    pub assumed: Vec<Assumed>,
}

#[derive(Debug)]
pub struct Assumed {
    pub permission: Arc<WatchedPermission>,
    pub within: Duration,
    /// `None` where the decision did without one, and so stands whatever it is.
    pub was_used: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Found {
    Used,
    NotUsed,
    /// The subject was admitted to an operation that the registry no longer has.
    InDoubt,
    /// The audit has not been read back far enough.
    NotWatched,
}

impl Found {
    /// From the letters of `ql3.answer_used`.
    pub(super) fn read(letters: &str) -> Vec<Self> {
        let read = |letter| match letter {
            'y' => Self::Used,
            'n' => Self::NotUsed,
            'w' => Self::NotWatched,
            _ => Self::InDoubt,
        };
        letters.chars().map(read).collect()
    }
}

impl Uses {
    /// Its fields among an event's conditions.
    pub(super) fn fields(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let questions = self.assumed.iter().map(|it| json!([it.permission.name, it.within.as_secs_f64()]));
        let pattern = self.assumed.iter().map(|it| it.was_used.map_or('_', |was| if was { 'y' } else { 'n' }));
        let asked = (!self.assumed.is_empty())
            .then(|| [("used", questions.collect()), ("assumed", pattern.collect::<String>().into())]);
        self.noted.iter().map(|it| ("use", it.name.as_str().into())).chain(asked.into_iter().flatten())
    }
}

/// The batch's field with the operations of each permission that any of `uses` asks about.
pub(super) fn watches<'a>(uses: impl Iterator<Item = &'a Uses>) -> Option<(String, Value)> {
    let mut distinct: Vec<&Arc<WatchedPermission>> = Vec::new();
    for Assumed { permission, .. } in uses.flat_map(|uses| &uses.assumed) {
        if !distinct.iter().any(|known| Arc::ptr_eq(known, permission)) {
            distinct.push(permission);
        }
    }
    // A batch that spans a reload has the operations of both registries.
    let operations = |name: &str| -> Value {
        distinct.iter().filter(|it| it.name == name).flat_map(|it| it.operations.iter().map(String::as_str)).collect()
    };
    let by_name = distinct.iter().map(|it| (it.name.as_str(), operations(&it.name)));
    (!distinct.is_empty()).then(|| ("watches".to_owned(), by_name.collect()))
}

/// What a commit would find now.
pub async fn ask(database: &Database, subject: &Subject, uses: &Uses) -> Result<Vec<Found>, Unavailable> {
    let sql = "SELECT (ql3.answer_used(ARRAY[$1], ARRAY[$2], $3, '{}', clock_timestamp()))[1]";
    let (conditions, watches) =
        (Value::from_iter(uses.fields()), watches([uses].into_iter()).map(|(_, watches)| watches));
    let parameters: Parameters =
        &[(&subject.to_string(), Type::TEXT), (&conditions, Type::JSONB), (&watches, Type::JSONB)];
    let letters: Option<String> = call(database, sql, parameters).await?.try_get(0).map_err(|_| Unavailable)?;
    Ok(Found::read(&letters.unwrap_or_default()))
}

/// Has every commit note the permission's uses for some minutes more, and reads one stretch of the audit for earlier
/// ones. Returns whether none is left to read. `registered` are all the registry's operations.
pub async fn watch(
    database: &Database,
    watched: &WatchedPermission,
    registered: &[String],
) -> Result<bool, Unavailable> {
    let WatchedPermission { name, operations, reach } = watched;
    call(database, "SELECT ql3.watch_permission($1, $2)", &[(name, Type::TEXT), (operations, Type::TEXT_ARRAY)])
        .await?;
    let sql = "SELECT ql3.find_earlier_uses($1, $2, $3, make_interval(secs => $4))";
    let parameters: Parameters = &[
        (name, Type::TEXT),
        (operations, Type::TEXT_ARRAY),
        (&registered, Type::TEXT_ARRAY),
        (&reach.as_secs_f64(), Type::FLOAT8),
    ];
    call(database, sql, parameters).await?.try_get(0).map_err(|_| Unavailable)
}

type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

/// A transaction of its own.
async fn call(database: &Database, sql: &str, parameters: Parameters<'_>) -> Result<tokio_postgres::Row, Unavailable> {
    let lease = database.lease().await?;
    let result = bounded(query(&lease.connection, sql, parameters)).await;
    database.settle(lease, result)?.pop().ok_or(Unavailable)
}
