//! Batch sizes and the state of the pool.

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::pg::database::Database;

type Label = [(&'static str, &'static str); 1];

#[derive(Clone)]
pub struct StoreMetrics {
    batch_sizes: Family<Label, Histogram>,
    connections: Family<Label, Gauge>,
    writable_hosts: Gauge,
}

impl StoreMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let batch_sizes: Family<Label, Histogram> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(1.0, 2.0, 9)));
        let connections = Family::default();
        registry.register("batch_size", "Requests that shared one statement", batch_sizes.clone());
        registry.register("pool_connections", "Connections to PostgreSQL", connections.clone());
        let writable_hosts = Gauge::default();
        registry.register("writable_hosts", "Servers in the database URL that take writes", writable_hosts.clone());
        Self { batch_sizes, connections, writable_hosts }
    }

    pub fn sample(&self, database: &Database) {
        self.writable_hosts.set(database.writable_hosts() as i64);
        let [own, spares] = database.statuses();
        let (open, idle) = (own.size + spares.size, own.available + spares.available);
        for (state, count) in [("idle", idle), ("busy", open.saturating_sub(idle))] {
            self.connections.get_or_create(&[("state", state)]).set(count as i64);
        }
    }

    pub(super) fn batch_sizes(&self, statement: &'static str) -> Histogram {
        self.batch_sizes.get_or_create_owned(&[("statement", statement)])
    }
}
