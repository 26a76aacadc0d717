//! A batch of writes as a call of `ql3.record_events_v2`, and what its answer means for each.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tokio_postgres::types::Type;
use tokio_postgres::{Error, Row};

use super::counters::Counters;
use super::{AllowReceipt, Committed, Conditions, Recorded, Write, held};
use crate::domain::audit::AuditEvent;
use crate::domain::limit::Charge;
use crate::domain::reason::{Outcome, Reason};
use crate::store::changes::{Changes, Position};
use crate::store::permission_uses::{self, Found};
use crate::store::pg::database::{Lease, Unavailable};
use crate::store::pg::statement::{Statement, query};

/// What to select, and then the call.
macro_rules! record {
    ($selected:literal) => {
        concat!(
            "SELECT ",
            $selected,
            " FROM ql3.record_events_v2($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)"
        )
    };
}

/// A turn lasts for about one write to the primary's disk. A batch waits no longer than this for one that is stuck.
const PATIENCE: &str = "25ms";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Plain,
    TakingTurns,
    /// For subjects whose turn lately did not come.
    Congested,
}

pub struct Commit {
    pub changes: Arc<Changes>,
    pub lane: Lane,
}

impl Statement for Commit {
    type Item = Box<Write>;
    type Answer = Result<Committed, Unavailable>;

    /// They would mostly wait for each other's turns, on connections that the plain rows need.
    fn may_overlap(&self) -> bool {
        self.lane == Lane::Plain
    }

    async fn run(&self, lease: &Lease, writes: Vec<Self::Item>) -> Result<Vec<Self::Answer>, Error> {
        // The gate may have heard of a change while these were queued.
        let (position, are_unchanged) = self.changes.check(writes.iter().map(|write| write.conditions.cached));
        let sent: Vec<_> = writes.iter().zip(&are_unchanged).filter_map(|(write, is)| is.then_some(&**write)).collect();
        // With no answers, the batcher fails every request.
        let Some(row) = insert(lease, position, &sent, self.lane).await?.pop() else { return Ok(Vec::new()) };
        if self.lane != Lane::Plain
            && let Some(server_started) = row.try_get::<_, Option<Timestamp>>("put_off_standby")?
        {
            query(&lease.connection, "SELECT ql3.await_standby($1)", &[(&server_started, Type::TIMESTAMPTZ)]).await?;
        }
        if let Some(changed) = row.try_get::<_, Option<Vec<&str>>>("changed")? {
            self.changes.advance(position, Position(row.try_get("change_stamp")?), &changed);
        }

        let statuses = row.try_get::<_, Vec<&str>>("statuses")?;
        let counters = statuses.get(sent.len()).and_then(|lines| Counters::read(lines));
        let mut statuses = statuses.into_iter();
        let mut retry_afters = row.try_get::<_, Option<Vec<Option<f64>>>>("retry_afters")?.into_iter().flatten();
        let answers = writes.iter().zip(are_unchanged).map(|(write, was_sent)| {
            let status = was_sent.then(|| statuses.next()).flatten();
            // A line break parts a status from its remark.
            let (status, remark) = status.map(|it| it.split_once('\n').unwrap_or((it, ""))).unzip();
            let recorded = match was_sent {
                true => read_status(&write.event, status, retry_afters.next().flatten()).ok_or(Unavailable)?,
                false => Recorded::Stale,
            };
            let is_settled = !matches!(
                recorded,
                Recorded::Stale | Recorded::Busy | Recorded::Obstructed(_) | Recorded::Misjudged(_)
            );
            let quotas = counters.as_ref().filter(|_| is_settled).map(|counters| counters.quotas_of(write));
            let remark = remark.filter(|it| !it.is_empty()).and_then(|it| serde_json::from_str(it).ok());
            Ok(Committed { recorded, quotas: quotas.unwrap_or_default(), remark })
        });
        Ok(answers.collect())
    }
}

/// `None` for a status that is missing or unknown.
fn read_status(event: &AuditEvent, status: Option<&str>, retry_after: Option<f64>) -> Option<Recorded> {
    let (event_id, status) = (event.id, status?);
    let (status, detail) = status.split_once(':').unwrap_or((status, ""));
    let written_with = |reason: Reason| match reason.outcome() {
        Outcome::Allowed => Recorded::Allowed(AllowReceipt { event_id, reason }),
        _ => Recorded::Refused { event_id, reason },
    };
    Some(match (status, retry_after.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())) {
        ("recorded", None) => written_with(event.reason),
        ("granted", None) => written_with(Reason::ApprovalGranted),
        ("denied", None) => written_with(Reason::ApprovalDenied),
        ("pending" | "opened", None) => {
            Recorded::Held { event_id, approval_id: detail.parse().ok()?, is_new: status == "opened" }
        }
        ("unwritten_recorded", None) => Recorded::PastBudget { pending: None, reason: event.reason },
        ("unwritten_denied", None) => Recorded::PastBudget { pending: None, reason: Reason::ApprovalDenied },
        ("unwritten_pending", None) => {
            Recorded::PastBudget { pending: Some(detail.parse().ok()?), reason: event.reason }
        }
        ("unwritten_session", None) => Recorded::Obstructed(detail.parse().ok()?),
        ("misjudged", None) => Recorded::Misjudged(Found::read(detail)),
        ("stale", None) => Recorded::Stale,
        ("busy", None) => Recorded::Busy,
        ("limit_recorded", Some(retry_after)) => Recorded::OverLimit { event_id: Some(event_id), retry_after },
        ("limit_counted", Some(retry_after)) => Recorded::OverLimit { event_id: None, retry_after },
        _ => return None,
    })
}

/// The conditions that have no argument of their own, so that a plain row pays nothing for them.
fn further_conditions(event: &AuditEvent, conditions: &Conditions) -> Option<Map<String, Value>> {
    let mut fields = Map::new();
    let mut add = |name: &str, value: Value| drop(fields.insert(name.to_owned(), value));
    if let Some(approval) = conditions.approval.as_deref().and_then(|needed| needed.asked(event)) {
        add("approval", approval);
    }
    if let Some(Charge { cap, amount }) = &conditions.charge {
        add("budget", cap.budget.as_str().into());
        add("rates", cap.rates.as_array().into());
        add("amount", amount.to_string().into());
        add("rule", cap.rule.as_str().into());
    }
    conditions.uses.iter().flat_map(|uses| uses.fields()).for_each(|(name, value)| add(name, value));
    if conditions.changes_a_session() {
        add("session", true.into());
    }
    if conditions.is_past_budget {
        add("past_budget", true.into());
    }
    Some(fields).filter(|fields| !fields.is_empty())
}

async fn insert(lease: &Lease, position: Position, writes: &[&Write], lane: Lane) -> Result<Vec<Row>, Error> {
    fn column<'a, T>(writes: &[&'a Write], field: impl Fn(&'a AuditEvent, &'a Conditions) -> T) -> Vec<T> {
        writes.iter().map(|write| field(&write.event, &write.conditions)).collect()
    }
    let (w, mut details) = (writes, column(writes, |e, _| e.details.to_json()));
    let (mut further, takes_turns) = (Map::new(), lane != Lane::Plain);
    if takes_turns {
        further.insert("conditions".to_owned(), json!(column(w, further_conditions)));
        further.insert("patience".to_owned(), PATIENCE.into());
        further.extend((lane == Lane::Congested).then(|| ("congested".to_owned(), true.into())));
        further.extend(permission_uses::watches(w.iter().filter_map(|write| write.conditions.uses.as_deref())));
    }
    further.extend(held::sessions(w).map(|sessions| ("sessions".to_owned(), sessions)));
    details.extend((!further.is_empty()).then(|| Some(Value::Object(further).to_string())));
    query(
        &lease.connection,
        if takes_turns { record!("*, ql3.put_off_standby()") } else { record!("*") },
        &[
            (&position.0, Type::INT8),
            (&lease.connection.has_durable_storage(), Type::BOOL),
            (&column(w, |e, _| e.id), Type::UUID_ARRAY),
            (&column(w, |e, _| e.request_id.as_ref().map(|id| id.as_str())), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.operation.as_str()), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.project.as_ref().map(|id| id.as_str())), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.actor.as_ref().map(|a| a.subject.kind().as_str())), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.actor.as_ref().map(|a| a.subject.id())), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.actor.as_ref().map(|a| &*a.authentication_id)), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.reason.outcome().as_str()), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.reason.as_str()), Type::TEXT_ARRAY),
            (&column(w, |e, _| e.versions.project), Type::INT4_ARRAY),
            (&column(w, |e, _| e.versions.binding), Type::INT4_ARRAY),
            (&column(w, |e, _| e.enforced), Type::BOOL_ARRAY),
            (&details, Type::TEXT_ARRAY),
            (&column(w, |_, c| c.cached.is_some()), Type::BOOL_ARRAY),
            (&column(w, |_, c| c.until), Type::TIMESTAMPTZ_ARRAY),
            (&column(w, |_, c| c.is_limited), Type::BOOL_ARRAY),
        ],
    )
    .await
}
