//! What happened in a scenario, and the one checker of it.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::load::NUMBER_HEADER;
use crate::support::{AuditRow, SeenRequest};

pub struct History {
    /// What clients saw, in the order in which they began.
    pub exchanges: Vec<Exchange>,
    /// By victim.
    pub revocations: HashMap<usize, Revocation>,
    /// What the backend saw.
    pub forwarded: Vec<Forwarded>,
    /// The gates' rows, on the server that is the primary at the end.
    pub rows: Vec<AuditRow>,
    pub recoveries: Vec<Duration>,
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub number: u64,
    pub subject: String,
    /// Set for a caller whose access is taken away at some point.
    pub victim: Option<usize>,
    pub began: Instant,
    pub ended: Instant,
    pub outcome: Outcome,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Answered {
        status: u16,
        body: String,
        request_id: String,
    },
    /// The client hung up, as it meant to.
    HungUp,
    Broken(#[allow(dead_code, reason = "shown with a violation")] String),
}

#[derive(Clone, Copy, Debug)]
pub struct Revocation {
    pub attempted: Instant,
    /// When the command reported success. Without that, it may or may not have committed.
    pub committed: Option<Instant>,
}

#[derive(Clone, Debug)]
pub struct Forwarded {
    number: u64,
    event_id: Option<Uuid>,
}

#[derive(Debug)]
#[allow(dead_code, reason = "the fields are for the failure's message")]
pub enum Violation {
    /// The backend saw a request that has not exactly one `allowed` row, of its own and in its name.
    Unrecorded(Forwarded),
    RecordedTwice {
        request_id: String,
    },
    AdmittedAfterRevocation(Exchange),
    /// With anything but success or 503.
    GoodCallerRefused(Exchange),
    SlowRecovery(Duration),
}

impl History {
    pub fn violations(&self, recovery_limit: Duration) -> Vec<Violation> {
        let exchanges: HashMap<_, _> = self.exchanges.iter().map(|it| (it.number, it)).collect();
        let rows_by_event = group(&self.rows, |row| Some(row.event_id));
        let forwarded_by_event = group(&self.forwarded, |it| it.event_id);
        let mut violations = Vec::new();

        for forwarded in &self.forwarded {
            let exchange = exchanges[&forwarded.number];
            let is_recorded = matches!(
                rows_by_event.get(&forwarded.event_id).map(Vec::as_slice),
                Some([row]) if row.outcome == "allowed" && row.subject().as_ref() == Some(&exchange.subject)
            );
            if !is_recorded || forwarded_by_event[&forwarded.event_id].len() > 1 {
                violations.push(Violation::Unrecorded(forwarded.clone()));
            }
            if self.began_after_revocation(exchange) {
                violations.push(Violation::AdmittedAfterRevocation(exchange.clone()));
            }
        }
        // Envoy makes the request id, so this finds a second INSERT under a new event id too.
        let repeated = group(&self.rows, |row| row.request_id.clone()).into_iter().filter(|(_, rows)| rows.len() > 1);
        violations.extend(repeated.map(|(request_id, _)| Violation::RecordedTwice { request_id }));

        let refused = self.exchanges.iter().filter(|it| self.was_entitled(it) && !it.is_acceptable());
        violations.extend(refused.cloned().map(Violation::GoodCallerRefused));

        let slow = self.recoveries.iter().filter(|&&time| time > recovery_limit);
        violations.extend(slow.copied().map(Violation::SlowRecovery));
        violations
    }

    /// Of callers whose access was good from the request's start to its end.
    pub fn failures(&self) -> Vec<&Exchange> {
        self.exchanges.iter().filter(|it| self.was_entitled(it) && !it.is_success()).collect()
    }

    /// The request ids of the `allowed` rows.
    pub fn allowed_requests(&self) -> HashSet<&str> {
        self.rows.iter().filter(|row| row.outcome == "allowed").map(|row| row.request_id.as_str()).collect()
    }

    /// Faults, requests, admitted, 503s, revocations, requests after one, and the slowest recovery.
    pub fn figures(&self) -> String {
        let counts = [
            self.recoveries.len(),
            self.exchanges.len(),
            self.forwarded.len(),
            self.exchanges.iter().filter(|it| it.status() == Some(503)).count(),
            self.revocations.values().filter(|it| it.committed.is_some()).count(),
            self.exchanges.iter().filter(|it| self.began_after_revocation(it)).count(),
        ];
        let slowest = self.recoveries.iter().max().copied().unwrap_or_default();
        format!("{} | {:.2} s", counts.map(|count| count.to_string()).join(" | "), slowest.as_secs_f64())
    }

    fn revocation(&self, exchange: &Exchange) -> Option<&Revocation> {
        self.revocations.get(&exchange.victim?)
    }

    fn began_after_revocation(&self, exchange: &Exchange) -> bool {
        self.revocation(exchange).and_then(|it| it.committed).is_some_and(|committed| committed <= exchange.began)
    }

    fn was_entitled(&self, exchange: &Exchange) -> bool {
        self.revocation(exchange).is_none_or(|it| exchange.ended < it.attempted)
    }
}

impl Exchange {
    pub fn is_good(&self) -> bool {
        self.victim.is_none() && !matches!(self.outcome, Outcome::HungUp)
    }

    pub fn is_success(&self) -> bool {
        self.status() == Some(200)
    }

    pub fn is_503(&self, error: &str) -> bool {
        matches!(&self.outcome, Outcome::Answered { status: 503, body, .. } if *body == format!(r#"{{"error":"{error}"}}"#))
    }

    pub fn status(&self) -> Option<u16> {
        match self.outcome {
            Outcome::Answered { status, .. } => Some(status),
            Outcome::HungUp | Outcome::Broken(_) => None,
        }
    }

    /// Envoy's, which an audit row repeats. Empty where no answer came.
    pub fn request_id(&self) -> &str {
        match &self.outcome {
            Outcome::Answered { request_id, .. } => request_id,
            Outcome::HungUp | Outcome::Broken(_) => "",
        }
    }

    pub fn duration(&self) -> Duration {
        self.ended - self.began
    }

    fn is_acceptable(&self) -> bool {
        matches!(self.outcome, Outcome::Answered { status: 200 | 503, .. } | Outcome::HungUp)
    }
}

impl From<&SeenRequest> for Forwarded {
    fn from(request: &SeenRequest) -> Self {
        Self {
            number: request.header(NUMBER_HEADER).unwrap().parse().unwrap(),
            event_id: request.header("x-tollbook-event-id").and_then(|id| id.parse().ok()),
        }
    }
}

pub fn median(durations: impl IntoIterator<Item = Duration>) -> Duration {
    let mut durations: Vec<_> = durations.into_iter().collect();
    durations.sort();
    durations[durations.len() / 2]
}

fn group<T, K: Eq + std::hash::Hash>(items: &[T], key: impl Fn(&T) -> K) -> HashMap<K, Vec<&T>> {
    let mut groups = HashMap::<K, Vec<&T>>::new();
    for item in items {
        groups.entry(key(item)).or_default().push(item);
    }
    groups
}
