//! How long the audit has gone unsealed, for an alert. The sealer cannot report that it has stopped.

use std::time::Duration;

use deadpool::managed::Object;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::time::{sleep, timeout};

use super::pg::database::{Database, STATEMENT_TIMEOUT};

const REFRESH: Duration = Duration::from_secs(60);
const WAIT_FOR_DATABASE: Duration = Duration::from_secs(1);

/// The series is absent until the first reading, since zero would mean freshly sealed.
pub fn report(database: Database, metrics: &mut Registry) {
    let age = Family::<[(&str, &str); 0], Gauge>::default();
    metrics.register("seal_age_seconds", "Since the audit's last seal, or since it began", age.clone());
    tokio::spawn(async move {
        loop {
            while !database.is_usable() {
                sleep(WAIT_FOR_DATABASE).await;
            }
            if let Some(seconds) = read(&database).await {
                age.get_or_create(&[]).set(seconds);
            }
            sleep(REFRESH).await;
        }
    });
}

/// A failure here is not reported as an outage, which would cost requests their connections.
async fn read(database: &Database) -> Option<i64> {
    let lease = database.lease().await.ok()?;
    let query = lease.connection.query_typed_one("SELECT ql3.seal_age_seconds()", &[]);
    let Ok(row) = timeout(STATEMENT_TIMEOUT, query).await else {
        Object::take(lease).connection.abandon();
        return None;
    };
    row.ok()?.try_get(0).ok()
}
