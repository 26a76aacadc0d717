//! What the audit says of the use of grants and keys. Each question is answered in one pass.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_postgres::types::Type;

use crate::audit::connection::{Audit, Parameters, Plan};
use crate::audit::event::Period;
use crate::audit::horizon;
use crate::domain::identifier::ProjectId;
use crate::domain::subject::Subject;
use crate::domain::vocabulary;
use crate::store::admin_error::AdminError;

const IN_PERIOD: &str = "FROM ql3.security_audit_events \
     WHERE occurred_at >= coalesce($1, '-infinity') AND occurred_at < coalesce($2, 'infinity')";
const IS_ADMITTED: &str = "outcome = 'allowed' AND reasons <> '{admin_change}'";
const SUBJECT: &str = "subject_type || ':' || subject_id";
/// The ID of `api_credential:ID:VERSION`, or NULL for any other credential. A regular expression is far slower.
const KEY: &str = "CASE WHEN authentication_id ^@ 'api_credential:' \
     THEN left(substr(authentication_id, 16), -strpos(reverse(authentication_id), ':')) END";

/// The requests of one subject that one grant admitted.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GrantUse {
    #[serde(skip_serializing, default)]
    pub project_id: String,
    #[serde(skip_serializing, default)]
    pub grantee: String,
    pub subject: String,
    /// Where each operation is counted apart.
    pub operation_id: Option<String>,
    pub requests: u64,
    pub last_used_at: Timestamp,
}

/// `grants` and the result's keys are each a project and a grantee. The busiest use comes first.
pub async fn of_grants(
    audit: &Audit,
    period: Period,
    grants: Vec<(&str, &str)>,
    by_operation: bool,
) -> Result<HashMap<(String, String), Vec<GrantUse>>, AdminError> {
    let (projects, grantees): (BTreeSet<_>, BTreeSet<_>) = grants.into_iter().unzip();
    let (projects, grantees) = (Vec::from_iter(projects), Vec::from_iter(grantees));
    let operation = if by_operation { "operation_id" } else { "NULL::text" };
    let grantee = format!("coalesce(details->>'group', {SUBJECT})");
    let sql = format!(
        "SELECT project_id, {grantee} AS grantee, {SUBJECT} AS subject, {operation} AS operation_id, \
                count(*) AS requests, max(occurred_at) AS last_used_at \
         {IN_PERIOD} AND {IS_ADMITTED} AND binding_version IS NOT NULL AND project_id = ANY($3) AND {grantee} = ANY($4) \
         GROUP BY 1, 2, 3, 4 ORDER BY requests DESC, 3, 4"
    );
    let filters: Parameters<'_> = &[(&projects, Type::TEXT_ARRAY), (&grantees, Type::TEXT_ARRAY)];
    let mut found: HashMap<_, Vec<_>> = HashMap::new();
    for used in records::<GrantUse>(audit, &sql, period, filters).await? {
        found.entry((used.project_id.clone(), used.grantee.clone())).or_default().push(used);
    }
    Ok(found)
}

pub const LAST_KEY_USES: &str = include_str!("sql/last_key_uses.sql");

/// When each of these keys last authenticated a request, allowed or not.
pub async fn of_keys(
    audit: &Audit,
    since: Option<Timestamp>,
    ids: Vec<&str>,
) -> Result<HashMap<String, Timestamp>, AdminError> {
    let rows = audit.rows(Plan::Any, LAST_KEY_USES, &[(&ids, Type::TEXT_ARRAY), (&since, Type::TIMESTAMPTZ)]).await?;
    rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
}

vocabulary!(Dimension, "what usage is counted by" {
    Subject = "subject",
    Key = "key",
    Operation = "operation",
    Project = "project",
});

/// The admitted requests that share the values of some dimensions. The others are `None`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Count {
    pub subject: Option<String>,
    pub key: Option<String>,
    pub operation: Option<String>,
    pub project: Option<String>,
    pub requests: u64,
}

/// The largest first. For a period that has ended, the answer is final. Needs the primary.
pub async fn count_admitted(
    audit: &Audit,
    period: Period,
    by: &[Dimension],
    project: Option<&ProjectId>,
    subject: Option<&Subject>,
    limit: Option<u16>,
) -> Result<Vec<Count>, AdminError> {
    horizon::wait_for_writers(audit).await?;
    let only = |dimension, value| if by.contains(&dimension) { value } else { "NULL::text" };
    let sql = format!(
        "SELECT subject, {KEY} AS key, operation, project, sum(requests)::bigint AS requests \
         FROM (SELECT {} AS subject, {} AS authentication_id, {} AS operation, {} AS project, count(*) AS requests \
               {IN_PERIOD} AND {IS_ADMITTED} AND ($3 IS NULL OR project_id = $3) \
                 AND ($4 IS NULL OR (subject_type = $4 AND subject_id = $5)) \
               GROUP BY 1, 2, 3, 4) counts \
         GROUP BY 1, 2, 3, 4 ORDER BY 5 DESC, 1, 2, 3, 4 LIMIT $6",
        only(Dimension::Subject, SUBJECT),
        only(Dimension::Key, "authentication_id"),
        only(Dimension::Operation, "operation_id"),
        only(Dimension::Project, "project_id"),
    );
    let (project, kind) = (project.map(ProjectId::as_str), subject.map(|subject| subject.kind().as_str()));
    let (id, limit) = (subject.map(Subject::id), limit.map(i64::from));
    records(
        audit,
        &sql,
        period,
        &[(&project, Type::TEXT), (&kind, Type::TEXT), (&id, Type::TEXT), (&limit, Type::INT8)],
    )
    .await
}

/// Takes the next rows into the tables of last uses. True: more are left.
pub async fn note(audit: &Audit) -> Result<bool, AdminError> {
    let horizon = audit.now().await?;
    horizon::wait_for_writers(audit).await?;
    audit.call("SELECT ql3.note_uses($1)", &[(&horizon, Type::TIMESTAMPTZ)]).await
}

/// Those of `subjects` that made no request.
pub async fn never_seen(audit: &Audit, subjects: &[&Subject]) -> Result<Vec<String>, AdminError> {
    let (types, ids): (Vec<_>, Vec<_>) = subjects.iter().map(|subject| (subject.kind().as_str(), subject.id())).unzip();
    // OFFSET keeps this one search of the index for each subject, which ends at its first row.
    let sql = "SELECT kind || ':' || id FROM unnest($1, $2) asked (kind, id) WHERE NOT EXISTS ( \
                   SELECT FROM ql3.security_audit_events WHERE subject_type = kind AND subject_id = id OFFSET 0)";
    let rows = audit.rows(Plan::Search, sql, &[(&types, Type::TEXT_ARRAY), (&ids, Type::TEXT_ARRAY)]).await?;
    rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

/// `sql` has the period as `$1` and `$2`, and its columns are named like the fields of `T`.
async fn records<T: DeserializeOwned>(
    audit: &Audit,
    sql: &str,
    period: Period,
    filters: Parameters<'_>,
) -> Result<Vec<T>, AdminError> {
    let period: Parameters<'_> = &[(&period.since, Type::TIMESTAMPTZ), (&period.until, Type::TIMESTAMPTZ)];
    let sql = format!("SELECT to_json(found) FROM ({sql}) found");
    let rows = audit.rows(Plan::Any, &sql, &[period, filters].concat()).await?;
    rows.iter().map(|row| Ok(serde_json::from_value(row.try_get(0)?)?)).collect()
}
