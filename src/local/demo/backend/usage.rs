//! `/v1alpha1/usage`: data planes push records, and the console sums and exports them.

use std::collections::BTreeMap;
use std::ops::Range;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::api::{ApiError, Shared};
use super::ledger::{Counters, Ledger, Source};
use crate::support::spreadsheet::defuse;

const LONGEST_NAME: usize = 256;
const CSV_HEADER: &str = "dataplane,window_start,window_end,team,user,model,spent_micro_usd,\
    input_tokens,output_tokens,cache_read_tokens,cache_write_5m_tokens,cache_write_1h_tokens\n";

#[derive(Deserialize)]
pub struct SummaryQuery {
    #[serde(default)]
    group_by: Grouping,
    since: Option<String>,
    until: Option<String>,
    team: Option<String>,
    user: Option<String>,
    model: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Grouping {
    #[default]
    Team,
    User,
    Model,
}

#[derive(Serialize)]
pub struct Summary {
    total_micro_usd: i128,
    rows: Vec<Row>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    degraded: bool,
}

#[derive(Serialize)]
struct Row {
    key: String,
    #[serde(flatten)]
    sums: Counters<i128>,
}

pub async fn summary(
    State(ledger): State<Shared<Ledger>>,
    query: Result<Query<SummaryQuery>, QueryRejection>,
) -> Result<Json<Summary>, ApiError> {
    let Query(query) = query?;
    let period = period(query.since.as_deref(), query.until.as_deref())?;
    let ledger = ledger.read().await;
    let mut groups = BTreeMap::<&str, Counters<i128>>::new();
    for (source, counters) in ledger.during(&period) {
        if let Some(key) = query.group_of(source) {
            groups.entry(key).or_default().add(counters);
        }
    }
    let row = |(key, sums): (&str, _)| Row { key: key.to_owned(), sums };
    Ok(Json(Summary {
        total_micro_usd: groups.values().map(|sums| sums.spent_micro_usd).sum(),
        rows: groups.into_iter().map(row).collect(),
        degraded: ledger.is_incomplete_since(period.start),
    }))
}

impl SummaryQuery {
    /// The row that a record counts towards, unless a filter leaves it out.
    fn group_of<'a>(&self, source: &'a Source) -> Option<&'a str> {
        let Source { team, user, model, .. } = source;
        let wanted = [(&self.team, team), (&self.user, user), (&self.model, model)]
            .iter()
            .all(|(filter, value)| filter.as_ref().is_none_or(|filter| filter == *value));
        wanted.then_some(match self.group_by {
            Grouping::Team => team,
            Grouping::User => user,
            Grouping::Model => model,
        })
    }
}

#[derive(Deserialize)]
pub struct ExportQuery {
    since: String,
    until: String,
    #[serde(default)]
    format: Format,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Json,
    Csv,
}

#[derive(Serialize)]
struct Record<'a> {
    #[serde(flatten)]
    source: &'a Source,
    #[serde(flatten)]
    counters: &'a Counters<i64>,
}

pub async fn export(
    State(ledger): State<Shared<Ledger>>,
    query: Result<Query<ExportQuery>, QueryRejection>,
) -> Result<Response, ApiError> {
    let Query(query) = query?;
    let period = period(Some(&query.since), Some(&query.until))?;
    let ledger = ledger.read().await;
    let records: Vec<_> = ledger.during(&period).map(|(source, counters)| Record { source, counters }).collect();
    Ok(match query.format {
        Format::Json => Json(records).into_response(),
        Format::Csv => {
            let text = to_csv(&records).map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
            ([(CONTENT_TYPE, "text/csv; charset=utf-8")], text).into_response()
        }
    })
}

fn to_csv(records: &[Record]) -> anyhow::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::from(CSV_HEADER));
    for Record { source, counters } in records {
        writer.serialize((
            defuse(&source.dataplane),
            source.window_start,
            source.window_end,
            [&source.team, &source.user, &source.model].map(|name| defuse(name)),
            counters.values(),
        ))?;
    }
    Ok(writer.into_inner()?)
}

#[derive(Deserialize)]
struct Batch {
    dataplane: String,
    window_start: Timestamp,
    window_end: Timestamp,
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    team: String,
    #[serde(default)]
    user: String,
    model: String,
    #[serde(flatten)]
    counters: Counters<i64>,
}

/// A pusher drops its batch on any 4xx, so only a batch that can never be stored gets one.
pub async fn push(State(ledger): State<Shared<Ledger>>, body: Bytes) -> Result<(), ApiError> {
    let batch: Batch = serde_json::from_slice(&body).map_err(ApiError::invalid)?;
    batch.check().map_err(ApiError::invalid)?;
    let mut ledger = ledger.write().await;
    for entry in batch.entries {
        let source = Source {
            window_start: batch.window_start,
            window_end: batch.window_end,
            dataplane: batch.dataplane.clone(),
            team: entry.team,
            user: entry.user,
            model: entry.model,
        };
        ledger.record(source, entry.counters);
    }
    Ok(())
}

impl Batch {
    fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.window_start <= self.window_end, "window_end is before window_start");
        for (index, entry) in self.entries.iter().enumerate() {
            let names = [&self.dataplane, &entry.team, &entry.user, &entry.model];
            anyhow::ensure!(
                names.iter().all(|name| name.len() <= LONGEST_NAME),
                "entry {index}: a name is longer than {LONGEST_NAME} bytes"
            );
            anyhow::ensure!(
                entry.counters.values().iter().all(|count| *count >= 0),
                "entry {index}: a counter is negative"
            );
        }
        Ok(())
    }
}

fn period(since: Option<&str>, until: Option<&str>) -> Result<Range<Timestamp>, ApiError> {
    let start = since.map_or(Ok(Timestamp::MIN), |text| instant("since", text))?;
    let end = until.map_or(Ok(Timestamp::MAX), |text| instant("until", text))?;
    if start > end {
        return Err(ApiError::invalid("until is before since"));
    }
    Ok(start..end)
}

fn instant(parameter: &str, text: &str) -> Result<Timestamp, ApiError> {
    text.parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse())
        .map_err(|_| ApiError::invalid(format!("{parameter} must be a date or an RFC 3339 time")))
}
