//! Questions to the audit. Each has a deadline, which PostgreSQL enforces, and one core.

use std::time::Duration;

use axum::response::IntoResponse;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use jiff::SignedDuration;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::call::Call;
use super::problem::{Problem, reply};
use super::{Portal, Reply};
use crate::admin::reviews::{self, UsageQuery};
use crate::admin::session::Session;
use crate::admin::{AdminError, keys, roles};
use crate::audit::event::{Event, Period};
use crate::audit::export::feed::{Feed, Reach};
use crate::audit::export::format::Format;
use crate::audit::filter::Filter;
use crate::audit::query::activity::{self, Activity, Question};
use crate::audit::query::{explanation, search, shadow};
use crate::audit::seal::chain;
use crate::audit::{Audit, Purpose};
use crate::domain::Invalid;
use crate::domain::access::Role;
use crate::domain::page::Page;
use crate::domain::reason::Reason;
use crate::registry::portal::Search;

const DEADLINE: Duration = Duration::from_secs(15);
/// How much of the deadline a thorough count spends on the whole period before it counts only the newest rows.
const FOR_WHOLE_PERIOD: Duration = Duration::from_secs(9);
const QUICK_ROWS: i64 = 150_000;
const THOROUGH_ROWS: i64 = 500_000;
const MAX_EXPORT_ROWS: usize = 50_000;
const MAX_EXPORT_BYTES: usize = 32 * 1024 * 1024;
const MAX_UNRECORDED_KINDS: u16 = 20;
const MAX_USAGE_ROWS: u16 = 1_000;

pub async fn answer(portal: &Portal, search: Search, call: &Call) -> Reply {
    let deadline = Instant::now() + DEADLINE;
    let answering = async {
        // Read before the audit is opened, so that one turn never holds two connections.
        let administered = if search == Search::Event { administered(portal, call).await? } else { Vec::new() };
        let mut audit = Audit::open(&portal.connector, Purpose::Read).await?;
        audit.finish_by(deadline);
        match search {
            Search::Event => event(&audit, call, &administered).await,
            Search::Events => events(&audit, call, filter(call)?, |event| event).await,
            Search::OwnEvents => own_events(&audit, call).await,
            Search::Export => export(&audit, call).await,
            Search::Activity => reply(count(&mut audit, call, false, deadline).await?),
            Search::Health => health(&mut audit, call, deadline).await,
            Search::Usage => usage(&audit, call).await,
        }
    };
    match timeout_at(deadline + Duration::from_secs(1), answering).await {
        Ok(answer) if answer.is_ok() || Instant::now() < deadline => answer,
        _ => {
            let message = "the search took too long; narrow it to a shorter period";
            Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too_slow", message))
        }
    }
}

fn period(call: &Call) -> Result<Period, Invalid> {
    match (call.past("since")?, call.past("until")?) {
        (Some(since), Some(until)) if since >= until => Err(Invalid::new("`since` must be earlier than `until`")),
        (since, until) => Ok(Period { since, until }),
    }
}

fn filter(call: &Call) -> Result<Filter, Invalid> {
    let (fields, key) = (&call.fields, call.fields.with("key", keys::parse_id)?);
    Ok(Filter {
        period: period(call)?,
        project: call.project()?,
        subject: fields.get("subject")?,
        operation: fields.get("operation")?,
        outcome: fields.get("outcome")?,
        reason: fields.get("reason")?,
        source_ip: fields.plain("source_ip", "an IP address")?,
        params: fields.all("param")?,
        // What a leaked key has read in the portal is part of what it touched.
        hides_portal: !fields.is_on("portal")? && key.is_none(),
        key,
    })
}

#[derive(Serialize)]
struct Explained {
    #[serde(flatten)]
    event: Event,
    explanation: String,
}

fn explained(event: Event) -> Explained {
    Explained { explanation: explanation::of(&event), event }
}

async fn events(audit: &Audit, call: &Call, filter: Filter, show: fn(Event) -> Event) -> Reply {
    let Page { items, next } = search::list(audit, &filter, &call.fields.page()?).await?;
    reply(Page { items: items.into_iter().map(show).map(explained).collect(), next })
}

async fn own_events(audit: &Audit, call: &Call) -> Reply {
    let asked = filter(call)?;
    let project = match (&call.caller.key_project, asked.project.clone()) {
        (Some(only), Some(other)) if *only != other => return reply(json!({"items": [], "next": null})),
        (only, asked) => only.clone().or(asked),
    };
    let subject = Some(call.caller.actor.subject.clone());
    events(audit, call, Filter { subject, project, ..asked }, as_its_caller_sees).await
}

/// Hides whether the project exists, so that a caller cannot discover projects by trying names.
fn as_its_caller_sees(mut event: Event) -> Event {
    if event.reasons == [Reason::ProjectNotFound.as_str()] {
        event.reasons = vec![Reason::SubjectUnbound.to_string()];
    }
    Event { project_version: None, ..event }
}

async fn administered(portal: &Portal, call: &Call) -> Result<Vec<String>, AdminError> {
    let session = Session::snapshot(&portal.connector).await?;
    let held = roles::held_by(&session, &call.caller).await;
    session.close().await;
    Ok(held?.into_iter().filter(|held| held.role >= Role::Admin).map(|held| held.project_id).collect())
}

async fn event(audit: &Audit, call: &Call, administered: &[String]) -> Reply {
    let is_administered = |event: &Event| event.project_id.as_ref().is_some_and(|id| administered.contains(id));
    match search::find(audit, call.uuid()?).await {
        Ok(event) if call.is_administrator || is_administered(&event) => reply(explained(event)),
        Ok(event) if is_own(&event, call) => reply(explained(as_its_caller_sees(event))),
        Err(error) if call.is_administrator || !matches!(error, AdminError::NotFound(_)) => Err(error.into()),
        _ => {
            let message = "no such event is yours or your projects'; check the id, or ask an admin of its project";
            Err(Problem::new(StatusCode::NOT_FOUND, "not_found", message))
        }
    }
}

fn is_own(event: &Event, call: &Call) -> bool {
    let (actor, only) = (&call.caller.actor, call.caller.key_project.as_ref());
    let details = event.details.as_ref().and_then(|details| serde_json::from_str::<Value>(details.get()).ok());
    let refused = details.and_then(|details| Some(details.pointer("/refused/subject")?.as_str()?.to_owned()));
    let is_within_reach = only.is_none_or(|only| event.project_id.as_deref() == Some(only.as_str()))
        || event.authentication_id.as_deref() == Some(&*actor.authentication_id);
    is_within_reach && event.subject().or(refused) == Some(actor.subject.to_string())
}

/// An export that is too large is refused, since a truncated file would look complete.
async fn export(audit: &Audit, call: &Call) -> Reply {
    let (format, content_type) = match call.fields.text("format") {
        None | Some("jsonl") => (Format::Jsonl, "application/jsonl"),
        Some("csv") => (Format::Csv, "text/csv; charset=utf-8"),
        Some(_) => return Err(Invalid::new("format: must be jsonl or csv").into()),
    };
    let mut feed = Feed::open(audit, filter(call)?, None, Reach::Visible).await?;
    let (mut file, mut rows) = (format.heading(true).map_err(Problem::failed)?, 0);
    loop {
        let batch = feed.next(audit).await?;
        file.extend(format.rows(&batch.events, true).map_err(Problem::failed)?);
        rows += batch.events.len();
        if rows > MAX_EXPORT_ROWS || file.len() > MAX_EXPORT_BYTES {
            let message = "that is over 50,000 rows or 32 MiB; narrow it, or use `tollbook audit export`";
            return Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "too_large", message));
        }
        if batch.is_last {
            return Ok(([(CONTENT_TYPE, content_type)], file).into_response());
        }
    }
}

async fn count(audit: &mut Audit, call: &Call, only_shadow: bool, deadline: Instant) -> Result<Activity, Problem> {
    let filter = filter(call)?;
    let until = filter.period.until.unwrap_or(call.now);
    let since = filter.period.since.or_else(|| until.checked_sub(SignedDuration::from_hours(24)).ok());
    let since = since.filter(|since| *since < until).ok_or_else(|| Invalid::new("`since` must be in the past"))?;
    let question = Question { filter, since, until, only_shadow };
    if !call.fields.is_on("thorough")? {
        return Ok(activity::count(audit, &question, Some(QUICK_ROWS)).await?);
    }
    let give_up = Instant::now() + FOR_WHOLE_PERIOD;
    audit.finish_by(give_up);
    let whole = activity::count(audit, &question, None).await;
    if whole.is_ok() || Instant::now() < give_up {
        return Ok(whole?);
    }
    audit.finish_by(deadline);
    Ok(activity::count(audit, &question, Some(THOROUGH_ROWS)).await?)
}

/// A seal's count of rows is left out, since it tells of other projects.
async fn health(audit: &mut Audit, call: &Call, deadline: Instant) -> Reply {
    let seal = chain::head(audit).await?;
    let seal = seal.map(|seal| json!({"number": seal.number, "covers_until": seal.covers_until, "hash": seal.hash}));
    let shadow = count(audit, call, true, deadline).await?;
    // A request with no row has no project either.
    let unrecorded = match call.project()? {
        Some(_) => None,
        None => Some(shadow::tallies(audit, shadow.period(), None, MAX_UNRECORDED_KINDS).await?),
    };
    reply(json!({"now": call.now, "seal": seal, "shadow": shadow, "unrecorded": unrecorded}))
}

async fn usage(audit: &Audit, call: &Call) -> Reply {
    let Period { since, until } = period(call)?;
    let by = call.fields.text("by").unwrap_or("subject").split(',').map(|word| word.trim().parse());
    let by = by.collect::<Result<_, Invalid>>()?;
    let (project, subject) = (call.project()?, call.fields.get("subject")?);
    reply(reviews::largest_usage(audit, UsageQuery { by, since, until, project, subject }, Some(MAX_USAGE_ROWS)).await?)
}
