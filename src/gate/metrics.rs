//! Counts and timings of checks. Every label comes from the registry or a closed vocabulary.

use prometheus_client::encoding::{EncodeLabel, EncodeLabelSet, LabelSetEncoder};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tokio::time::Instant;

use super::answer::Answer;
use crate::domain::identifier::OperationId;
use crate::domain::reason::Reason;
use crate::domain::result::Closing;

type Label = [(&'static str, &'static str); 1];

const SECONDS: [f64; 14] = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5];

/// Present from the start, so that `increase()` sees each one's first step.
const UNAUDITED_CAUSES: [&str; 13] = [
    "public",
    "invalid_request",
    "route_not_found",
    "session_not_found",
    "authentication_required",
    "authentication_rate_limited",
    "forbidden",
    "approval_required",
    "rate_limited",
    "authentication_unavailable",
    "authorization_unavailable",
    "audit_unavailable",
    "overloaded",
];

#[derive(Clone, Copy)]
pub enum Stage {
    /// What needs no database: parsing a key, verifying a token.
    Credential,
    Lookup,
    Audit,
    Total,
}

#[derive(Clone)]
pub struct AdmissionMetrics {
    decisions: Family<DecisionLabels, Counter>,
    unaudited: Family<Label, Counter>,
    stale: Counter,
    unbuffered: Counter,
    waiting: Gauge,
    uses_unread: Gauge,
    waits: Family<Label, Counter>,
    pub(super) open_requests: Gauge,
    pub(super) results_lost: Counter,
    closings: Family<Label, Counter>,
    unwatched: Family<[(&'static str, String); 1], Gauge>,
    /// In the order of [`Stage`], which spares each check four lookups.
    stages: [Histogram; 4],
}

impl AdmissionMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let stages = Family::<Label, _>::new_with_constructor(|| Histogram::new(SECONDS));
        let metrics = Self {
            decisions: Family::default(),
            unaudited: Family::default(),
            stale: Counter::default(),
            unbuffered: Counter::default(),
            waiting: Gauge::default(),
            uses_unread: Gauge::default(),
            waits: Family::default(),
            open_requests: Gauge::default(),
            results_lost: Counter::default(),
            closings: Family::default(),
            unwatched: Family::default(),
            stages: ["credential", "lookup", "audit", "total"]
                .map(|name| stages.get_or_create_owned(&[("stage", name)])),
        };
        for cause in UNAUDITED_CAUSES {
            drop(metrics.unaudited.get_or_create(&[("cause", cause)]));
        }
        registry.register("decisions", "Decisions whose audit row committed", metrics.decisions.clone());
        registry.register("unaudited", "Checks answered with no audit row", metrics.unaudited.clone());
        registry.register("stale_facts", "Checks decided again because their facts had changed", metrics.stale.clone());
        registry.register(
            "unbuffered_bodies",
            "Refusals for a body that the proxy did not send",
            metrics.unbuffered.clone(),
        );
        registry.register("waiting_requests", "Requests kept open for an approval", metrics.waiting.clone());
        registry.register("approval_waits", "Waits for an approval, by how they ended", metrics.waits.clone());
        registry.register(
            "earlier_uses_unread",
            "1 while `used` waits for the audit to be read",
            metrics.uses_unread.clone(),
        );
        registry.register("open_requests", "Requests that this gate is following", metrics.open_requests.clone());
        registry.register("closed_requests", "Followed requests that the gate closed", metrics.closings.clone());
        registry.register(
            "results_lost",
            "Rows of followed requests that were not written",
            metrics.results_lost.clone(),
        );
        registry.register(
            "unwatched_requests",
            "Requests of the last hour that a proxy sent no gate to follow",
            metrics.unwatched.clone(),
        );
        registry.register("stage_seconds", "Time in each stage of a protected check", stages);
        metrics
    }

    pub(super) fn count_decision(&self, operation: &OperationId, reason: Reason, enforced: bool) {
        self.decisions.get_or_create(&DecisionLabels { operation: operation.clone(), reason, enforced }).inc();
    }

    pub(super) fn count_if_unaudited(&self, answer: &Answer) {
        let cause = match answer {
            Answer::Public | Answer::ResourceMetadata(_) => "public",
            Answer::Refused(refusal, None) => refusal.on_the_wire().1,
            Answer::Admitted(_) | Answer::Refused(_, Some(_)) => return,
        };
        self.unaudited.get_or_create(&[("cause", cause)]).inc();
    }

    pub(super) fn count_stale(&self) {
        self.stale.inc();
    }

    pub(super) fn note_uses_unread(&self, are_unread: bool) {
        self.uses_unread.set(are_unread.into());
    }

    pub(super) fn count_unbuffered(&self) {
        self.unbuffered.inc();
    }

    pub(super) fn count_wait(&self, end: &'static str) {
        self.waits.get_or_create(&[("end", end)]).inc();
    }

    pub(super) fn begin_wait(&self) -> CountedWait<'_> {
        self.waiting.inc();
        CountedWait { metrics: self, end: "client_left" }
    }

    pub(super) fn count_closing(&self, closing: Closing) {
        self.closings.get_or_create(&[("cause", closing.as_str())]).inc();
    }

    pub(super) fn set_unwatched(&self, by_operation: Vec<(String, i64)>) {
        self.unwatched.clear();
        for (operation, requests) in by_operation {
            self.unwatched.get_or_create(&[("operation", operation)]).set(requests);
        }
    }

    pub(super) fn time(&self, stage: Stage, since: Instant) {
        let [credential, lookup, audit, total] = &self.stages;
        let histogram = match stage {
            Stage::Credential => credential,
            Stage::Lookup => lookup,
            Stage::Audit => audit,
            Stage::Total => total,
        };
        histogram.observe(since.elapsed().as_secs_f64());
    }
}

/// Counts as it is dropped, which is all that happens when its client leaves.
pub(super) struct CountedWait<'a> {
    metrics: &'a AdmissionMetrics,
    pub end: &'static str,
}

impl Drop for CountedWait<'_> {
    fn drop(&mut self) {
        self.metrics.waiting.dec();
        self.metrics.count_wait(self.end);
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct DecisionLabels {
    operation: OperationId,
    reason: Reason,
    enforced: bool,
}

impl EncodeLabelSet for DecisionLabels {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> std::fmt::Result {
        [
            ("operation", self.operation.as_str()),
            ("outcome", self.reason.outcome().as_str()),
            ("reason", self.reason.as_str()),
            ("enforced", if self.enforced { "true" } else { "false" }),
        ]
        .iter()
        .try_for_each(|label| label.encode(encoder.encode_label()))
    }
}
