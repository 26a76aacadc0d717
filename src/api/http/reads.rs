//! Lists of approvals, keys, roles and the rest. A route's project narrows each of them.

use http::StatusCode;
use jiff::SignedDuration;
use serde_json::json;

use super::call::Call;
use super::problem::{Problem, reply};
use super::{Portal, Reply};
use crate::admin::session::Session;
use crate::admin::when::Future;
use crate::admin::{approvals, keys, ledger, limits, noted_uses, projects, roles, subjects};
use crate::domain::access::{CredentialKind, Role};
use crate::domain::subject::SubjectType;
use crate::registry::portal::Read;

/// If the record of last uses lags the audit by more than this, a key in use could look unused.
const TOLERABLE_LAG: SignedDuration = SignedDuration::from_mins(10);

pub async fn answer(portal: &Portal, read: Read, call: &Call) -> Reply {
    let session = Session::snapshot(&portal.connector).await?;
    let answer = answer_in(&session, read, call).await;
    session.close().await;
    answer
}

async fn answer_in(session: &Session, read: Read, call: &Call) -> Reply {
    let (fields, project) = (&call.fields, call.project()?);
    let (page, search) = (fields.page()?, fields.text("search").map(str::to_owned));
    match read {
        Read::Me => me(session, call).await,
        Read::Approvals => list_approvals(session, call).await,
        Read::Approval => {
            let review = approvals::review(session, call.uuid()?, project.as_ref()).await?;
            let subject = &call.caller.actor.subject;
            let obstacle = match subject.kind() {
                SubjectType::User => approvals::conflict_of_interest(session, subject, &review.approval).await?,
                _ => Some("only a user decides an approval"),
            };
            reply(WithObstacle { review, cannot_decide: obstacle })
        }
        Read::Keys => list_keys(session, call).await,
        Read::Key => {
            let key = keys::get_within(session, &call.key_id()?, project.as_ref()).await?;
            reply(noted_uses::of_keys(session, vec![key]).await?.pop())
        }
        Read::Roles => {
            let (grantee, include_ended) = (fields.get("subject")?, fields.is_on("ended")?);
            let found = roles::list(session, &roles::Filter { project, grantee, include_ended, search }, &page).await?;
            let (items, known_until) =
                (noted_uses::of_roles(session, found.items).await?, noted_uses::known_until(session).await?);
            reply(json!({"items": items, "next": found.next, "uses_known_until": known_until}))
        }
        Read::History => {
            let (subject, key) = (fields.get("subject")?, fields.with("key", keys::parse_id)?);
            reply(ledger::history(session, &ledger::Filter { project, subject, key }, &page).await?)
        }
        Read::Limits => reply(limits::list(session, &limits::Filter { subject: None, project }, &page).await?),
        Read::Projects => reply(projects::list(session, None, &page).await?),
        Read::Subjects => {
            let filter = subjects::Filter { kind: None, state: fields.get("state")?, search };
            reply(subjects::list(session, &filter, &page).await?)
        }
    }
}

#[derive(serde::Serialize)]
struct WithObstacle {
    #[serde(flatten)]
    review: approvals::Review,
    cannot_decide: Option<&'static str>,
}

async fn me(session: &Session, call: &Call) -> Reply {
    let (caller, roles) = (&call.caller, roles::held_by(session, &call.caller).await?);
    reply(json!({
        "subject": caller.actor.subject,
        "credential": if caller.credential == CredentialKind::ApiKey { "key" } else { "sso" },
        "key_project": caller.key_project,
        "is_portal_admin": call.is_administrator,
        "can_decide": caller.actor.subject.kind() == SubjectType::User,
        "now": call.now,
        "roles": roles,
    }))
}

async fn list_approvals(session: &Session, call: &Call) -> Reply {
    let project = call.resolved.project.clone();
    let mut among = None;
    if project.is_none() && !call.is_administrator {
        let held = roles::held_by(session, &call.caller).await?;
        among = Some(held.into_iter().filter(|held| held.role >= Role::Admin).map(|held| held.project_id).collect());
    }
    let (subject, state) = (call.fields.get("subject")?, call.fields.get("state")?);
    reply(approvals::list(session, &approvals::Filter { project, among, subject, state }, &call.fields.page()?).await?)
}

async fn list_keys(session: &Session, call: &Call) -> Reply {
    let (fields, unused_since) = (&call.fields, call.past("unused_since")?);
    let known_until = noted_uses::known_until(session).await?;
    if unused_since.is_some() && known_until.is_none_or(|until| call.now.duration_since(until) > TOLERABLE_LAG) {
        let message = "the portal is still reading the audit, so it cannot tell which keys are unused; try again later";
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "busy", message));
    }
    let filter = keys::Filter {
        project: call.project()?,
        subject: fields.get("subject")?,
        search: fields.text("search").map(str::to_owned),
        expires_by: fields.get::<Future>("expires_by")?.map(|moment| moment.resolve(call.now)),
        created_by: unused_since,
        no_use_noted_since: unused_since,
        include_ended: fields.is_on("ended")?,
        pepper: None,
    };
    let found = keys::list(session, &filter, &fields.page()?).await?;
    let items = noted_uses::of_keys(session, found.items).await?;
    reply(json!({"items": items, "next": found.next, "uses_known_until": known_until}))
}
