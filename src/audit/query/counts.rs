//! The one source of every count of requests: the audit's rows, and the gates' tallies of the refusals that have none.
//! Each answer comes with its gaps, which say what it lacks.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use tokio_postgres::Row;
use tokio_postgres::types::{Json, Type};

use crate::audit::archived;
use crate::audit::connection::{Audit, Parameters, Plan};
use crate::audit::event::{Period, shifted};
use crate::audit::filter::{Filter, MATCHING};
use crate::domain::reason::Outcome;
use crate::store::admin_error::AdminError;
use crate::support::plural::counted;

const TALLY_FITS: &str = include_str!("sql/tally_fits.sql");
/// A gate reports several times a second. One that has been silent for this long is not waited for.
const REPORT_WAIT: SignedDuration = SignedDuration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// A silent gate may be cut off from the database and still be answering. After this, it is taken for dead.
const SILENCE_OF_A_LIVE_GATE: SignedDuration = SignedDuration::from_hours(24);

/// Which requests to count.
#[derive(Debug, Clone, Default)]
pub struct Question {
    pub filter: Filter,
    /// Those of both modes when absent.
    pub enforced: Option<bool>,
    /// Also counts the refusals with no row of which too little is known to apply the filter. They may be any project's.
    pub includes_unattributed: bool,
}

pub struct Answer<T> {
    /// One for each row of the query.
    pub found: Vec<T>,
    /// Where the archives end, if the period starts among them. Nothing before that is counted.
    pub archived_until: Option<Timestamp>,
    /// Why the counts may be wrong, in words. With none, they are whole.
    pub gaps: Vec<String>,
}

impl Question {
    /// Runs `sql`, which goes on from `sql/requests.sql` and has one JSON column. Its own parameters start at `$13`.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        audit: &Audit,
        sql: &str,
        further: Parameters<'_>,
    ) -> Result<Answer<T>, AdminError> {
        // Every admission has a row.
        let counts_refusals = self.filter.outcome != Some(Outcome::Allowed);
        let silence = if counts_refusals { self.await_reports(audit).await? } else { None };
        let Period { since, until } = self.filter.period;
        let start = archived::until(audit, since).await?.map(|start| until.map_or(start, |until| until.min(start)));
        let period = Period { since: start.or(since), until };

        let source = include_str!("sql/requests.sql").replace("{matching}", MATCHING);
        let rows = self.rows(audit, period, Plan::Count, &format!("{source}{sql}"), further).await?;
        let found = rows.iter().map(|row| row.try_get(0).map(|Json(found)| found)).collect::<Result<_, _>>()?;

        // Asked again, since rows may be retired at any time.
        let archived_until = archived::until(audit, since).await?;
        let archives =
            archived_until.map(|end| format!("requests before {end:.0} are in archives, and are not counted"));
        let of_tallies = self.gaps_in_tallies(audit, period, counts_refusals).await?;
        Ok(Answer { found, archived_until, gaps: archives.into_iter().chain(silence).chain(of_tallies).collect() })
    }

    /// Waits until every gate has reported what it has refused so far, and tells of those that do not.
    async fn await_reports(&self, audit: &Audit) -> Result<Option<String>, AdminError> {
        let Period { since, until } = self.filter.period;
        let (now, deadline) = (audit.now().await?, Instant::now() + REPORT_WAIT.unsigned_abs());
        let needed = until.map_or(now, |until| until.min(now));
        let taken_for_dead = since.map(|since| shifted(since, -SILENCE_OF_A_LIVE_GATE));
        let behind = "SELECT counted_until, CASE WHEN $3 THEN counts_enforced WHEN NOT $3 THEN has_shadowed ELSE true END \
                      FROM ql3.tally_gates \
                      WHERE NOT has_ended AND counted_until < $1 AND ($2 IS NULL OR counted_until >= $2) ORDER BY 1";
        let parameters: Parameters =
            &[(&needed, Type::TIMESTAMPTZ), (&taken_for_dead, Type::TIMESTAMPTZ), (&self.enforced, Type::BOOL)];
        let behind = loop {
            let rows = audit.rows(Plan::Any, behind, parameters).await?;
            let gates = rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
            let gates: Vec<(Timestamp, bool)> = gates.collect::<Result<_, AdminError>>()?;
            let left = deadline.saturating_duration_since(Instant::now());
            let waited = REPORT_WAIT - SignedDuration::try_from(left).unwrap_or_default();
            if left.is_zero() || gates.last().is_none_or(|(latest, _)| *latest < shifted(now, waited - REPORT_WAIT)) {
                break gates;
            }
            sleep(POLL_INTERVAL).await;
        };

        let silent: Vec<_> = behind.into_iter().filter_map(|(since, matters)| matters.then_some(since)).collect();
        Ok(silent.first().map(|first| {
            let (gates, mode) = (counted(silent.len(), "gate"), self.enforced.filter(|enforced| !enforced));
            let mode = mode.map_or("", |_| " in shadow mode");
            let (which, they) = if silent.len() == 1 { ("", "it") } else { (", the first", "they") };
            format!(
                "{gates}{mode} stopped reporting{which} at {first:.0}, so whatever {they} refused after that without \
                 writing a row is missing. A gate that has only lost the database sends its counts when it is back"
            )
        }))
    }

    async fn gaps_in_tallies(
        &self,
        audit: &Audit,
        period: Period,
        counts_refusals: bool,
    ) -> Result<Vec<String>, AdminError> {
        let unknown = "CASE WHEN EXISTS (SELECT FROM ql3.projects p WHERE p.project_id = $5) \
                       THEN '{*}'::text[] ELSE '{*, \"{id}\"}' END";
        let sql = include_str!("sql/tally_gaps.sql").replace("{might_fit}", &TALLY_FITS.replace("{unknown}", unknown));
        let Some(row) = self.rows(audit, period, Plan::Any, &sql, &[]).await?.pop() else { return Ok(Vec::new()) };
        let mut gaps = Vec::new();
        if let Some(until) = row.try_get::<_, Option<Timestamp>>("uncounted_until")?.filter(|_| counts_refusals) {
            gaps.push(format!(
                "until {until:.0}, gates of an earlier release did not count the refusals that have no row, \
                 so those are missing"
            ));
        }
        if let Some(since) = row.try_get::<_, Option<Timestamp>>("lost_since")? {
            gaps.push(format!(
                "the database lost counts and perhaps rows from {since:.0} on, as in a failover or a restore"
            ));
        }
        if row.try_get("has_unattributed")? {
            let gap = "some refusals that have no row are left out, because too little was kept of them to tell \
                       whether they fit the filter";
            gaps.push(gap.to_owned());
        }
        if let unconfirmed @ 1.. = row.try_get::<_, i64>("unconfirmed")? {
            gaps.push(format!(
                "the database did not confirm a row for {}, which therefore got audit_unavailable. Any of those rows \
                 that it wrote all the same is counted too, even as allowed",
                counted(unconfirmed, "request")
            ));
        }
        Ok(gaps)
    }

    async fn rows(
        &self,
        audit: &Audit,
        period: Period,
        plan: Plan,
        sql: &str,
        further: Parameters<'_>,
    ) -> Result<Vec<Row>, AdminError> {
        let sql = sql.replace("{unrecorded}", include_str!("sql/unrecorded.sql"));
        let sql = sql.replace("{tally_fits}", &TALLY_FITS.replace("{unknown}", "$12"));
        let unknown: &[&str] = if self.includes_unattributed { &["", "*", "{id}"] } else { &[] };
        let own: Parameters = &[(&self.enforced, Type::BOOL), (&unknown, Type::TEXT_ARRAY)];
        Filter { period, ..self.filter.clone() }.rows(audit, plan, &sql, &[own, further].concat()).await
    }
}
