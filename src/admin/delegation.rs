//! What the portal's users may hand out. None of it may widen anyone's reach.
//!
//! A command calls these rules as it is made. They hold nobody back who has a database login or a certificate.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::authority::Reach;
use super::change::Edit;
use super::expiry::Expiry;
use super::keys::KeyRecord;
use super::roles::eligibility::Eligibility;
use super::roles::{self, BindingRecord, Terms};
use super::session::Session;
use super::{AdminError, people};
use crate::domain::access::Role;
use crate::domain::audit::Actor;
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;
use crate::domain::key_bounds::KeyBounds;
use crate::domain::subject::{Subject, SubjectType};

const HOLDERS: &str = include_str!("sql/holders.sql");
/// For so long after a program has rotated its own key, the secret in its grace may do that again.
const TIME_TO_RETRY: SignedDuration = SignedDuration::from_mins(10);

/// A subject for which a project wants a key.
#[derive(Deserialize)]
struct Holder {
    /// The project's own program, or a free name.
    is_own: bool,
    roles: Vec<Role>,
}

/// Whether the caller may be given a token that acts as `subject`.
pub(super) async fn check_holder(
    edit: &Edit,
    project: Option<&ProjectId>,
    subject: &Subject,
) -> Result<(), AdminError> {
    let Some(delegate) = &edit.delegate else { return Ok(()) };
    let project = project.map(ProjectId::as_str);
    let holder: Holder = edit.session.record(HOLDERS, &[&vec![project], &vec![subject.to_string()]]).await?;
    forbid(obstacle_to_token(delegate.reach(), project, subject, &holder))
}

fn obstacle_to_token(ours: Reach<'_>, project: Option<&str>, subject: &Subject, holder: &Holder) -> Option<String> {
    let Some(project) =
        project.filter(|_| subject.kind() != SubjectType::User && subject.kind().can_hold_credentials())
    else {
        return Some(
            "a project's keys are for its programs; name one as api_app:NAME, mcp_client:NAME or agent:NAME".into(),
        );
    };
    if !holder.is_own {
        let (why, advice) = match subject.id().contains(':') {
            true => ("a name with a colon after its type is for the subjects of tokens", "leave the colon out"),
            false => (
                "the name has a key or a role outside the project, or no key and only roles that have ended",
                "choose another, grant it a role again, or ask an operator to run `tollbook key issue`",
            ),
        };
        return Some(format!("that is not a program of project {project}: {why}; {advice}"));
    }
    let held = ours.held?;
    let role = holder.roles.iter().find(|theirs| !held.role.includes(**theirs))?;
    // Only the registry knows what a custom role may do, and that may be more than an admin may.
    let rank = if role.is_custom() { "may be" } else { "is" };
    Some(format!("{subject} has the role {role}, which {rank} above your own; ask an owner of the project"))
}

pub(super) async fn check_rotation(edit: &Edit, key: &KeyRecord) -> Result<(), AdminError> {
    let Some(delegate) = &edit.delegate else { return Ok(()) };
    forbid(obstacles_to_rotation(&edit.session, delegate.reach(), &[key], edit.now).await?.pop().flatten())
}

/// For each key, why the caller may not rotate it. Whoever does gets its token, so the rules for issuing apply.
pub async fn obstacles_to_rotation(
    session: &Session,
    ours: Reach<'_>,
    keys: &[&KeyRecord],
    now: Timestamp,
) -> Result<Vec<Option<String>>, AdminError> {
    let (projects, subjects): (Vec<_>, Vec<_>) =
        keys.iter().map(|key| (key.project_id.as_deref(), key.subject.as_str())).unzip();
    let holders: Vec<Holder> = session.records(HOLDERS, &[&projects, &subjects]).await?;
    let obstacle = |(key, holder): (&&KeyRecord, &Holder)| {
        let own_end =
            if may_retry(ours, key, now) { ours.held.and_then(|held| held.expires_at) } else { ours.ends_at() };
        let outlasted = own_end.filter(|ours| key.next_term(now).1.is_none_or(|end| *ours < end)).map(|end| {
            format!("the new secret would outlast your own access, which ends at {end:.0}; issue a new key, and revoke this one")
        });
        let as_for_a_new_key = obstacle_to_token(ours, key.project_id.as_deref(), &key.subject.parse()?, holder);
        Ok(as_for_a_new_key.or_else(|| obstacle_to_bounds(ours, &key.bounds)).or(outlasted))
    };
    keys.iter().zip(&holders).map(obstacle).collect()
}

/// If the answer to its rotation was lost, a program has only the old secret. That gains nothing which it lacked then.
fn may_retry(ours: Reach<'_>, key: &KeyRecord, now: Timestamp) -> bool {
    ours.identity.actor.key_id() == Some(&key.credential_id)
        && key.issued_by.as_ref() == Some(&key.subject)
        && key.expires_at.is_none()
        && now.duration_since(key.not_before) < TIME_TO_RETRY
}

fn forbid(obstacle: Option<String>) -> Result<(), AdminError> {
    obstacle.map_or(Ok(()), |why| Err(AdminError::Forbidden(why)))
}

/// A role's name is shared by all projects.
pub(super) fn check_new_role(edit: &Edit, role: Role) -> Result<(), AdminError> {
    match edit.delegate.as_ref().and_then(|delegate| delegate.held()) {
        Some(_) => Err(AdminError::Forbidden(format!("there is no role {role}; ask an administrator to create it"))),
        None => Ok(()),
    }
}

/// An eligibility has no end, so asking and approving are each handed out like a role that has none.
pub(super) async fn check_eligibility(edit: &Edit, line: &Eligibility) -> Result<(), AdminError> {
    if let Some(end) = own_end_before(edit, None) {
        let why = format!("an eligibility would outlast your own access, which ends at {end:.0}; ask another owner");
        return Err(AdminError::Forbidden(why));
    }
    for grantee in [&line.subject, &line.offer.approvers] {
        check_grantee(edit, &line.project_id, grantee, Terms { role: line.offer.role, expires_at: None }).await?;
    }
    Ok(())
}

/// Nobody raises or prolongs their own role, whether directly, under another name or through any chain of programs.
/// Otherwise a role that comes from a group, a shift or a key that one was lent, could be made one's own for good.
pub(super) async fn check_grantee(
    edit: &Edit,
    project: &ProjectId,
    grantee: &Grantee,
    terms: Terms,
) -> Result<(), AdminError> {
    // A role works from anywhere, so giving one to a subject that one controls would undo the binding.
    if edit.delegate.as_ref().is_some_and(|delegate| !delegate.identity().key_bounds.from.is_empty()) {
        return Err(AdminError::Forbidden("a key that is bound to addresses cannot grant a role; sign in".into()));
    }
    let delegate = edit.delegate.as_ref().filter(|delegate| delegate.held().is_some());
    let (Some(delegate), Some(grantee)) = (delegate, grantee.subject()) else { return Ok(()) };
    let is_enough = |own: Vec<Terms>| own.iter().any(|own| own.covers(terms));
    if is_enough(own_roles(edit, project, grantee).await?) {
        return Ok(());
    }
    let actor = &delegate.identity().actor;
    let mut asking = vec![actor.subject.clone()];
    if actor.subject.kind() != SubjectType::User {
        asking.extend(behind(&edit.session, actor.key_id(), Some((actor, project))).await?);
    }
    for someone in &asking {
        let is_theirs = people::names(&edit.session, someone).await?.iter().any(|name| name.is_or_may_use(grantee));
        if is_theirs && !is_enough(own_roles(edit, project, someone).await?) {
            return Err(AdminError::Forbidden(match *someone == actor.subject {
                true => {
                    "your role comes from a group or a shift, so another owner has to grant you one of your own".into()
                }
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

/// Nothing that the caller hands out outlasts the caller's own access. What its holder `has` already is not handed
/// out, so it may keep its end.
pub(super) fn shorten(edit: &mut Edit, asked: Expiry, has: Option<Terms>) -> Result<Expiry, AdminError> {
    let wanted = asked.resolve(edit.now)?;
    let Some(ours) = own_end_before(edit, wanted) else { return Ok(asked) };
    let (end, why) = match has.map(Terms::end).filter(|theirs| *theirs > ours) {
        Some(theirs) if wanted.unwrap_or(Timestamp::MAX) <= theirs => return Ok(asked),
        Some(theirs) => (theirs, "as before, since your own access ends sooner"),
        None => (ours, "when your own access does"),
    };
    edit.notes.push(format!("it ends at {end:.0}, {why}"));
    Ok(Expiry::At(end))
}

/// A key that the caller hands out has the bounds of the caller's own key, unless it has narrower ones.
pub(super) fn narrow(edit: &mut Edit, asked: KeyBounds) -> Result<KeyBounds, AdminError> {
    let Some(delegate) = &edit.delegate else { return Ok(asked) };
    let bounds = asked.clone().or(&delegate.identity().key_bounds);
    forbid(obstacle_to_bounds(delegate.reach(), &bounds))?;
    if bounds != asked {
        edit.notes.push(format!("it is no wider than your own key: {bounds}"));
    }
    Ok(bounds)
}

/// Why the caller may not be given the token of a key with these bounds.
fn obstacle_to_bounds(Reach { identity, .. }: Reach<'_>, theirs: &KeyBounds) -> Option<String> {
    let ours = &identity.key_bounds;
    (!ours.include(theirs))
        .then(|| format!("that key would be wider than your own ({ours}); sign in, or ask an admin of the project"))
}

/// The end of the caller's own access, if that comes before `end`.
pub(super) fn own_end_before(edit: &Edit, end: Option<Timestamp>) -> Option<Timestamp> {
    edit.delegate.as_ref()?.reach().ends_at().filter(|ours| end.is_none_or(|end| *ours < end))
}

/// A shift is not one's own: it ends with its eligibility, and may rest on a group.
async fn own_roles(edit: &Edit, project: &ProjectId, subject: &Subject) -> Result<Vec<Terms>, AdminError> {
    let found = roles::find(&edit.session, project, &subject.clone().into()).await?;
    Ok(found.iter().filter(|grant| grant.is_live() && grant.eligible_as.is_none()).map(BindingRecord::terms).collect())
}
