//! A person's names, and what shuts them out. [`crate::domain::person`] explains the model.

use super::AdminError;
use super::session::Session;
use crate::domain::subject::{Subject, SubjectType};

/// `subject` first. For a user, then that person's other names and their agents, which need have no row.
///
/// Disabling or signing out `subject` shuts out exactly these.
pub async fn names(session: &Session, subject: &Subject) -> Result<Vec<Subject>, AdminError> {
    if subject.kind() != SubjectType::User {
        return Ok(vec![subject.clone()]);
    }
    let sql = "SELECT ARRAY(SELECT subject_type || ':' || subject_id FROM ql3.names_of($1, $2) \
               ORDER BY (subject_type, subject_id) <> ($1, $2), subject_type DESC, subject_id)";
    let found: Vec<String> = session.row(sql, &[&subject.kind().as_str(), &subject.id()]).await?.try_get(0)?;
    Ok(found.iter().map(|name| name.parse()).collect::<Result<_, _>>()?)
}

/// A person's agent is not that person.
pub async fn are_one(session: &Session, one: &Subject, other: &Subject) -> Result<bool, AdminError> {
    // Only a user has further names, and either of the two may be a database login.
    let (user, someone) = if one.kind() == SubjectType::User { (one, other) } else { (other, one) };
    let names = names(session, user).await?;
    Ok(one == other || names.iter().any(|name| !name.kind().is_agent() && name.is_same_person(someone)))
}

/// The name whose row shuts `subject` out: its own, or one of its person's.
pub async fn disabled_as(session: &Session, subject: &Subject) -> Result<Option<String>, AdminError> {
    let sql = "SELECT disabled_as FROM ql3.lock_out_of($1, $2)";
    Ok(session.row(sql, &[&subject.kind().as_str(), &subject.id()]).await?.try_get(0)?)
}

/// Tells whoever shuts `subject` out who else that holds for, or that it cannot be known.
pub(super) async fn describe_reach(session: &Session, subject: &Subject) -> Result<Option<String>, AdminError> {
    let others: Vec<String> = names(session, subject).await?.iter().skip(1).map(Subject::to_string).collect();
    if !others.is_empty() {
        return Ok(Some(format!("this also holds for the same person's other names: {}", others.join(", "))));
    }
    let sql =
        "SELECT coalesce((entry).has_person_claim AND people = '{}', false) FROM ql3.people_behind('user', $1, NULL)";
    let is_unlinked = subject.kind() == SubjectType::User && session.row(sql, &[&subject.id()]).await?.try_get(0)?;
    Ok(is_unlinked.then(|| {
        format!(
            "no gate has seen a token of {subject}, so THE PERSON'S OTHER NAMES STILL WORK; \
             repeat this with their name at another entry of the issuer, such as user:sso:SUB"
        )
    }))
}

/// For a client of the admin API, and whoever it names.
pub async fn check_enabled(session: &Session, subject: &Subject) -> Result<(), AdminError> {
    match disabled_as(session, subject).await? {
        Some(_) => Err(AdminError::Forbidden(format!("{subject} is disabled"))),
        None => Ok(()),
    }
}
