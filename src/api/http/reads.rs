//! Lists of approvals, keys, roles and the rest. A route's project narrows each of them.

use std::sync::Arc;

use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::call::Call;
use super::files;
use super::handler::{Handler, Nothing, Reply, handler};
use super::problem::Problem;
use crate::admin::authority::Reach;
use crate::admin::keys::{KeyRecord, KeyWithUse, LeakedKey};
use crate::admin::noted_uses::RoleWithUse;
use crate::admin::questions::KeySearch;
use crate::admin::roles::{eligibility, requests};
use crate::admin::{
    approval_arguments, approvals, budgets, keys, ledger, limits, noted_uses, projects, roles, subjects,
};
use crate::admin::{delegation, guests};
use crate::domain::access::CredentialKind;
use crate::domain::facts::ProjectState;
use crate::domain::identifier::{KeyId, ProjectId};
use crate::domain::key_bounds::KeyBounds;
use crate::domain::page::{Page, PageRequest};
use crate::domain::subject::{Subject, SubjectType};
use crate::domain::text::Moment;
use crate::registry::portal::Read;

/// If the record of last uses lags the audit by more than this, a key in use could look unused.
const TOLERABLE_LAG: SignedDuration = SignedDuration::from_mins(10);

pub fn handler_of(read: Read) -> Handler {
    match read {
        Read::Me => handler("The caller, their roles, and what is left of their limits", me),
        Read::Approvals => handler("The approvals that the caller may decide, newest first", approvals),
        Read::Approval => handler("An approval, with exactly what would run", approval),
        Read::OwnApproval => handler("The state of the caller's own approval", own_approval),
        Read::Keys => handler("Keys, by id", keys),
        Read::Key => handler("One key", key),
        Read::LeakedKey => handler("The key of a token, among those that the caller administers", leaked_key),
        Read::Guests => handler(
            "Who has a role without being the project's own program",
            |call, OfProject { project }, Nothing {}| async move {
                Ok(guests::of(call.session().await?, &project, call.is_administrator).await?)
            },
        ),
        Read::Roles => handler("Who has which role", roles),
        Read::CustomRoles => handler("The names of the custom roles", |call, Nothing {}, Nothing {}| async move {
            Ok(Page { items: roles::custom::all(call.session().await?).await?, next: None })
        }),
        Read::Eligibilities => handler("Who may ask for a role for a shift", |call, filter, Nothing {}| async move {
            Ok(eligibility::page(call.session().await?, &filter).await?)
        }),
        Read::History => handler("Changes, newest first", |call, filter, page| async move {
            Ok(ledger::history(call.session().await?, &filter, &page).await?)
        }),
        Read::Limits => handler("Limits, and their use", |call, filter, page| async move {
            Ok(limits::list(call.session().await?, &filter, &page).await?)
        }),
        Read::Projects => handler("All projects", |call, InState { state }, page| async move {
            Ok(projects::list(call.session().await?, state, &page).await?)
        }),
        Read::Project => handler("One project", |call, OfProject { project }, Nothing {}| async move {
            Ok(projects::get(call.session().await?, &project).await?)
        }),
        Read::Subject => handler("One subject", |call, Of { subject }, Nothing {}| async move {
            Ok(subjects::get(call.session().await?, &subject).await?)
        }),
        Read::Limit => handler("One limit, and its use", |call, Of { subject }, Nothing {}| async move {
            Ok(limits::get(call.session().await?, &subject).await?)
        }),
        Read::Role => {
            handler("A subject's or a group's roles", |call, OfProject { project }, Of { subject }| async move {
                Ok(roles::get(call.session().await?, &project, &subject).await?)
            })
        }
        Read::Scope => handler("The projects that the caller administers", scope),
        Read::ExportFile => handler("Access, as a file", files::export),
        Read::Subjects => handler("All subjects", |call, filter, page| async move {
            Ok(subjects::list(call.session().await?, &filter, &page).await?)
        }),
    }
}

#[derive(Deserialize, JsonSchema)]
struct InState {
    state: Option<ProjectState>,
}

#[derive(Deserialize, JsonSchema)]
struct OfProject {
    project: ProjectId,
}

#[derive(Deserialize, JsonSchema)]
struct Of<T> {
    subject: T,
}

#[derive(Deserialize, JsonSchema)]
struct Holding {
    /// Only the project of this key.
    key: Option<KeyId>,
    /// Only the project of this approval.
    approval: Option<Uuid>,
}

/// By which a command that names no project finds its route.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Scope {
    pub is_portal_admin: bool,
    pub projects: Vec<String>,
}

async fn scope(call: Arc<Call>, holding: Holding, _: Nothing) -> Reply<Scope> {
    let (session, mut projects) = (call.session().await?, call.administered().await?);
    let home = match holding {
        Holding { key: Some(id), .. } => keys::get(session, &id).await.map(|key| key.project_id),
        Holding { approval: Some(id), .. } => {
            approvals::review(session, id, None).await.map(|it| Some(it.approval.project))
        }
        _ => return Ok(Scope { is_portal_admin: call.is_administrator, projects }),
    };
    let home = home.or_else(|error| if error.is_not_found() { Ok(None) } else { Err(error) })?;
    projects = home.into_iter().filter(|home| call.is_administrator || projects.contains(home)).collect();
    Ok(Scope { is_portal_admin: call.is_administrator, projects })
}

#[derive(Serialize, JsonSchema)]
struct Me {
    subject: Subject,
    /// `sso` or `key`.
    credential: &'static str,
    /// The one project in which the key works.
    key_project: Option<ProjectId>,
    key: Option<OwnKey>,
    /// What imported tokens look like, so that a client can keep them out of its URLs.
    imported_key_pattern: Option<String>,
    is_portal_admin: bool,
    /// Only a user decides approvals.
    can_decide: bool,
    /// By the database's clock.
    #[schemars(with = "Moment")]
    now: Timestamp,
    roles: Vec<roles::HeldRole>,
    #[serde(flatten)]
    shifts: requests::Shifts,
    /// The caller's own limit, and those of the projects in which it has a role.
    limits: Vec<limits::LimitRecord>,
    /// The permissions' limits that the caller has drawn on, in windows that are still open.
    budgets: Vec<budgets::Budget>,
}

/// The key that the caller showed.
#[derive(Serialize, JsonSchema)]
struct OwnKey {
    id: String,
    #[serde(flatten)]
    bounds: KeyBounds,
    #[schemars(with = "Option<Moment>")]
    expires_at: Option<Timestamp>,
}

async fn me(call: Arc<Call>, _: Nothing, _: Nothing) -> Reply<Me> {
    let (caller, kind) = (&call.caller, call.caller.actor.subject.kind());
    let session = call.session().await?;
    let roles = roles::shown_to(session, caller).await?;
    let projects: Vec<&str> = roles.iter().map(|held| held.project_id.as_str()).collect();
    let limits = limits::binding(session, &caller.actor.subject, &projects).await?;
    Ok(Me {
        subject: caller.actor.subject.clone(),
        credential: if caller.credential == CredentialKind::ApiKey { "key" } else { "sso" },
        key_project: caller.key_project.clone(),
        key: caller.actor.key_id().map(|id| OwnKey {
            id: id.to_owned(),
            bounds: caller.key_bounds.clone(),
            expires_at: caller.key_expires_at,
        }),
        imported_key_pattern: call.imported_keys.as_ref().map(|pattern| pattern.as_str().to_owned()),
        is_portal_admin: call.is_administrator,
        can_decide: kind == SubjectType::User,
        now: call.now,
        roles,
        shifts: requests::shifts_of(session, caller).await?,
        limits,
        budgets: budgets::drawn_on(session, &caller.actor.subject).await?,
    })
}

async fn approvals(
    call: Arc<Call>,
    mut filter: approvals::Filter,
    page: PageRequest,
) -> Reply<Page<approval_arguments::Listed>> {
    let session = call.session().await?;
    if !call.is_administrator && !call.is_in_project {
        filter.among = Some(call.administered().await?);
        filter.or_decided_by = requests::names_of(&call.caller);
    }
    Ok(approval_arguments::list(session, &filter, &page).await?)
}

#[derive(Deserialize, JsonSchema)]
struct One<Id> {
    id: Id,
    project: Option<ProjectId>,
}

#[derive(Serialize, JsonSchema)]
struct ApprovalToDecide {
    #[serde(flatten)]
    review: approvals::Review,
    /// Why the caller may not decide it.
    cannot_decide: Option<String>,
    /// Why a request for a shift can only be denied.
    cannot_grant: Option<String>,
}

async fn approval(call: Arc<Call>, One { id, project }: One<Uuid>, _: Nothing) -> Reply<ApprovalToDecide> {
    let (session, subject) = (call.session().await?, &call.caller.actor.subject);
    let review = approvals::review(session, id, project.as_ref()).await?;
    if !call.is_administrator && !call.is_in_project && !requests::concerns(&review.approval, &call.caller) {
        return Err(approvals::not_found(id).into());
    }
    let conflict = match subject.kind() {
        SubjectType::User => approvals::conflict_of_interest(session, subject, &review.approval).await?,
        _ => Some("only a user decides an approval"),
    };
    let not_theirs =
        review.approval.role_request.as_ref().filter(|it| !call.is_administrator && !it.is_decided_by(&call.caller));
    let cannot_decide = conflict.map(str::to_owned).or_else(|| not_theirs.map(requests::RoleRequest::who_decides));
    let cannot_grant = requests::obstacle_to_shift(session, &review.approval).await?;
    Ok(ApprovalToDecide { review, cannot_decide, cannot_grant })
}

#[derive(Deserialize, JsonSchema)]
struct Own {
    id: Uuid,
}

async fn own_approval(call: Arc<Call>, Own { id }: Own, _: Nothing) -> Reply<approvals::OwnApproval> {
    Ok(approvals::own(call.session().await?, id, &call.caller).await?)
}

async fn key(call: Arc<Call>, One { id, project }: One<KeyId>, _: Nothing) -> Reply<ShownKey> {
    let key = keys::get_within(call.session().await?, &id, project.as_ref()).await?;
    shown(&call, vec![key]).await?.pop().ok_or_else(Problem::no_route)
}

#[derive(Serialize, JsonSchema)]
struct ShownKey {
    #[serde(flatten)]
    key: KeyWithUse,
    /// Why the rules of delegation would not let the caller rotate it.
    cannot_rotate: Option<String>,
}

async fn shown(call: &Call, keys: Vec<KeyRecord>) -> Reply<Vec<ShownKey>> {
    let (session, reach) = (call.session().await?, Reach { identity: &call.caller, held: call.held });
    let obstacles = delegation::obstacles_to_rotation(session, reach, &Vec::from_iter(&keys), call.now).await?;
    let keys = noted_uses::of_keys(session, keys).await?.into_iter().zip(obstacles);
    Ok(keys.map(|(key, cannot_rotate)| ShownKey { key, cannot_rotate }).collect())
}

#[derive(Deserialize, JsonSchema)]
struct Leak {
    /// A whole token, or a key's id. It goes in the body, because a proxy logs URLs.
    token: String,
}

/// Another project's key gets the same answer as none.
async fn leaked_key(call: Arc<Call>, Leak { token }: Leak, _: Nothing) -> Reply<LeakedKey> {
    let (session, administered) = (call.session().await?, call.administered().await?);
    let is_theirs = |found: &LeakedKey| found.key.project_id.as_ref().is_some_and(|it| administered.contains(it));
    let found = keys::find_leaked(session, &token, &call.peppers).await?;
    let message = match call.is_administrator {
        true => "no key has that id, and none was imported with that token",
        false => {
            "that is no key of your projects; it may be another's, or work in every project, so tell a portal administrator"
        }
    };
    let missing = || Problem::new(StatusCode::NOT_FOUND, "not_found", message);
    found.filter(|found| call.is_administrator || is_theirs(found)).ok_or_else(missing)
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}List")]
struct WithUses<T> {
    #[serde(flatten)]
    page: Page<T>,
    /// Every use before this moment is known.
    #[schemars(with = "Option<Moment>")]
    uses_known_until: Option<Timestamp>,
}

async fn keys(call: Arc<Call>, asked: KeySearch, page: PageRequest) -> Reply<WithUses<ShownKey>> {
    let (session, unused_since) = (call.session().await?, call.past(asked.unused_since));
    let uses_known_until = noted_uses::known_until(session).await?;
    if unused_since.is_some() && uses_known_until.is_none_or(|until| call.now.duration_since(until) > TOLERABLE_LAG) {
        let message = "the portal is still reading the audit, so it cannot tell which keys are unused; try again later";
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "busy", message));
    }
    let filter = asked.filter(call.now)?;
    let Page { items, next } = keys::list(session, &filter, &page).await?;
    Ok(WithUses { page: Page { items: shown(&call, items).await?, next }, uses_known_until })
}

async fn roles(call: Arc<Call>, filter: roles::Filter, page: PageRequest) -> Reply<WithUses<RoleWithUse>> {
    let session = call.session().await?;
    let Page { items, next } = roles::list(session, &filter, &page).await?;
    let page = Page { items: noted_uses::of_roles(session, items).await?, next };
    Ok(WithUses { page, uses_known_until: noted_uses::known_until(session).await? })
}
