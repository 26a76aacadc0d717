//! One transaction on a connection of its own, in which every wait is bounded.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::AdminError;
use crate::store::pg::connect::{Connection, Connector};
use crate::store::pg::connection::{AWAIT_STANDBY, LOCAL_SETTINGS};
use crate::store::schema::version;

/// For what the limits below do not cover, such as a commit that waits for a lost standby.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(35);

/// A client that stalls while it holds the lock is cut off before those behind it give up.
const LIMITS: &str = "SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = '15s'; \
                      SET LOCAL statement_timeout = '30s'";

pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Reads from one snapshot, which has ended before anything goes to a reader that may be slow.
pub async fn read<T>(
    connector: &Connector,
    reading: impl AsyncFnOnce(&Session) -> Result<T, AdminError>,
) -> Result<T, AdminError> {
    let session = Session::snapshot(connector).await?;
    let found = reading(&session).await;
    session.close().await;
    found
}

/// Dropping it rolls it back.
pub struct Session(Connection);

impl Session {
    /// For reading. End it with [`Self::close`].
    pub async fn snapshot(connector: &Connector) -> Result<Self, AdminError> {
        let session = Self::begin(connector.connect().await?, "ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
        session.check_schema().await?;
        Ok(session)
    }

    /// Returns once every earlier change has ended. The isolation level is spelt out so that what
    /// they did is seen, whatever the database's default.
    pub(super) async fn write(connector: &Connector) -> Result<Self, AdminError> {
        let session = Self::begin(connector.connect_to_change().await?, "ISOLATION LEVEL READ COMMITTED").await?;
        session.bounded(session.0.batch_execute("LOCK TABLE ql3.change_lock IN EXCLUSIVE MODE")).await?;
        // After the lock, which a migration holds too.
        session.check_schema().await?;
        Ok(session)
    }

    /// One statement, which waits for no change.
    pub(super) async fn commit_alone(
        connector: &Connector,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<(), AdminError> {
        let session = Self::begin(connector.connect().await?, "ISOLATION LEVEL READ COMMITTED").await?;
        session.execute(sql, parameters).await?;
        session.commit().await
    }

    async fn begin(connection: Connection, mode: &str) -> Result<Self, AdminError> {
        let session = Self(connection);
        session.bounded(session.0.batch_execute(&format!("BEGIN {mode}; {LOCAL_SETTINGS} {LIMITS}"))).await?;
        Ok(session)
    }

    async fn check_schema(&self) -> Result<(), AdminError> {
        self.bounded(version::mismatch(&self.0)).await?.map(AdminError::Failed).map_or(Ok(()), Err)
    }

    /// The database's clock, by which the gate also judges a key's dates.
    pub async fn now(&self) -> Result<Timestamp, AdminError> {
        Ok(self.row("SELECT clock_timestamp()", &[]).await?.try_get(0)?)
    }

    pub(super) fn client(&self) -> &Connection {
        &self.0
    }

    pub(super) async fn execute(&self, sql: &str, parameters: Parameters<'_>) -> Result<(), AdminError> {
        self.bounded(self.0.execute(sql, parameters)).await.map(drop)
    }

    pub(super) async fn row(&self, sql: &str, parameters: Parameters<'_>) -> Result<Row, AdminError> {
        self.bounded(self.0.query_one(sql, parameters)).await
    }

    /// Each row of a query, or of a statement with `RETURNING`, as the struct whose fields are
    /// named like its columns.
    pub(super) async fn records<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<T>, AdminError> {
        let sql = format!("WITH found AS ({sql}\n) SELECT to_json(found) FROM found");
        let rows = self.bounded(self.0.query(&sql, parameters)).await?;
        rows.iter().map(|row| Ok(serde_json::from_value(row.try_get(0)?)?)).collect()
    }

    pub(super) async fn record<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<T, AdminError> {
        let record = self.records(sql, parameters).await?.pop();
        record.ok_or_else(|| AdminError::Failed("the database dropped a row; look for a trigger or rule in ql3".into()))
    }

    /// Ends a transaction that has nothing to commit, so that the server logs no lost client.
    pub async fn close(self) {
        self.0.release("ROLLBACK").await;
    }

    pub(super) async fn commit(self) -> Result<(), AdminError> {
        let commit = format!("{AWAIT_STANDBY} COMMIT");
        match self.0.watch(ANSWER_TIMEOUT, self.0.batch_execute(&commit)).await {
            Ok(result) => result.map_err(|error| AdminError::Unconfirmed(crate::store::describe(&error))),
            Err(given_up) => Err(AdminError::Unconfirmed(given_up.to_string())),
        }
    }

    /// Waits for a statement of this session for as long as the server is at work on it.
    pub(super) async fn bounded<T, E: Into<AdminError>>(
        &self,
        statement: impl Future<Output = Result<T, E>>,
    ) -> Result<T, AdminError> {
        let lost = |given_up| AdminError::Unavailable(format!("{given_up}; nothing was changed, so try again"));
        self.0.watch(ANSWER_TIMEOUT, statement).await.map_err(lost)?.map_err(Into::into)
    }
}
