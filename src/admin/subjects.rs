//! Subjects. A disabled one keeps its keys and roles, and none of them works.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::AdminError;
use super::change::{Change, Edit};
use super::ledger::Entry;
use super::page::{Page, PageRequest};
use super::session::Session;
use crate::domain::facts::SubjectState;
use crate::domain::subject::{Subject, SubjectType};

const COLUMNS: &str = "subject_type || ':' || subject_id AS subject, state, version, created_at";

#[derive(Debug, Serialize, Deserialize)]
pub struct SubjectRecord {
    pub subject: String,
    pub state: SubjectState,
    pub version: u32,
    pub created_at: Timestamp,
}

pub struct AddSubject(pub Subject);

impl Change for AddSubject {
    type Record = SubjectRecord;

    fn request(&self) -> Value {
        json!(["subject.add", self.0.to_string()])
    }

    async fn make(self, edit: &mut Edit) -> Result<SubjectRecord, AdminError> {
        let subject = self.0;
        let found = find(&edit.session, &subject).await?;
        edit.check_version(found.as_ref().map(|found| found.version))?;
        match found {
            Some(found) if found.state == SubjectState::Active => Ok(found),
            // A provisioning script that runs again must not undo a lock-out.
            Some(_) => Err(AdminError::AlreadyExists(format!(
                "{subject} exists and is disabled; `tollbook subject enable` lets it back in"
            ))),
            None => insert(edit, "subject.add", &subject, SubjectState::Active).await,
        }
    }
}

/// Disables or enables.
pub struct SetSubjectState(pub Subject, pub SubjectState);

impl Change for SetSubjectState {
    type Record = SubjectRecord;

    fn request(&self) -> Value {
        json!(["subject.set_state", self.0.to_string(), self.1])
    }

    async fn make(self, edit: &mut Edit) -> Result<SubjectRecord, AdminError> {
        let Self(subject, state) = self;
        let found = find(&edit.session, &subject).await?;
        edit.check_version(found.as_ref().map(|found| found.version))?;
        match (found, state) {
            (None, SubjectState::Active) => Err(not_found(&subject)),
            // OIDC users and the static tokens get in without a row, so one is made to keep them out.
            (None, SubjectState::Disabled) => {
                if ![Subject::static_token(), Subject::policy_write_token()].contains(&subject) {
                    edit.notes.push(format!("{subject} had no key, role or record before; check its spelling"));
                }
                insert(edit, "subject.disable", &subject, state).await
            }
            (Some(before), _) if before.state == state => Ok(before),
            (Some(before), _) => {
                let sql = format!(
                    "UPDATE ql3.identity_subjects SET state = $3, version = version + 1 \
                     WHERE subject_type = $1 AND subject_id = $2 RETURNING {COLUMNS}"
                );
                let after =
                    edit.session.record(&sql, &[&subject.kind().as_str(), &subject.id(), &state.as_str()]).await?;
                let action = if state == SubjectState::Active { "subject.enable" } else { "subject.disable" };
                edit.entries.push(entry(action, Some(&before), &after));
                Ok(after)
            }
        }
    }
}

pub async fn get(session: &Session, subject: &Subject) -> Result<SubjectRecord, AdminError> {
    find(session, subject).await?.ok_or_else(|| not_found(subject))
}

pub async fn list(
    session: &Session,
    kind: Option<SubjectType>,
    state: Option<SubjectState>,
    page: &PageRequest,
) -> Result<Page<SubjectRecord>, AdminError> {
    let after: Option<Subject> = page.position(|text| text.parse().ok())?;
    let (after_type, after_id) = after.as_ref().map_or(("", ""), |after| (after.kind().as_str(), after.id()));
    let sql = format!(
        "SELECT {COLUMNS} FROM ql3.identity_subjects \
         WHERE ($1::text IS NULL OR subject_type = $1) AND ($2::text IS NULL OR state = $2) \
           AND (subject_type, subject_id) > ($3, $4) \
         ORDER BY subject_type, subject_id LIMIT $5"
    );
    let (kind, state) = (kind.map(SubjectType::as_str), state.map(SubjectState::as_str));
    let subjects = session.records(&sql, &[&kind, &state, &after_type, &after_id, &page.rows_to_fetch()]).await?;
    Ok(page.of(subjects, |found: &SubjectRecord| found.subject.clone()))
}

/// A subject's first key or role adds it.
pub(super) async fn get_or_add(edit: &mut Edit, subject: &Subject) -> Result<SubjectRecord, AdminError> {
    if let Some(found) = find(&edit.session, subject).await? {
        return Ok(found);
    }
    edit.notes.push(format!("{subject} was not known, and has been added"));
    insert(edit, "subject.add", subject, SubjectState::Active).await
}

/// Returns how many were new.
pub(super) async fn add_missing(edit: &mut Edit, subjects: &[&Subject]) -> Result<usize, AdminError> {
    let (types, ids): (Vec<_>, Vec<_>) = subjects.iter().map(|subject| (subject.kind().as_str(), subject.id())).unzip();
    let sql = format!(
        "INSERT INTO ql3.identity_subjects (subject_type, subject_id) SELECT * FROM unnest($1::text[], $2::text[]) \
         ON CONFLICT DO NOTHING RETURNING {COLUMNS}"
    );
    let added: Vec<SubjectRecord> = edit.session.records(&sql, &[&types, &ids]).await?;
    edit.entries.extend(added.iter().map(|subject| entry("subject.add", None, subject)));
    Ok(added.len())
}

async fn find(session: &Session, subject: &Subject) -> Result<Option<SubjectRecord>, AdminError> {
    let sql = format!("SELECT {COLUMNS} FROM ql3.identity_subjects WHERE subject_type = $1 AND subject_id = $2");
    Ok(session.records(&sql, &[&subject.kind().as_str(), &subject.id()]).await?.pop())
}

async fn insert(
    edit: &mut Edit,
    action: &str,
    subject: &Subject,
    state: SubjectState,
) -> Result<SubjectRecord, AdminError> {
    let sql = format!(
        "INSERT INTO ql3.identity_subjects (subject_type, subject_id, state) VALUES ($1, $2, $3) RETURNING {COLUMNS}"
    );
    let added = edit.session.record(&sql, &[&subject.kind().as_str(), &subject.id(), &state.as_str()]).await?;
    edit.entries.push(entry(action, None, &added));
    Ok(added)
}

fn not_found(subject: &Subject) -> AdminError {
    AdminError::NotFound(format!("there is no subject {subject}; see `tollbook subject list`"))
}

fn entry(action: &str, before: Option<&SubjectRecord>, after: &SubjectRecord) -> Entry {
    let fields = |subject: &SubjectRecord| json!({ "state": subject.state });
    Entry {
        action: action.to_owned(),
        subject: Some(after.subject.clone()),
        version: after.version,
        before: before.map(fields),
        after: fields(after),
        ..Entry::default()
    }
}
