//! Group commit of audit events.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio_postgres::{Client, Error};
use uuid::Uuid;

use super::batch::{Batcher, Statement};
use super::database::{Database, Unavailable};
use super::metrics::StoreMetrics;
use super::record;
use crate::domain::audit::AuditEvent;

/// Proof that an event's row has committed. Nothing else can make one.
#[derive(Debug)]
pub struct Receipt {
    event_id: Uuid,
}

impl Receipt {
    pub fn event_id(&self) -> Uuid {
        self.event_id
    }
}

/// The event's premise no longer held, so it has no row.
pub struct Stale;

pub type Written = Result<Receipt, Stale>;

pub struct AuditLog {
    writes: Batcher<Record>,
    last_write_committed: AtomicBool,
}

impl AuditLog {
    pub fn start(database: Database, metrics: &StoreMetrics) -> Self {
        Self {
            writes: Batcher::start(database, metrics.batch_sizes("audit")),
            last_write_committed: AtomicBool::new(false),
        }
    }

    pub async fn commit(&self, event: AuditEvent, deadline: tokio::time::Instant) -> Result<Written, Unavailable> {
        let result = tokio::time::timeout_at(deadline, self.writes.submit(event)).await.unwrap_or(Err(Unavailable));
        self.last_write_committed.store(result.is_ok(), Ordering::Relaxed);
        result
    }

    pub fn is_recording(&self) -> bool {
        self.last_write_committed.load(Ordering::Relaxed)
    }
}

struct Record;

impl Statement for Record {
    type Item = AuditEvent;
    type Answer = Written;

    async fn run(client: &Client, events: Vec<AuditEvent>) -> Result<Vec<Written>, Error> {
        let ids: Vec<Uuid> = events.iter().map(|event| event.id).collect();
        let stale = record::insert(client, events).await?;
        Ok(ids
            .into_iter()
            .map(|event_id| if stale.contains(&event_id) { Err(Stale) } else { Ok(Receipt { event_id }) })
            .collect())
    }
}
