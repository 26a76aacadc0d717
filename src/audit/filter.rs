//! Which rows a listing, an export or a summary is about.

use std::net::IpAddr;
use std::str::FromStr;

use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use crate::audit::connection::{Audit, Parameters, Plan};
use crate::audit::event::Period;
use crate::domain::Invalid;
use crate::domain::details::{Details, McpDetails};
use crate::domain::identifier::{KeyId, OperationId, ProjectId};
use crate::domain::reason::{Outcome, Reason};
use crate::domain::result::Ending;
use crate::domain::subject::Subject;
use crate::domain::text::written_as_text;
use crate::store::admin_error::AdminError;

/// The condition for a [`Filter`], in the parameters `$1` to `$10`.
pub const MATCHING: &str = include_str!("sql/matching.sql");

/// A row must match all that is given.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Filter {
    pub period: Period,
    /// Its requests and changes, and refusals that name it.
    pub subject: Option<Subject>,
    pub project: Option<ProjectId>,
    pub operation: Option<OperationId>,
    pub outcome: Option<Outcome>,
    /// Requests made with any version of the key, refusals that name it, and changes to it.
    pub key: Option<KeyId>,
    pub reason: Option<Reason>,
    pub source_ip: Option<IpAddr>,
    pub params: Vec<Param>,
    pub mcp_method: Option<String>,
    /// Leaves out the MCP handshakes that the gate admitted.
    pub hides_handshakes: bool,
    /// Leaves out what the gate admitted to the portal, unless an operation is asked for.
    pub hides_portal: bool,
    /// Only followed requests that ended so.
    pub result: Option<Ending>,
    /// Leaves out the followed requests that the backend failed.
    pub hides_failed: bool,
    /// Only refusals, of any outcome.
    pub only_refused: bool,
    /// Only the rows that are counted as requests, and so no change, closing or result.
    pub only_requests: bool,
}

/// A path parameter's value, written `NAME=VALUE`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Param {
    pub name: String,
    pub value: String,
}

written_as_text!(Param, "`NAME=VALUE`, of a path parameter that the route records.");

impl serde::Serialize for Param {
    fn serialize<S: serde::Serializer>(&self, text: S) -> Result<S::Ok, S::Error> {
        text.collect_str(&format_args!("{}={}", self.name, self.value))
    }
}

impl FromStr for Param {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.split_once('=') {
            Some((name, value)) if !name.is_empty() => Ok(Self { name: name.to_owned(), value: value.to_owned() }),
            _ => Err(Invalid::new("a parameter is written NAME=VALUE, such as id=42")),
        }
    }
}

impl Filter {
    /// Every row of a period.
    pub fn during(period: Period) -> Self {
        Self { period, ..Self::default() }
    }

    /// Runs a query that contains [`MATCHING`]. Its `further` parameters start at `$11`.
    pub(super) async fn rows(
        &self,
        audit: &Audit,
        plan: Plan,
        sql: &str,
        further: Parameters<'_>,
    ) -> Result<Vec<Row>, AdminError> {
        let mut rows = Vec::new();
        let take = |row| {
            rows.push(row);
            Ok(())
        };
        self.each_row(audit, plan, sql, further, take).await?;
        Ok(rows)
    }

    /// The same, for more rows than should be held at once.
    pub(super) async fn each_row(
        &self,
        audit: &Audit,
        plan: Plan,
        sql: &str,
        further: Parameters<'_>,
        take: impl FnMut(Row) -> Result<(), AdminError>,
    ) -> Result<(), AdminError> {
        let words = [
            self.subject.as_ref().map(|subject| subject.kind().as_str()),
            self.subject.as_ref().map(Subject::id),
            self.project.as_ref().map(ProjectId::as_str),
            self.operation.as_ref().map(OperationId::as_str).or(self.hides_portal.then_some("")),
            // The indexes know a reason only by its outcome.
            self.outcome
                .or(self.reason.map(Reason::outcome))
                .or(self.result.map(|_| Outcome::Allowed))
                .map(Outcome::as_str),
            self.reason.map(Reason::as_str),
            self.key.as_ref().map(KeyId::as_str),
        ];
        let handshake =
            Details { mcp: Some(McpDetails { handshake: true, ..Default::default() }), ..Details::default() };
        let hidden = handshake.to_json().filter(|_| self.hides_handshakes);
        let details: Vec<_> = [hidden].into_iter().chain(self.details().into_iter().map(Some)).collect();
        let mut parameters: Vec<(&(dyn ToSql + Sync), Type)> =
            vec![(&self.period.since, Type::TIMESTAMPTZ), (&self.period.until, Type::TIMESTAMPTZ)];
        for word in &words {
            parameters.push((word, Type::TEXT));
        }
        parameters.push((&details, Type::TEXT_ARRAY));
        parameters.extend_from_slice(further);
        audit.each_row(plan, &sql.replace("{results}", &self.condition_on_results()), &parameters, take).await
    }

    /// Written out only where it is asked for, since PostgreSQL makes no join of a condition that is behind an OR.
    fn condition_on_results(&self) -> String {
        let has_result = |test: &str| {
            format!(
                "EXISTS (SELECT FROM (SELECT (details #>> '{{result,event_id}}')::uuid AS of_request \
                         FROM ql3.security_audit_events WHERE outcome = 'result' AND ($1 IS NULL OR occurred_at >= $1) \
                           AND details #>> '{{result,outcome}}' {test}) ended WHERE of_request = event_id)"
            )
        };
        let is_followed = "outcome = 'allowed' AND (details ? 'followed' OR reasons = '{approval_granted}')";
        let ended = self.result.map(|ending| match ending {
            Ending::Unknown => format!("AND {is_followed} AND NOT {}", has_result("<> 'unknown'")),
            _ => format!("AND {is_followed} AND {}", has_result(&format!("= '{ending}'"))),
        });
        let not_failed = self.hides_failed.then(|| format!(" AND NOT {}", has_result("= 'failed'")));
        let refused = self.only_refused.then(|| " AND outcome <> 'allowed' AND outcome <> 'result'".to_owned());
        let requests =
            self.only_requests.then(|| format!(" AND NOT reasons && '{{{}}}'", Reason::OF_NO_REQUEST.join(",")));
        [ended, not_failed, refused, requests].into_iter().flatten().collect()
    }

    /// What a row's details must contain. It is built as the gate builds it, so a long value is cut alike.
    fn details(&self) -> Vec<String> {
        let address = Details { source_ip: self.source_ip.map(|ip| ip.to_canonical()), ..Details::default() };
        let mcp = self.mcp_method.clone().filter(|method| !method.is_empty());
        let mcp = mcp.map(|method| McpDetails { method: method.replace('\0', ""), handshake: false });
        let of_param = |Param { name, value }: &Param| Details {
            params: [(name, value)].into_iter().collect(),
            ..Details::default()
        };
        self.params
            .iter()
            .map(of_param)
            .chain([Details { mcp, ..address }])
            .filter_map(|details| details.to_json())
            .collect()
    }
}
