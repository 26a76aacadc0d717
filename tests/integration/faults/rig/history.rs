//! What happened in a scenario.

use std::collections::HashSet;
use std::ops::Deref;
use std::time::Duration;

use serde::Deserialize;
use uuid::Uuid;

use super::administrator::Deeds;
use super::callers::{ChangeKind, Standing};
use super::follower::Export;
use super::reports::Total;
use super::sealer::Sealing;
use super::traffic::{Exchange, NUMBER_HEADER};
use crate::support::{AuditRow, Output, SeenRequest};

pub struct History {
    /// What clients saw, in the order in which they began.
    pub exchanges: Vec<Exchange>,
    /// What the backend saw.
    pub forwarded: Vec<Forwarded>,
    /// The gates' rows, on the server that is the primary at the end.
    pub rows: Vec<Row>,
    /// The commands' rows there.
    pub command_rows: Vec<Row>,
    pub deeds: Deeds,
    pub failed_commands: Vec<Output>,
    pub export: Export,
    pub sealing: Sealing,
    pub totals: Vec<Total>,
    pub recoveries: Vec<Duration>,
    /// Of the gates that are running at the end, in bytes.
    pub peak_heaps: Vec<usize>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Row {
    #[serde(default)]
    pub details: serde_json::Value,
    #[serde(flatten)]
    columns: AuditRow,
}

#[derive(Clone, Debug)]
pub struct Forwarded {
    pub number: u64,
    pub event_id: Option<Uuid>,
}

impl History {
    /// Whether its caller had a role from the request's start to its end. `None` if that is in doubt.
    pub fn entitlement(&self, exchange: &Exchange) -> Option<bool> {
        let Exchange { began, ended, .. } = *exchange;
        match exchange.caller.standing {
            Standing::Good | Standing::Limited | Standing::Held => Some(true),
            Standing::Paying | Standing::Reading | Standing::Sending => Some(true),
            Standing::OutOfGroup | Standing::Unwelcome => Some(false),
            Standing::Changing(change) => {
                let attempt = self.deeds.changes.get(&change);
                let is_changed = attempt.map_or(Some(false), |attempt| attempt.is_in_effect(began, ended))?;
                Some(is_changed == ChangeKind::of(change).gives_access())
            }
            Standing::Temporary(grant) => {
                let grant = &self.deeds.temporary_grants[&grant];
                let is_granted = grant.attempt.is_in_effect(began, ended)?;
                // Its end is judged by the rows' dates.
                (!is_granted || ended < grant.holds_until).then_some(is_granted)
            }
        }
    }

    /// The statuses other than 200 that a caller with a role may get when nothing is wrong.
    pub fn is_due_refusal(exchange: &Exchange) -> bool {
        match exchange.caller.standing {
            Standing::Limited | Standing::Paying => exchange.status() == Some(429),
            Standing::Sending => exchange.status() == Some(403),
            Standing::Held => exchange.held_for().is_some(),
            _ => false,
        }
    }

    /// The requests that would have been served better if nothing had been wrong.
    pub fn failures(&self) -> Vec<&Exchange> {
        let has_failed = |it: &Exchange| !it.is_success() && !Self::is_due_refusal(it);
        self.exchanges.iter().filter(|it| self.entitlement(it) == Some(true) && has_failed(it)).collect()
    }

    /// Those that were open at some time while `one` was, itself too.
    pub fn beside(&self, one: &Exchange) -> impl Iterator<Item = &Exchange> {
        self.exchanges.iter().filter(|it| it.began <= one.ended && one.began <= it.ended)
    }

    pub fn allowed_rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.outcome == "allowed")
    }

    /// The request ids of the `allowed` rows.
    pub fn allowed_requests(&self) -> HashSet<&str> {
        self.allowed_rows().map(|row| row.request_id.as_str()).collect()
    }

    /// The cells of the table that `scripts/faults` prints.
    pub fn figures(&self) -> String {
        let Deeds { changes, temporary_grants, approvals, .. } = &self.deeds;
        let attempts =
            changes.values().chain(approvals.values()).chain(temporary_grants.values().map(|it| &it.attempt));
        let counts = [
            self.recoveries.len(),
            self.exchanges.len(),
            self.forwarded.len(),
            self.exchanges.iter().filter(|it| it.status() == Some(503)).count(),
            attempts.filter(|it| it.is_done()).count(),
            self.allowed_rows().filter(|row| row.approval().is_some()).count(),
            self.rows.len() + self.command_rows.len(),
            self.sealing.kept_seals,
        ];
        let slowest = self.recoveries.iter().max().copied().unwrap_or_default();
        format!("{} | {:.2} s", counts.map(|count| count.to_string()).join(" | "), slowest.as_secs_f64())
    }
}

impl Row {
    pub fn approval(&self) -> Option<&str> {
        self.details["approval"]["id"].as_str()
    }
}

impl Deref for Row {
    type Target = AuditRow;

    fn deref(&self) -> &AuditRow {
        &self.columns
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
