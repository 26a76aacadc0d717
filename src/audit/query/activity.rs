//! Counts of decisions, for a chart and its rankings. The work is bounded by rows, and the answer
//! says how far back it reaches.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_postgres::types::{Json, Type};

use super::explanation;
use crate::audit::archived;
use crate::audit::connection::{Audit, Parameters, Plan};
use crate::audit::event::{Period, TICK, shifted};
use crate::audit::filter::{Filter, MATCHING};
use crate::domain::text::Moment;
use crate::store::admin_error::AdminError;

const MAX_BUCKETS: i64 = 100;
const DAY: i64 = 86_400;
const BUCKET_SECONDS: [i64; 13] = [1, 5, 15, 60, 300, 900, 1_800, 3_600, 10_800, 21_600, 43_200, DAY, 7 * DAY];

pub struct Question {
    /// Its period is ignored.
    pub filter: Filter,
    pub since: Timestamp,
    pub until: Timestamp,
    pub only_shadow: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Activity {
    #[schemars(with = "Moment")]
    since: Timestamp,
    #[schemars(with = "Moment")]
    until: Timestamp,
    /// Nothing is known of the time before this.
    #[schemars(with = "Moment")]
    counted_since: Timestamp,
    is_complete: bool,
    bucket_seconds: i64,
    requests: i64,
    buckets: Vec<Bucket>,
    #[serde(flatten)]
    rankings: Rankings,
}

/// The largest first.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
struct Rankings {
    callers: Vec<Caller>,
    operations: Vec<Operation>,
    addresses: Vec<Address>,
    refusals: Vec<Refusal>,
}

#[derive(Deserialize)]
struct Tally {
    start: Timestamp,
    outcome: String,
    requests: i64,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Bucket {
    #[schemars(with = "Moment")]
    start: Timestamp,
    /// By outcome.
    counts: BTreeMap<String, i64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Caller {
    subject: String,
    requests: i64,
    refused: i64,
    #[schemars(with = "Moment")]
    last_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Operation {
    project_id: Option<String>,
    operation_id: String,
    requests: i64,
    refused: i64,
    #[schemars(with = "Moment")]
    last_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Address {
    source_ip: String,
    requests: i64,
    #[schemars(with = "Moment")]
    last_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Refusal {
    subject: Option<String>,
    project_id: Option<String>,
    operation_id: String,
    outcome: String,
    reason: String,
    #[serde(default)]
    meaning: String,
    requests: i64,
    #[schemars(with = "Moment")]
    last_at: Timestamp,
}

/// With `max_rows`, only that many of the period's newest rows are looked at, matching or not.
pub async fn count(audit: &Audit, question: &Question, max_rows: Option<i64>) -> Result<Activity, AdminError> {
    let Question { since, until, only_shadow, .. } = *question;
    let retired_until = archived::retired(audit).await?.map(|retired| retired.until);
    let last_left_out = match max_rows {
        Some(rows) => time_of_row(audit, since, until, rows).await?,
        None => None,
    };
    let starts = [retired_until, last_left_out.map(|time| shifted(time, TICK))];
    let counted_since = starts.into_iter().flatten().fold(since, Timestamp::max).min(until);

    let mut activity = Activity::empty(since, until, counted_since);
    let shadow = if only_shadow { "AND NOT enforced" } else { "" };
    let sql = format!(
        "WITH matching AS (SELECT * FROM ql3.security_audit_events \
                           WHERE {MATCHING} AND reasons <> '{{admin_change}}' {shadow}),\n{}",
        include_str!("sql/activity.sql")
    );
    let filter =
        Filter { period: Period { since: Some(counted_since), until: Some(until) }, ..question.filter.clone() };
    let bucket_seconds = activity.bucket_seconds;
    for row in filter.rows(audit, Plan::Count, &sql, &[(&bucket_seconds, Type::INT8)]).await? {
        let (Json(tallies), Json(rankings)) = (row.try_get(0)?, row.try_get(1)?);
        activity.fill(tallies, rankings);
    }
    Ok(activity)
}

/// The time of the row that has `newer` rows after it in the period.
async fn time_of_row(
    audit: &Audit,
    since: Timestamp,
    until: Timestamp,
    newer: i64,
) -> Result<Option<Timestamp>, AdminError> {
    let sql = "SELECT occurred_at FROM ql3.security_audit_events WHERE occurred_at >= $1 AND occurred_at < $2 \
               ORDER BY occurred_at DESC OFFSET $3 LIMIT 1";
    let parameters: Parameters = &[(&since, Type::TIMESTAMPTZ), (&until, Type::TIMESTAMPTZ), (&newer, Type::INT8)];
    Ok(audit.rows(Plan::InOrder, sql, parameters).await?.first().map(|row| row.try_get(0)).transpose()?)
}

impl Activity {
    pub fn period(&self) -> Period {
        Period { since: Some(self.since), until: Some(self.until) }
    }

    fn empty(since: Timestamp, until: Timestamp, counted_since: Timestamp) -> Self {
        // One bucket is spare, since the period need not start where a bucket does.
        let shortest = (until.as_second() - since.as_second()) / (MAX_BUCKETS - 2) + 1;
        let length =
            BUCKET_SECONDS.into_iter().find(|&length| length >= shortest).unwrap_or((shortest / DAY + 1) * DAY);
        let number = |moment: Timestamp| moment.as_second().div_euclid(length);
        let starts = (number(counted_since)..=number(shifted(until, -TICK)))
            .filter_map(|number| Timestamp::from_second(number * length).ok());
        Self {
            since,
            until,
            counted_since,
            is_complete: counted_since == since,
            bucket_seconds: length,
            requests: 0,
            buckets: starts.map(|start| Bucket { start, counts: BTreeMap::new() }).collect(),
            rankings: Rankings::default(),
        }
    }

    fn fill(&mut self, tallies: Vec<Tally>, rankings: Rankings) {
        for Tally { start, outcome, requests } in tallies {
            if let Some(bucket) = self.buckets.iter_mut().find(|bucket| bucket.start == start) {
                bucket.counts.insert(outcome, requests);
            }
            self.requests += requests;
        }
        self.rankings = rankings;
        for refusal in &mut self.rankings.refusals {
            refusal.meaning = explanation::meaning(&refusal.reason).to_owned();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_cover_any_period_and_are_few() {
        let until: Timestamp = "2027-03-01T10:17:23.5Z".parse().unwrap();
        for seconds in [1, 97, 98, 99, 3_600, DAY, 7 * DAY, 30 * DAY, 98 * DAY, 700 * DAY, 20_000 * DAY] {
            let since = shifted(until, jiff::SignedDuration::from_secs(-seconds));
            let Activity { buckets, bucket_seconds, .. } = Activity::empty(since, until, since);
            let (first, last) = (buckets[0].start, buckets[buckets.len() - 1].start);
            assert!(buckets.len() <= 100 && first <= since && last < until, "{seconds}");
            assert!(until.as_second() < last.as_second() + bucket_seconds, "{seconds}");
        }
    }
}
