//! Runs a batch as one statement on the primary.

use tokio::time::timeout;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Error, Row};

use super::connection::Connection;
use super::database::{Database, Lease, STATEMENT_TIMEOUT, Unavailable};
use crate::store::batch::Runner;

pub trait Statement: Send + Sync + 'static {
    type Item: Send + 'static;
    type Answer: Send + 'static;

    /// Whether one may be sent, on a spare connection, before the last has been answered.
    fn may_overlap(&self) -> bool {
        true
    }

    /// One answer for each item, in order.
    fn run(
        &self,
        lease: &Lease,
        items: Vec<Self::Item>,
    ) -> impl Future<Output = Result<Vec<Self::Answer>, Error>> + Send;
}

pub struct OnPrimary<S> {
    database: Database,
    statement: S,
}

impl<S> OnPrimary<S> {
    pub fn new(database: Database, statement: S) -> Self {
        Self { database, statement }
    }
}

impl<S: Statement> Runner for OnPrimary<S> {
    type Item = S::Item;
    type Answer = S::Answer;
    type Connection = Lease;

    async fn connect(&self) -> Result<Lease, Unavailable> {
        self.database.lease().await
    }

    fn spare(&self) -> Option<Lease> {
        self.statement.may_overlap().then(|| self.database.spare())?
    }

    async fn run(&self, lease: Lease, items: Vec<S::Item>) -> Result<Vec<S::Answer>, Unavailable> {
        let result = bounded(self.statement.run(&lease, items)).await;
        self.database.settle(lease, result)
    }
}

/// Prepared once for each connection, except behind a pooler, which may hand the session to others.
pub async fn query(
    connection: &Connection,
    sql: &str,
    parameters: &[(&(dyn ToSql + Sync), Type)],
) -> Result<Vec<Row>, Error> {
    if !connection.is_direct() {
        return connection.query_typed(sql, parameters).await;
    }
    let (values, types): (Vec<_>, Vec<_>) = parameters.iter().cloned().unzip();
    connection.query(&connection.prepare_typed_cached(sql, &types).await?, &values).await
}

/// `None` if the statement takes too long.
pub async fn bounded<T>(statement: impl Future<Output = T>) -> Option<T> {
    timeout(STATEMENT_TIMEOUT, statement).await.ok()
}
