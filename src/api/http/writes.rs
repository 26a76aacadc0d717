//! Changes, made by the code that the commands use. The ledger names the caller.

use serde::Serialize;

use super::call::Call;
use super::problem::{Problem, reply};
use super::{Portal, Reply};
use crate::admin::approvals::Decide;
use crate::admin::change::{self, Caller, Change, Conditions, Effect, Outcome};
use crate::admin::delegation::{Delegate, Delegated};
use crate::admin::expiry::Expiry;
use crate::admin::keys::{IssueKey, RevokeKey, RotateKey};
use crate::admin::limits::SetLimit;
use crate::admin::projects::{CreateProject, SetProjectState};
use crate::admin::roles::{GrantRole, RevokeRole, Terms};
use crate::admin::subjects::{self, EnableSubject};
use crate::admin::{AdminError, when};
use crate::config::credentials::PEPPER;
use crate::domain::Invalid;
use crate::domain::facts::ProjectState;
use crate::domain::limit::Limit;
use crate::domain::pepper::Pepper;
use crate::domain::subject::{Subject, SubjectType};
use crate::registry::portal::Write;

pub async fn answer(portal: &Portal, write: Write, call: &Call) -> Reply {
    let (fields, writer) = (&call.fields, Writer { portal, call, shows_token: false });
    let project = || call.resolved.project.clone().ok_or_else(Problem::no_route);
    let expiry = |default| fields.with("expires", when::expiry).map(|asked| asked.unwrap_or(default));
    match write {
        Write::Approve | Write::Deny => {
            writer.apply(Decide { id: call.uuid()?, project: Some(project()?), grants: write == Write::Approve }).await
        }
        Write::IssueKey => {
            let (subject, expiry) = (fields.required("subject")?, expiry(Expiry::for_keys())?);
            let issue = IssueKey { subject, id: None, expiry, project: None, pepper: pepper(portal)? };
            Writer { shows_token: true, ..writer }.apply(Delegated(delegate(call)?, issue)).await
        }
        Write::RotateKey => {
            let rotate = RotateKey { id: call.key_id()?, pepper: pepper(portal)? };
            Writer { shows_token: true, ..writer }.apply(Delegated(delegate(call)?, rotate)).await
        }
        Write::RevokeKey if call.resolved.project.is_none() => writer.apply(RevokeKey(call.key_id()?)).await,
        Write::RevokeKey => writer.apply(Delegated(delegate(call)?, RevokeKey(call.key_id()?))).await,
        Write::GrantRole => {
            let (grantee, role) = (call.in_path("subject")?, fields.required("role")?);
            let grant = GrantRole { project: project()?, grantee, role, expiry: expiry(Expiry::Never)? };
            writer.apply(Delegated(delegate(call)?, grant)).await
        }
        Write::RevokeRole => writer.apply(RevokeRole { project: project()?, grantee: call.in_path("subject")? }).await,
        Write::SetLimit => {
            let rates = |list: &str| Limit::new(list.split(',').map(str::parse).collect::<Result<_, _>>()?);
            let limit = fields.with("rates", rates)?.ok_or_else(|| Invalid::new("the body needs `rates`"))?;
            writer.apply(SetLimit(call.in_path("subject")?, limit)).await
        }
        Write::RemoveLimit => writer.apply(SetLimit(call.in_path("subject")?, Limit::default())).await,
        Write::CreateProject => writer.apply(CreateProject(project()?)).await,
        Write::Archive => writer.apply(SetProjectState(project()?, ProjectState::Archived)).await,
        Write::Restore => writer.apply(SetProjectState(project()?, ProjectState::Active)).await,
        Write::Enable => writer.apply(EnableSubject(call.in_path("subject")?)).await,
        Write::Disable => {
            let subject: Subject = call.in_path("subject")?;
            if subject == call.caller.actor.subject {
                return Err(AdminError::Forbidden("that is you, and you could not undo it".into()).into());
            }
            writer.tell(subjects::disable(&portal.connector, writer.caller(), writer.conditions()?, subject).await?)
        }
    }
}

fn delegate(call: &Call) -> Result<Delegate, Problem> {
    let held = call.decision.grant().map(|grant| Terms { role: grant.role, expires_at: grant.expires_at });
    let project = call.resolved.project.clone().filter(|_| held.is_some() || call.is_administrator);
    let key_ends_at = call.caller.key_expires_at.filter(|_| call.caller.actor.subject.kind() != SubjectType::User);
    Ok(Delegate { project: project.ok_or_else(Problem::no_route)?, held, key_ends_at })
}

fn pepper(portal: &Portal) -> Result<Pepper, Problem> {
    portal.peppers.current().cloned().ok_or_else(|| {
        AdminError::Refused(format!("this portal cannot make keys; its operator has to set {PEPPER}")).into()
    })
}

struct Writer<'a> {
    portal: &'a Portal,
    call: &'a Call,
    shows_token: bool,
}

#[derive(Serialize)]
struct Told<'a, T> {
    #[serde(flatten)]
    record: T,
    effect: Effect,
    notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<Option<&'a str>>,
}

impl Writer<'_> {
    async fn apply<C: Change>(&self, change: C) -> Reply {
        self.tell(change::apply(&self.portal.connector, self.caller(), self.conditions()?, change).await?)
    }

    fn caller(&self) -> Caller {
        Caller::Portal(self.call.caller.actor.subject.clone())
    }

    fn conditions(&self) -> Result<Conditions, Invalid> {
        let fields = &self.call.fields;
        Ok(Conditions {
            expected_version: fields.plain("expected_version", "a whole number")?,
            idempotency_key: fields.idempotency_key.as_deref().map(str::parse).transpose()?,
            reason: fields.get("reason")?,
            on_behalf_of: None,
        })
    }

    fn tell<T: Serialize>(&self, Outcome { effect, record, token, notes }: Outcome<T>) -> Reply {
        let token = self.shows_token.then(|| token.as_ref().map(|token| token.expose()));
        reply(Told { record, effect, notes, token })
    }
}
