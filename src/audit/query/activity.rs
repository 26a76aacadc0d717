//! Counts of decisions, for a chart and its rankings. The work is bounded by rows, and the answer
//! says how far back it reaches.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_postgres::types::Type;

use super::counts::Question;
use super::explanation;
use super::unrecorded::Tallies;
use crate::audit::connection::{Audit, Parameters, Plan};
use crate::audit::event::{Period, TICK, shifted};
use crate::audit::filter::Filter;
use crate::domain::reason::Reason;
use crate::domain::text::Moment;
use crate::store::admin_error::AdminError;

const MAX_BUCKETS: i64 = 100;
const DAY: i64 = 86_400;
const BUCKET_SECONDS: [i64; 13] = [1, 5, 15, 60, 300, 900, 1_800, 3_600, 10_800, 21_600, 43_200, DAY, 7 * DAY];
const MAX_UNRECORDED_KINDS: i64 = 100;

/// What the counts are for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum View {
    /// Both modes, and the 50 busiest operations.
    Traffic,
    /// Shadow mode, and 1,000 operations, with the most refused first.
    Shadow,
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
    /// Whether `gaps` is empty.
    is_complete: bool,
    /// What the counts lack, in words.
    gaps: Vec<String>,
    /// Whether the period had more rows than a count of this depth reads.
    has_uncounted_rows: bool,
    bucket_seconds: i64,
    /// This and every other figure includes the `unrecorded`.
    requests: i64,
    buckets: Vec<Bucket>,
    #[serde(flatten)]
    rankings: Rankings,
    /// The refusals that have no row, and so are in no list or export.
    pub unrecorded: Tallies,
}

/// The largest first.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
struct Rankings {
    callers: Vec<Caller>,
    operations: Vec<Operation>,
    /// How many there are in all.
    operation_count: i64,
    addresses: Vec<Address>,
    refusals: Vec<Refusal>,
    /// How many there are in all.
    refusal_count: i64,
}

#[derive(Default, Deserialize)]
struct Found {
    bars: Vec<Bar>,
    rankings: Rankings,
    unrecorded: Tallies,
}

#[derive(Deserialize)]
struct Bar {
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
    /// Empty for a request that found no route.
    operation_id: String,
    outcome: String,
    /// A reason code, or for a refusal that never has a row, its error.
    reason: String,
    meaning: String,
    requests: i64,
    /// How many of the requests have no row.
    unrecorded: i64,
    #[schemars(with = "Moment")]
    last_at: Timestamp,
}

/// The filter's period must have a start. With `max_rows`, only that many of its newest rows are looked at, matching or not.
pub async fn count(audit: &Audit, filter: &Filter, view: View, max_rows: Option<i64>) -> Result<Activity, AdminError> {
    let until = match filter.period.until {
        Some(until) => until,
        None => audit.now().await?,
    };
    let since = filter.period.since.unwrap_or(until).min(until);
    let last_left_out = match max_rows {
        Some(rows) => time_of_row(audit, since, until, rows).await?,
        None => None,
    };
    let start = last_left_out.map_or(since, |time| shifted(time, TICK).min(until));

    let question = Question {
        filter: Filter { period: Period { since: Some(start), ..filter.period }, ..filter.clone() },
        enforced: (view == View::Shadow).then_some(false),
        includes_unattributed: false,
    };
    let (length, refused_first) = (bucket_seconds(since, until), view == View::Shadow);
    let operations: i64 = if refused_first { 1_000 } else { 50 };
    let parameters: Parameters = &[
        (&MAX_UNRECORDED_KINDS, Type::INT8),
        (&length, Type::INT8),
        (&operations, Type::INT8),
        (&refused_first, Type::BOOL),
    ];
    let mut answer = question.ask(audit, include_str!("sql/activity.sql"), parameters).await?;

    let mut activity = Activity::empty(since, until, answer.archived_until.unwrap_or(start).min(until));
    activity.has_uncounted_rows = last_left_out.is_some();
    let too_many = format!(
        "only the requests since {start:.0} are counted, because the period holds too many to count at once. \
         Narrow it for the rest"
    );
    activity.gaps = last_left_out.map(|_| too_many).into_iter().chain(answer.gaps).collect();
    activity.is_complete = activity.gaps.is_empty();
    activity.fill(answer.found.pop().unwrap_or_default());
    Ok(activity)
}

fn bucket_seconds(since: Timestamp, until: Timestamp) -> i64 {
    // One bucket is spare, since the period need not start where a bucket does.
    let shortest = (until.as_second() - since.as_second()) / (MAX_BUCKETS - 2) + 1;
    BUCKET_SECONDS.into_iter().find(|&length| length >= shortest).unwrap_or((shortest / DAY + 1) * DAY)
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
    fn empty(since: Timestamp, until: Timestamp, counted_since: Timestamp) -> Self {
        let length = bucket_seconds(since, until);
        let number = |moment: Timestamp| moment.as_second().div_euclid(length);
        let starts = (number(counted_since)..=number(shifted(until, -TICK)))
            .filter_map(|number| Timestamp::from_second(number * length).ok());
        Self {
            since,
            until,
            counted_since,
            is_complete: true,
            gaps: Vec::new(),
            has_uncounted_rows: false,
            bucket_seconds: length,
            requests: 0,
            buckets: starts.map(|start| Bucket { start, counts: BTreeMap::new() }).collect(),
            rankings: Rankings::default(),
            unrecorded: Tallies::default(),
        }
    }

    fn fill(&mut self, Found { bars, rankings, unrecorded }: Found) {
        for Bar { start, outcome, requests } in bars {
            // A tally can end after the period, and requests go on while they are counted.
            let place = self.buckets.partition_point(|bucket| bucket.start <= start).saturating_sub(1);
            if let Some(bucket) = self.buckets.get_mut(place) {
                *bucket.counts.entry(outcome).or_default() += requests;
            }
            self.requests += requests;
        }
        (self.rankings, self.unrecorded) = (rankings, unrecorded);
        for refusal in &mut self.rankings.refusals {
            if refusal.meaning.is_empty() || refusal.reason.parse::<Reason>().is_ok() {
                refusal.meaning = explanation::meaning(&refusal.reason).to_owned();
            }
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
