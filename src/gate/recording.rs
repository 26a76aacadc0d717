//! Commits a request's audit row, and counts it.

use tokio::time::Instant;

use super::Gate;
use super::check::Check;
use super::metrics::Stage;
use super::over_limit::Spender;
use crate::domain::reason::Reason;
use crate::store::audit_log::{Committed, Recorded, Write};
use crate::store::pg::database::Unavailable;
use crate::store::pg::term::Term;

impl Gate {
    pub(super) async fn record(
        &self,
        request: &Check,
        write: Box<Write>,
        term: &Term,
    ) -> Result<Recorded, Unavailable> {
        let (started, event_id, reason) = (Instant::now(), write.event.id, write.event.reason);
        let (operation, needs_approval) = (request.operation(), write.conditions.approval.is_some());
        let spender = Spender::of(&write);
        let recalled = spender.as_ref().and_then(|it| self.over_limit.recall(it, write.conditions.charge.as_ref()));
        let Committed { recorded, quotas, remark } = match recalled {
            Some(refused) => refused,
            None => {
                let committing = self.audit.commit(write, request.slot.share(), request.record_by());
                let committed = term.contain(committing).await.ok_or(Unavailable)??;
                if let Some(spender) = spender {
                    self.over_limit.note(spender, &committed);
                }
                committed
            }
        };
        *request.quotas() = quotas;
        if let Some(remark) = remark {
            request.remark.get_or_init(|| remark);
        }
        if needs_approval {
            self.note_approval(request, &recorded);
        }
        let reason = match &recorded {
            Recorded::Allowed(receipt) => receipt.reason(),
            Recorded::Refused { reason, .. } => *reason,
            Recorded::Held { .. } => reason,
            Recorded::OverLimit { event_id: Some(_), .. } => Reason::LimitReached,
            Recorded::OverLimit { event_id: None, .. }
            | Recorded::PastBudget { .. }
            | Recorded::Misjudged(_)
            | Recorded::Busy
            | Recorded::Obstructed(_) => {
                return Ok(recorded);
            }
            Recorded::Stale => {
                self.metrics.count_stale();
                return Ok(recorded);
            }
        };
        self.metrics.time(Stage::Audit, started);
        self.metrics.count_decision(operation, reason, request.enforced);
        tracing::debug!(%event_id, %operation, %reason, enforced = request.enforced, "decided");
        Ok(recorded)
    }
}
