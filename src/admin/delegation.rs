//! What the portal's users may hand out. None of it may widen anyone's reach.
//!
//! A command calls these rules as it is made. They hold nobody back who has a database login or a certificate.

use jiff::Timestamp;

use super::change::Edit;
use super::expiry::Expiry;
use super::roles::{self, BindingRecord, Terms};
use super::session::Session;
use super::{AdminError, subjects};
use crate::domain::audit::Actor;
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;
use crate::domain::subject::{Subject, SubjectType};

/// Whether the caller may be given a token that acts as `subject`.
pub(super) async fn check_holder(
    edit: &Edit,
    project: Option<&ProjectId>,
    subject: &Subject,
) -> Result<(), AdminError> {
    let Some(delegate) = &edit.delegate else { return Ok(()) };
    let Some(project) =
        project.filter(|_| subject.kind() != SubjectType::User && subject.kind().can_hold_credentials())
    else {
        let rule = "a project's keys are for its programs; name one as api_app:NAME, mcp_client:NAME or agent:NAME";
        return Err(AdminError::Forbidden(rule.into()));
    };
    let is_ours = if subjects::find(&edit.session, subject).await?.is_some() {
        let sql = "SELECT coalesce(ql3.project_of_program($1, $2) = $3, false)";
        edit.session.row(sql, &[&subject.kind().as_str(), &subject.id(), &project.as_str()]).await?.try_get(0)?
    } else {
        // Tokens name their subjects ISSUER:ID, and those need no row.
        !subject.id().contains(':')
    };
    if !is_ours {
        return Err(AdminError::Forbidden(format!(
            "that is not a program of project {project}; choose a new name, with no colon after its type"
        )));
    }
    match own_role(edit, project, subject).await?.zip(delegate.held()) {
        Some((theirs, ours)) if theirs.role > ours.role => Err(AdminError::Forbidden(format!(
            "{subject} has the role {}, which is above your own; ask an owner of the project",
            theirs.role
        ))),
        _ => Ok(()),
    }
}

/// Nobody raises or prolongs their own role, whether directly, under another name or through any chain of programs.
/// Otherwise a role that comes from a group, or from a key that one was lent, could be made one's own for good.
pub(super) async fn check_grantee(
    edit: &Edit,
    project: &ProjectId,
    grantee: &Grantee,
    terms: Terms,
) -> Result<(), AdminError> {
    let delegate = edit.delegate.as_ref().filter(|delegate| delegate.held().is_some());
    let (Some(delegate), Some(grantee)) = (delegate, grantee.subject()) else { return Ok(()) };
    let is_enough = |own: Option<Terms>| own.is_some_and(|own| own.covers(terms));
    if is_enough(own_role(edit, project, grantee).await?) {
        return Ok(());
    }
    let actor = &delegate.identity().actor;
    let mut asking = vec![actor.subject.clone()];
    if actor.subject.kind() != SubjectType::User {
        asking.extend(behind(&edit.session, actor.key_id(), Some((actor, project))).await?);
    }
    for someone in asking.iter().filter(|someone| someone.is_or_may_use(grantee)) {
        if !is_enough(own_role(edit, project, someone).await?) {
            return Err(AdminError::Forbidden(match *someone == actor.subject {
                true => "your role comes from a group, so another owner has to grant you one of your own".into(),
                false => format!(
                    "{someone} handed out this program's key or role, directly or through other programs, \
                     so another owner has to grant that"
                ),
            }));
        }
    }
    Ok(())
}

/// A limit is the platform's term with a project, so no role in one can change it.
pub(super) fn check_limits(edit: &Edit) -> Result<(), AdminError> {
    match edit.delegate.as_ref().is_some_and(|delegate| delegate.held().is_some()) {
        true => Err(AdminError::Forbidden("only the portal's administrators change a limit".into())),
        false => Ok(()),
    }
}

/// Whoever was given a token of `key` or, with `role`, gave that program its role. Where that is a program, those
/// behind it count too. The ledger keeps all of this for good.
pub(super) async fn behind(
    session: &Session,
    key: Option<&str>,
    role: Option<(&Actor, &ProjectId)>,
) -> Result<Vec<Subject>, AdminError> {
    let (program, project) = role.map(|(actor, project)| (actor.subject.to_string(), project.as_str())).unzip();
    let found: Vec<String> =
        session.row(include_str!("sql/behind.sql"), &[&key, &program, &project]).await?.try_get(0)?;
    Ok(found.iter().map(|subject| subject.parse()).collect::<Result<_, _>>()?)
}

/// Nothing that the caller hands out outlasts the caller's own access.
pub(super) fn shorten(edit: &mut Edit, asked: Expiry) -> Result<Expiry, AdminError> {
    let Some(end) = own_end_before(edit, asked.resolve(edit.now)?) else { return Ok(asked) };
    edit.notes.push(format!("it ends at {end:.0}, when your own access does"));
    Ok(Expiry::At(end))
}

/// The end of the caller's own access, if that comes before `end`.
pub(super) fn own_end_before(edit: &Edit, end: Option<Timestamp>) -> Option<Timestamp> {
    edit.delegate.as_ref()?.ends_at().filter(|ours| end.is_none_or(|end| *ours < end))
}

async fn own_role(edit: &Edit, project: &ProjectId, subject: &Subject) -> Result<Option<Terms>, AdminError> {
    let found = roles::find(&edit.session, project, &subject.clone().into()).await?;
    Ok(found.filter(BindingRecord::is_live).map(|binding| binding.terms()))
}
