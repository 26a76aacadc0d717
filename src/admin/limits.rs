//! Limits on a subject's or a project's admitted requests, and how much of them is used. Each change appends a version.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::api_request::ApiRequest;
use super::change::{Change, Edit};
use super::guests::HAS_A_ROLE;
use super::ledger::Entry;
use super::session::Session;
use super::{AdminError, Hint, delegation, projects, subjects};
use crate::domain::identifier::ProjectId;
use crate::domain::limit::{Limit, LimitHolder, Rate, Unit};
use crate::domain::page::{Page, PageRequest};
use crate::domain::subject::Subject;
use crate::domain::text::Moment;
use crate::registry::portal::Write;

/// A [`LimitRecord`] for each holder that has ever had a limit, which can be narrowed with `AND`.
const LIMITS: &str = include_str!("sql/limits.sql");

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LimitRecord {
    /// `TYPE:ID`, or `project:ID`.
    pub subject: String,
    /// Empty once the limit is removed.
    pub windows: Vec<Window>,
    pub version: u32,
    #[schemars(with = "Moment")]
    pub changed_at: Timestamp,
}

/// One rate of a limit, in the window that is open now.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    #[serde(flatten)]
    pub rate: Rate,
    pub used: u64,
    /// A replay of a change that an earlier release made has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left: Option<u64>,
    #[schemars(with = "Moment")]
    pub resets_at: Timestamp,
}

impl std::fmt::Display for Window {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {} until {:.0}", self.used, self.rate, self.resets_at)
    }
}

impl LimitRecord {
    pub fn limit(&self) -> Limit {
        // The table has one column for each unit.
        Limit::new(self.windows.iter().map(|window| window.rate).collect()).unwrap_or_default()
    }

    /// The longest of the windows that would refuse a request now.
    pub fn full_window(&self) -> Option<&Window> {
        self.windows.iter().rfind(|window| window.used >= window.rate.requests)
    }
}

/// Replaces all of a subject's or a project's rates. `Limit::default()` removes them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SetLimit {
    pub subject: LimitHolder,
    /// Such as `100/s`, with at most one for each of s, min, h, d and mo.
    #[serde(rename = "rates", deserialize_with = "rates", serialize_with = "as_rates")]
    #[schemars(with = "Vec<String>")]
    pub limit: Limit,
}

fn rates<'de, D: Deserializer<'de>>(list: D) -> Result<Limit, D::Error> {
    let rates: Result<_, _> = Vec::<String>::deserialize(list)?.iter().map(|rate| rate.parse()).collect();
    rates.and_then(Limit::new).map_err(serde::de::Error::custom)
}

fn as_rates<S: serde::Serializer>(limit: &Limit, list: S) -> Result<S::Ok, S::Error> {
    list.collect_seq(limit.rates().iter().map(Rate::to_string))
}

impl Change for SetLimit {
    type Record = LimitRecord;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(match self.limit.is_none() {
            true => ApiRequest::to(Write::RemoveLimit, &json!({"subject": self.subject})),
            false => ApiRequest::to(Write::SetLimit, self),
        })
    }

    fn request(&self) -> Value {
        json!(["limit.set", self.subject, self.limit])
    }

    async fn make(self, edit: &mut Edit) -> Result<LimitRecord, AdminError> {
        let Self { subject, limit } = self;
        let before = if limit.is_none() {
            // Success for a limit that never was would hide a misspelling.
            Some(get(&edit.session, &subject).await?)
        } else {
            match &subject {
                LimitHolder::Subject(subject) => {
                    if edit.delegate.is_some() && subjects::find(&edit.session, subject).await?.is_none() {
                        edit.notes
                            .push(format!("{subject} is new, so no project lists it until it has a key or a role"));
                    }
                    subjects::get_or_add(edit, subject).await?;
                }
                LimitHolder::Project(project) => drop(projects::get(&edit.session, project).await?),
            }
            find(&edit.session, &subject).await?
        };
        edit.check_version(before.as_ref().map(|before| before.version))?;
        match &before {
            Some(before) if before.limit() == limit => return Ok(before.clone()),
            Some(before) if !before.windows.is_empty() && !limit.is_none() => {
                edit.notes.push(format!("this replaces the limit {}", before.limit()));
            }
            _ => {}
        }
        append(edit, &[NextVersion { subject: subject.clone(), before, limit }]).await?;
        get(&edit.session, &subject).await
    }
}

pub async fn get(session: &Session, subject: &LimitHolder) -> Result<LimitRecord, AdminError> {
    let never = || AdminError::NotFound(format!("{subject} has never had a limit")).with(Hint::ListLimits);
    find(session, subject).await?.ok_or_else(never)
}

pub async fn find(session: &Session, subject: &LimitHolder) -> Result<Option<LimitRecord>, AdminError> {
    let sql = format!("{LIMITS} AND subject_type = $1 AND subject_id = $2");
    Ok(session.records(&sql, &[&subject.kind(), &subject.id()]).await?.pop())
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Filter {
    pub subject: Option<LimitHolder>,
    /// Only this project's own limit, and those of its own programs.
    pub project: Option<ProjectId>,
}

/// Leaves out those that were removed.
pub async fn list(session: &Session, filter: &Filter, page: &PageRequest) -> Result<Page<LimitRecord>, AdminError> {
    let (subject, project) = (filter.subject.as_ref(), filter.project.as_ref().map(ProjectId::as_str));
    let after: Option<LimitHolder> = page.position(|text| text.parse().ok())?;
    let (after_type, after_id) = after.as_ref().map_or(("", ""), |after| (after.kind(), after.id()));
    let sql = format!(
        "{LIMITS} AND ql3.is_in_force(l) \
           AND ($1::text IS NULL OR (subject_type = $1 AND subject_id = $2)) AND (subject_type, subject_id) > ($3, $4) \
           AND CASE WHEN $6::text IS NULL THEN true \
                    WHEN subject_type = 'project' THEN subject_id = $6 \
                    WHEN EXISTS (SELECT FROM ql3.change_ledger c \
                                 WHERE c.subject = subject_type || ':' || subject_id AND c.project_id = $6) \
                    THEN ql3.project_of_program(subject_type, subject_id) = $6 END \
         ORDER BY subject_type, subject_id LIMIT $5"
    );
    let (kind, id) = (subject.map(LimitHolder::kind), subject.map(LimitHolder::id));
    let limits = session.records(&sql, &[&kind, &id, &after_type, &after_id, &page.rows_to_fetch(), &project]).await?;
    Ok(page.of(limits, |limit: &LimitRecord| limit.subject.clone()))
}

/// Those of `programs`, and of the people who have a role in `project`.
pub(super) async fn of_guests(
    session: &Session,
    project: &ProjectId,
    programs: &[String],
    most: i64,
) -> Result<Vec<LimitRecord>, AdminError> {
    let sql = format!(
        "{LIMITS} AND ql3.is_in_force(l) \
           AND (subject_type || ':' || subject_id = ANY ($2) OR (subject_type = 'user' AND {HAS_A_ROLE})) \
         ORDER BY subject_type, subject_id LIMIT $3"
    );
    session.records(&sql, &[&project.as_str(), &programs, &most]).await
}

/// Those that bind `subject` in any of `projects`: its own first.
pub async fn binding(session: &Session, subject: &Subject, projects: &[&str]) -> Result<Vec<LimitRecord>, AdminError> {
    let sql = format!(
        "{LIMITS} AND ql3.is_in_force(l) \
           AND ((subject_type = $1 AND subject_id = $2) OR (subject_type = 'project' AND subject_id = ANY ($3))) \
         ORDER BY subject_type = 'project', subject_id"
    );
    session.records(&sql, &[&subject.kind().as_str(), &subject.id(), &projects]).await
}

/// Includes the limits that were removed.
pub(super) async fn all(session: &Session) -> Result<Vec<LimitRecord>, AdminError> {
    session.records(&format!("{LIMITS} ORDER BY subject_type, subject_id"), &[]).await
}

/// A limit as it is to become.
pub(super) struct NextVersion {
    pub subject: LimitHolder,
    pub before: Option<LimitRecord>,
    pub limit: Limit,
}

impl NextVersion {
    fn version(&self) -> u32 {
        self.before.as_ref().map_or(1, |before| before.version + 1)
    }

    pub fn former(&self) -> Limit {
        self.before.as_ref().map(LimitRecord::limit).unwrap_or_default()
    }

    fn row(&self) -> Value {
        let mut row = columns(&self.limit);
        row.insert("subject_type".into(), json!(self.subject.kind()));
        row.insert("subject_id".into(), json!(self.subject.id()));
        row.insert("version".into(), json!(self.version()));
        row.into()
    }

    fn entry(&self) -> Entry {
        Entry {
            action: if self.limit.is_none() { "limit.remove" } else { "limit.set" }.to_owned(),
            subject: Some(self.subject.to_string()),
            version: self.version(),
            before: self.before.as_ref().map(|before| columns(&before.limit()).into()),
            after: columns(&self.limit).into(),
            ..Entry::default()
        }
    }
}

fn columns(limit: &Limit) -> Map<String, Value> {
    limit.rates().iter().map(|rate| (column(rate.unit).to_owned(), rate.requests.into())).collect()
}

/// The limit that a ledger entry's `before` or `after` holds.
pub fn from_ledger(fields: &Value) -> Limit {
    let rate = |&unit| Some(Rate { requests: fields.get(column(unit))?.as_u64()?, unit });
    Limit::new(Unit::ALL.iter().filter_map(rate).collect()).unwrap_or_default()
}

fn column(unit: Unit) -> &'static str {
    match unit {
        Unit::Second => "per_second",
        Unit::Minute => "per_minute",
        Unit::Hour => "per_hour",
        Unit::Day => "per_day",
        Unit::Month => "per_month",
    }
}

/// In one statement. The holders must exist.
pub(super) async fn append(edit: &mut Edit, versions: &[NextVersion]) -> Result<(), AdminError> {
    delegation::check_limits(edit)?;
    let columns = "subject_type, subject_id, version, per_second, per_minute, per_hour, per_day, per_month";
    let sql = format!(
        "INSERT INTO ql3.limits ({columns}) SELECT {columns} FROM jsonb_populate_recordset(NULL::ql3.limits, $1) \
         RETURNING version"
    );
    let rows: Value = versions.iter().map(NextVersion::row).collect();
    if edit.session.records::<Value>(&sql, &[&rows]).await?.len() != versions.len() {
        return Err(AdminError::Failed("the database dropped a limit; look for a trigger or rule in ql3".into()));
    }
    edit.entries.extend(versions.iter().map(NextVersion::entry));
    Ok(())
}
