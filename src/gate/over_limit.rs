//! Callers that the database has just found past a limit. Refusing them here for a moment keeps a
//! runaway caller from costing a statement for each request.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;

use crate::domain::identifier::ProjectId;
use crate::domain::limit::Charge;
use crate::domain::quota::{Counted, Quota};
use crate::domain::subject::Subject;
use crate::store::audit_log::{Committed, Recorded, Write};

/// After this the database is asked again, which is how a raised limit comes to hold.
const PAUSE: Duration = Duration::from_millis(500);
const CAPACITY: u64 = 10_000;

/// Names the counters that a request would draw on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Spender {
    subject: Subject,
    project: Option<ProjectId>,
    budget: Option<String>,
}

impl Spender {
    /// `None` for a request that will spend nothing, whatever its commit finds.
    pub fn of(write: &Write) -> Option<Self> {
        let Write { event, conditions } = write;
        let actor = event.actor.as_ref().filter(|_| write.may_spend())?;
        let budget = conditions.charge.as_ref().map(|charge| charge.cap.budget.clone());
        Some(Self { subject: actor.subject.clone(), project: event.project.clone(), budget })
    }
}

pub struct OverLimit(Cache<Spender, Arc<[Quota]>>);

impl OverLimit {
    pub fn new() -> Self {
        Self(Cache::builder().max_capacity(CAPACITY).time_to_live(PAUSE).build())
    }

    /// Only once the window has had its rows.
    pub fn note(&self, spender: Spender, committed: &Committed) {
        if matches!(committed.recorded, Recorded::OverLimit { event_id: None, .. }) {
            self.0.insert(spender, committed.quotas.as_slice().into());
        }
    }

    /// What the commit would say again. A smaller amount may still fit.
    pub fn recall(&self, spender: &Spender, charge: Option<&Charge>) -> Option<Committed> {
        let mut quotas = self.0.get(spender)?.to_vec();
        for quota in quotas.iter_mut().filter(|quota| matches!(quota.of, Counted::Permission(_))) {
            quota.asked = charge?.amount;
        }
        let retry_after = Some(Quota::exceeded(&quotas)?.resets_in()).filter(|wait| !wait.is_zero())?;
        Some(Committed { recorded: Recorded::OverLimit { event_id: None, retry_after }, quotas, remark: None })
    }
}
