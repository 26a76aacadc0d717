//! Checksummed, forward-only migrations, applied in one transaction under a lock.

use sha2::{Digest, Sha256};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, GenericClient};

use super::migrations::{PARTS_1, PARTS_2, PARTS_3};
use super::retention_floor::RetentionFloor;
use super::{readiness, version};
use crate::config::database::URL;
use crate::store::describe;
use crate::store::pg::connection::LOCAL_SETTINGS;

/// A released migration is never edited: its checksum is in every database.
pub const MIGRATIONS: &[Migration] = &[
    Migration { version: 1, name: "initial", parts: PARTS_1 },
    Migration { version: 2, name: "details", parts: PARTS_2 },
    Migration { version: 3, name: "one_commit", parts: PARTS_3 },
];

pub struct Migration {
    pub version: i32,
    pub name: &'static str,
    parts: &'static [&'static str],
}

impl Migration {
    pub fn checksum(&self) -> String {
        hex::encode(Sha256::digest(self.parts.concat()))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum MigrateError {
    /// The database is not one that these migrations may touch.
    #[error("{0}")]
    Refused(String),
    #[error("migration failed and nothing was changed: {}", describe(.0))]
    Database(tokio_postgres::Error),
    #[error(
        "another session, such as a backup or `audit maintain`, is using the tables, and nothing was changed; \
         run this again when it has ended"
    )]
    Busy,
    #[error("the schema belongs to {0}, and nothing was changed; set {URL} to that login")]
    NotOwner(String),
}

impl From<tokio_postgres::Error> for MigrateError {
    fn from(error: tokio_postgres::Error) -> Self {
        if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) { Self::Busy } else { Self::Database(error) }
    }
}

pub struct Migrated {
    pub applied: &'static [Migration],
    /// How many grants had to be made or taken back.
    pub rights_set: usize,
}

/// After an error, closing the connection rolls back.
pub async fn migrate(transaction: &Client, floor: Option<RetentionFloor>) -> Result<Migrated, MigrateError> {
    migrate_as(transaction, None, floor).await
}

/// If there is no schema yet, `role` will own it, and not the session's own.
pub async fn migrate_as(
    transaction: &Client,
    role: Option<&str>,
    floor: Option<RetentionFloor>,
) -> Result<Migrated, MigrateError> {
    // What a second migrator reads after waiting for the lock must include what the first one did.
    transaction.batch_execute(&format!("BEGIN ISOLATION LEVEL READ COMMITTED; {LOCAL_SETTINGS}")).await?;
    transaction.batch_execute(include_str!("sql/begin_migration.sql")).await?;
    let owner = find_owner(transaction).await?;
    if let Some(Owner { name, is_ours: false }) = owner {
        // Any login may be told that there is nothing to do.
        let is_done = floor.is_none() && is_up_to_date(transaction).await;
        return if is_done { Ok(Migrated { applied: &[], rights_set: 0 }) } else { Err(MigrateError::NotOwner(name)) };
    }
    let applied = find_pending(transaction).await?;
    let gate_logins = if owner.is_some() { ready_logins(transaction).await? } else { Vec::new() };
    // Migrate as the owner. Otherwise a superuser would own the new objects, and functions would run with its rights.
    if let Some(owner) = owner.as_ref().map(|owner| owner.name.as_str()).or(role).filter(|_| !applied.is_empty()) {
        transaction.query_typed("SELECT set_config('role', $1, true)", &[(&owner, Type::TEXT)]).await?;
    }
    for migration in applied {
        apply(transaction, migration).await?;
    }
    transaction.batch_execute("SET LOCAL role TO DEFAULT").await?;
    if !applied.is_empty() {
        transaction.batch_execute(include_str!("sql/record_catalog.sql")).await?;
    }
    if let Some(mismatch) = version::mismatch(transaction).await? {
        return Err(MigrateError::Refused(mismatch));
    }
    // A newer release's rights are for that release to mend.
    let is_ours = history(transaction).await?.len() == MIGRATIONS.len();
    let rights_set = if is_ours { apply_rights(transaction).await? } else { 0 };
    if let Some(floor) = floor {
        floor.write(transaction).await?;
    }
    ensure_ready(transaction, &gate_logins).await?;
    transaction.batch_execute("COMMIT").await?;
    Ok(Migrated { applied, rights_set })
}

/// The role that ran the first migration.
struct Owner {
    name: String,
    /// Whether this session has its rights.
    is_ours: bool,
}

async fn find_owner(client: &Client) -> Result<Option<Owner>, tokio_postgres::Error> {
    let row = client.query_typed(include_str!("sql/find_owner.sql"), &[]).await?.pop();
    row.map(|row| Ok(Owner { name: row.try_get("name")?, is_ours: row.try_get("is_ours")? })).transpose()
}

async fn is_up_to_date(client: &Client) -> bool {
    matches!(find_pending(client).await, Ok([]))
        && matches!(version::mismatch(client).await, Ok(None))
        && ensure_ready(client, &[]).await.is_ok()
}

async fn apply(transaction: &Client, migration: &Migration) -> Result<(), tokio_postgres::Error> {
    for part in migration.parts {
        transaction.batch_execute(part).await?;
    }
    let sql = "INSERT INTO ql3.tollbook_migrations (version, predecessor, name, checksum) \
               VALUES ($1, nullif($1, 1) - 1, $2, $3)";
    transaction.execute(sql, &[&migration.version, &migration.name, &migration.checksum()]).await.map(drop)
}

/// Makes the grants what the migrations declared, and counts the statements that it took.
async fn apply_rights(client: &Client) -> Result<usize, tokio_postgres::Error> {
    client.batch_execute(include_str!("sql/create_roles.sql")).await?;
    let mut count = 0;
    // Twice, because revoking a right on a table also revokes it on each column.
    for _ in 0..2 {
        let rows = client.query_typed(include_str!("sql/find_wrong_rights.sql"), &[]).await?;
        let statements = rows.iter().map(|row| row.try_get(0)).collect::<Result<Vec<&str>, _>>()?;
        client.batch_execute(&statements.join(";")).await?;
        count += statements.len();
    }
    Ok(count)
}

/// Logins under which a gate is ready now. The owner's default privileges could give them too much.
async fn ready_logins(client: &Client) -> Result<Vec<String>, tokio_postgres::Error> {
    let mut logins = Vec::new();
    for row in client.query_typed(include_str!("sql/find_gate_logins.sql"), &[]).await? {
        let login: String = row.try_get(0)?;
        if readiness::wrong_rights(client, Some(&login)).await?.is_none() {
            logins.push(login);
        }
    }
    Ok(logins)
}

/// The history and the catalog have been checked or recorded already, which leaves the rights.
async fn ensure_ready(client: &Client, gate_logins: &[String]) -> Result<(), MigrateError> {
    for role in gate_logins.iter().map(String::as_str).chain(["tollbook_runtime"]) {
        if let Some(wrong) = readiness::wrong_rights(client, Some(role)).await? {
            return Err(MigrateError::Refused(format!(
                "nothing was changed, because a gate would not be ready afterwards: {wrong}; \
                 look at the roles that it is a member of, and at ALTER DEFAULT PRIVILEGES (\\ddp in psql)"
            )));
        }
    }
    Ok(())
}

/// The migrations that `history`, a list of versions and checksums in order, has yet to see.
/// A history that goes on past ours is a newer release's, and leaves nothing to do.
pub fn pending(history: &[(i32, String)]) -> Result<&'static [Migration], String> {
    for ((version, checksum), known) in history.iter().zip(MIGRATIONS) {
        if *version != known.version || *checksum != known.checksum() {
            return Err(format!(
                "migration {} in ql3.tollbook_migrations is missing or has another checksum than this release's; \
                 use the release that migrated this database, or restore the history from a backup",
                known.version
            ));
        }
    }
    Ok(MIGRATIONS.get(history.len()..).unwrap_or_default())
}

/// Versions and checksums, oldest first.
pub async fn history(client: &impl GenericClient) -> Result<Vec<(i32, String)>, tokio_postgres::Error> {
    let rows =
        client.query_typed("SELECT version, checksum FROM ql3.tollbook_migrations ORDER BY version", &[]).await?;
    rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
}

/// How the catalog differs from what the last migration left.
pub async fn drift(client: &impl GenericClient) -> Result<Vec<String>, tokio_postgres::Error> {
    client.query_typed("SELECT ql3.catalog_drift()", &[]).await?.iter().map(|row| row.try_get(0)).collect()
}

pub fn describe_drift(drift: &[String]) -> String {
    format!("the catalog has drifted from what the migrations made; undo this: {}", drift.join("; "))
}

async fn find_pending(client: &impl GenericClient) -> Result<&'static [Migration], MigrateError> {
    let found = client.query_one(include_str!("sql/find_schema.sql"), &[]).await?;
    if !found.try_get::<_, bool>("has_schema")? {
        return Ok(MIGRATIONS);
    }
    if !found.try_get::<_, bool>("has_history")? {
        return Err(MigrateError::Refused(
            "this database has a ql3 schema that Tollbook did not create; give Tollbook a database of its own, \
             and bring existing keys over with `tollbook key import`"
                .to_owned(),
        ));
    }
    let pending = pending(&history(client).await?).map_err(MigrateError::Refused)?;
    // Migrating records the catalog as it then is, which must not bless a change made by hand.
    match drift(client).await?.as_slice() {
        [] => Ok(pending),
        drift => Err(MigrateError::Refused(describe_drift(drift))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_migration_is_never_edited() {
        let checksums: Vec<_> = MIGRATIONS.iter().map(Migration::checksum).collect();
        let released = [
            "876f93e55c77277312369f2ece4cce7b1824e6e63cf55d0f16ec7d454e2eff01",
            "8a42df121fe5ce60b2fc589104fc4941e9daf7830eafb63e4d203a5dbfad0686",
        ];
        assert!(checksums.starts_with(&released.map(str::to_owned)));
    }
}
