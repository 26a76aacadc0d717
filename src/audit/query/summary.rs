//! Who was refused, or in shadow mode would have been, on what and why.

use std::cmp::Ordering;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_postgres::types::Type;
use uuid::Uuid;

use super::counts::{Question, Reading};
use super::groups::Groups;
use super::lines::{Counter, Facet, Line, Terms};
use super::unrecorded::Tallies;
use crate::audit::connection::{Audit, Parameters, Plan};
use crate::audit::event::Period;
use crate::audit::filter::{Filter, MATCHING};
use crate::domain::reason::Outcome;
use crate::domain::text::Moment;
use crate::store::admin_error::AdminError;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    #[serde(flatten)]
    pub period: Period,
    pub enforced: bool,
    #[serde(flatten)]
    pub totals: Totals,
    /// Why the counts may be wrong. With no reason, they are whole.
    pub gaps: Vec<String>,
    /// Whether requests count of which too little is known to apply the filter.
    pub exceeds_filter: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    /// This and `refused` include the `unrecorded`.
    pub requests: i64,
    pub refused: i64,
    /// Those of the requests that were admitted MCP handshakes.
    pub handshakes: i64,
    /// How many groups there are in all. `groups` has only the largest.
    pub group_count: i64,
    pub groups: Vec<Group>,
    pub unrecorded: Tallies,
}

/// Refusals with rows that have one cause, and so one cure.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    pub requests: i64,
    pub subject_type: Option<String>,
    pub subject_id: Option<String>,
    pub project_id: Option<String>,
    pub operation_id: String,
    pub outcome: String,
    pub reasons: Vec<String>,
    #[schemars(with = "Moment")]
    pub last_occurred_at: Timestamp,
    pub last_event_id: Uuid,
}

/// The refusals that cannot be put down to a project may be anybody's, so they are for who `sees_all`.
pub async fn summarize(
    audit: &Audit,
    filter: &Filter,
    enforced: bool,
    limit: u16,
    sees_all: bool,
) -> Result<Summary, AdminError> {
    // Enforcement is turned on by this report, so a request that might be the filter's must count against it.
    let question =
        Question { filter: filter.clone(), enforced: Some(enforced), includes_unattributed: sees_all && !enforced };
    let reading = Reading {
        facets: &[Facet::Project, Facet::Subject],
        only_of_refusals: true,
        unrecorded_kinds: limit.into(),
        ..Reading::default()
    };
    let (mut terms, mut counts) = (Terms::default(), Counts::default());
    let answer = question.ask(audit, &reading, &mut terms, &mut counts).await?;
    let totals = Totals {
        group_count: counts.causes.count(),
        groups: largest(audit, &question, &terms, &mut counts.causes, limit).await?,
        unrecorded: answer.unrecorded,
        ..counts.totals
    };
    let exceeds_filter = question.includes_unattributed && *filter != Filter::during(filter.period);
    Ok(Summary { period: filter.period, enforced, totals, gaps: answer.gaps, exceeds_filter })
}

#[derive(Default)]
struct Counts {
    totals: Totals,
    causes: Groups,
}

impl Counter for Counts {
    #[inline]
    fn add(&mut self, line: &Line) {
        self.totals.requests += line.requests;
        if line.action.is_handshake {
            self.totals.handshakes += line.requests;
        }
        if line.action.outcome != Outcome::Allowed {
            self.totals.refused += line.requests;
            if line.why.is_none() {
                self.causes.add([line.subject, line.project, line.action.operation, line.action.causes], line);
            }
        }
    }

    fn size(&self) -> usize {
        self.causes.size()
    }
}

async fn largest(
    audit: &Audit,
    question: &Question,
    terms: &Terms,
    causes: &mut Groups,
    limit: u16,
) -> Result<Vec<Group>, AdminError> {
    let (keys, sums) = causes.largest(limit.into());
    let texts = terms.texts(audit, [Facet::Subject, Facet::Project, Facet::Action, Facet::Action], keys).await?;
    let times: Vec<_> = sums.iter().map(|sum| sum.last_at()).collect();
    let column = |place: usize| Vec::from_iter(texts.iter().map(|texts| texts.get(place).cloned().flatten()));
    let [subjects, projects, operations, causes] = [0, 1, 2, 3].map(column);
    let parameters: Parameters = &[
        (&question.enforced, Type::BOOL),
        (&times, Type::TIMESTAMPTZ_ARRAY),
        (&subjects, Type::TEXT_ARRAY),
        (&projects, Type::TEXT_ARRAY),
        (&operations, Type::TEXT_ARRAY),
        (&causes, Type::TEXT_ARRAY),
    ];
    let sql = include_str!("sql/last_events.sql").replace("{matching}", MATCHING);
    let last_events = question.filter.rows(audit, Plan::InOrder, &sql, parameters).await?;

    let mut groups = Vec::new();
    for (([subject, project_id, operation, causes], sum), last) in texts.into_iter().zip(sums).zip(last_events) {
        let (subject_type, subject_id) = subject.as_deref().and_then(|subject| subject.split_once(':')).unzip();
        let mut causes = causes.as_deref().unwrap_or_default().split(' ').map(str::to_owned);
        groups.push(Group {
            requests: sum.requests,
            subject_type: subject_type.map(str::to_owned),
            subject_id: subject_id.map(str::to_owned),
            project_id,
            operation_id: operation.unwrap_or_default(),
            outcome: causes.next().unwrap_or_default(),
            reasons: causes.collect(),
            last_occurred_at: sum.last_at(),
            // The row may have been retired meanwhile.
            last_event_id: last.try_get::<_, Option<Uuid>>(0)?.unwrap_or_default(),
        });
    }
    groups.sort_by(Group::compare);
    Ok(groups)
}

impl Group {
    /// The largest first, and then by name, with what has none last.
    fn compare(&self, other: &Self) -> Ordering {
        let [own, other] = [self, other].map(|it| {
            let subject = (it.subject_type.is_none(), &it.subject_type, &it.subject_id);
            let project = (it.project_id.is_none(), &it.project_id);
            (-it.requests, subject, project, &it.operation_id, &it.outcome, &it.reasons)
        });
        own.cmp(&other)
    }
}
