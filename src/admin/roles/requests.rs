//! A shift: someone who is eligible asks for a role, another approves, and the role ends by itself.
//!
//! The request is an approval. Those whom the eligibility names decide it, and they need no role in the project.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::eligibility::{self, Eligibility, Length};
use super::holding::Shift;
use super::{Terms, holding};
use crate::admin::api_request::ApiRequest;
use crate::admin::approvals::{self, Approval, Decided};
use crate::admin::change::{Change, Edit};
use crate::admin::expiry::whole_second;
use crate::admin::ledger::{self, Entry};
use crate::admin::session::Session;
use crate::admin::{AdminError, projects, subjects};
use crate::domain::Invalid;
use crate::domain::access::{CredentialKind, Role};
use crate::domain::approval::ApprovalState;
use crate::domain::facts::ProjectState;
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;
use crate::domain::identity::Identity;
use crate::domain::page::{MAX_LIMIT, PageRequest};
use crate::domain::subject::Subject;
use crate::registry::portal::{ROLE_REQUEST_PREFIX, Write};

pub const NEEDS_SIGN_IN: &str =
    "a person asks for a role for themselves; sign in with `tollbook login URL`, or use the portal";
const LATEST_SHOWN: u16 = 10;

/// What an approval for a shift asks.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RoleRequest {
    pub role: Role,
    /// Counted from the approval.
    #[serde(rename = "for")]
    pub length: Length,
    pub reason: String,
    /// The person or group whose eligibility allows it.
    pub eligible_as: String,
    /// Nobody, once that eligibility has ended.
    pub approvers: Option<Grantee>,
}

/// It needs a reason.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RequestRole {
    pub project: ProjectId,
    pub role: Role,
    /// The longest that is allowed, unless given.
    #[serde(rename = "for")]
    pub length: Option<Length>,
}

impl Change for RequestRole {
    type Record = Decided;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(Write::RequestRole, self))
    }

    fn request(&self) -> Value {
        json!(["role.request", self.project, self.role, self.length])
    }

    async fn make(self, edit: &mut Edit) -> Result<Decided, AdminError> {
        let asker = edit.delegate.as_ref().map(|delegate| delegate.identity().clone());
        let Some(asker) = asker.filter(|asker| asker.credential == CredentialKind::SignOn) else {
            return Err(AdminError::Forbidden(NEEDS_SIGN_IN.into()));
        };
        let reason = edit.reason().ok_or_else(|| Invalid::new("give a reason, such as an incident's id"))?.to_owned();
        let Eligibility { subject: eligible_as, offer, .. } = self.find_eligibility(&edit.session, &asker).await?;
        let Self { project, role, length } = self;
        obstacle_in(&edit.session, &project).await?.map_or(Ok(()), |why| Err(AdminError::Refused(why)))?;
        let length = length.unwrap_or(offer.length);
        if length > offer.length {
            return Err(Invalid(format!("you may ask for {role} for {} at most", offer.length)).into());
        }

        // One request for a role waits at a time, which bounds what a person can put in an inbox.
        let (subject, operation) = (asker.actor.subject, format!("{ROLE_REQUEST_PREFIX}{role}"));
        let pending = of_subject(&edit.session, &subject, Some(ApprovalState::Pending), MAX_LIMIT).await?;
        if let Some(found) = pending.into_iter().find(|it| it.project == project.as_str() && it.operation == operation)
        {
            return Ok(found.into());
        }
        let (id, shown) = (Uuid::now_v7(), json!({"role": role, "for": length, "reason": reason}));
        let after = json!({"role": role, "eligible_as": eligible_as, "seconds": length.0.as_secs()});
        let rest = json!({"approval_id": id, "subject": subject, "reason": reason});
        let sql = "SELECT ql3.open_role_request( \
                   jsonb_populate_record(NULL::ql3.role_requests, $1::jsonb || $2::jsonb), $3, $4, $5, $6)";
        let authentication: &str = &asker.actor.authentication_id;
        edit.session.execute(sql, &[&after, &rest, &authentication, &project.as_str(), &operation, &shown]).await?;
        edit.entries.push(Entry {
            action: ledger::OPENS_APPROVAL.to_owned(),
            project_id: Some(project.to_string()),
            subject: Some(subject.to_string()),
            approval_id: Some(id.to_string()),
            version: 1,
            after,
            ..Entry::default()
        });
        Ok(approvals::get(&edit.session, id, None).await?.into())
    }
}

impl RequestRole {
    /// Of several, the one with the longest shift. The refusal says nothing of whether the project exists.
    async fn find_eligibility(&self, session: &Session, asker: &Identity) -> Result<Eligibility, AdminError> {
        let Self { project, role, .. } = self;
        let lines = eligibility::list(session, Some(project), Some(&names_of(asker))).await?;
        let longest = lines.iter().filter(|line| line.offer.role == *role).max_by_key(|line| line.offer.length);
        longest.cloned().ok_or_else(|| {
            let others: Vec<_> = lines.iter().map(|line| line.offer.role.as_str()).collect();
            let advice = match others.is_empty() {
                true => "its access file says who is, under `eligible`".to_owned(),
                false => format!("you may ask for {}", others.join(", ")),
            };
            AdminError::Forbidden(format!("you are not eligible for {role} in project {project}; {advice}"))
        })
    }
}

/// The grantees that an eligibility may name the caller by. A key has none, since it may be narrower than its person.
pub fn names_of(caller: &Identity) -> Vec<String> {
    let groups = caller.groups.as_slice().iter().map(ToString::to_string);
    let names = groups.chain([caller.actor.subject.to_string()]);
    names.filter(|_| caller.credential == CredentialKind::SignOn).collect()
}

impl RoleRequest {
    pub fn is_decided_by(&self, caller: &Identity) -> bool {
        self.approvers.as_ref().is_some_and(|approvers| names_of(caller).contains(&approvers.to_string()))
    }

    pub fn who_decides(&self) -> String {
        match &self.approvers {
            Some(approvers) => format!("only {approvers}, signed in, decides this request"),
            None => "the eligibility that allowed this request has ended".to_owned(),
        }
    }
}

/// Those who reach an approval with no role in its project see only a request for a shift that concerns them.
pub fn concerns(approval: &Approval, caller: &Identity) -> bool {
    let is_own = names_of(caller).contains(&approval.subject);
    approval.role_request.as_ref().is_some_and(|request| is_own || request.is_decided_by(caller))
}

/// A project's admins decide its held requests, and only the named approvers a request for a shift.
pub(in crate::admin) fn check_approver(edit: &Edit, approval: &Approval) -> Result<(), AdminError> {
    let Some(delegate) = edit.delegate.as_ref().filter(|delegate| !delegate.is_administrator()) else { return Ok(()) };
    if delegate.held().is_none() && !concerns(approval, delegate.identity()) {
        return Err(approvals::not_found(approval.id));
    }
    match &approval.role_request {
        Some(request) if !request.is_decided_by(delegate.identity()) => {
            Err(AdminError::Forbidden(request.who_decides()))
        }
        _ => Ok(()),
    }
}

/// For a request that has just been approved.
pub(in crate::admin) async fn begin_shift(
    edit: &mut Edit,
    approval: &Approval,
    request: RoleRequest,
) -> Result<(), AdminError> {
    let RoleRequest { role, length, eligible_as, .. } = request;
    let (project, subject): (ProjectId, Subject) = (approval.project.parse()?, approval.subject.parse()?);
    obstacle_to_shift(&edit.session, approval).await?.map_or(Ok(()), |why| Err(AdminError::Refused(why)))?;
    subjects::get_or_add(edit, &subject).await?;
    let end = whole_second(edit.now.checked_add(length.0).unwrap_or(Timestamp::MIN));
    let terms = Terms { role, expires_at: Some(end) };
    let mut holding = holding(&edit.session, &project, &subject.into()).await?;
    holding.begin_shift(terms, Shift { eligible_as, approval: approval.id });
    holding.store(edit).await?;
    edit.notes.push(format!("the shift ends at {end:.0}"));
    Ok(())
}

/// Why `approval`, if it asks for a shift, cannot be granted.
pub async fn obstacle_to_shift(session: &Session, approval: &Approval) -> Result<Option<String>, AdminError> {
    if approval.role_request.is_none() {
        return Ok(None);
    }
    let subject: Subject = approval.subject.parse()?;
    // Only their token showed that they were in the group, and signing someone out is how that is called into doubt.
    let sql = "SELECT disabled_as IS NOT NULL OR coalesce(signed_out_at >= $3, false) FROM ql3.lock_out_of($1, $2)";
    let is_shut_out: bool =
        session.row(sql, &[&subject.kind().as_str(), &subject.id(), &approval.requested_at]).await?.try_get(0)?;
    let shut_out =
        is_shut_out.then(|| format!("{subject} has been disabled or signed out since asking; deny the request"));
    Ok(obstacle_in(session, &approval.project.parse()?).await?.or(shut_out))
}

/// The routes for shifts take no role, so the policy has not looked at the project.
async fn obstacle_in(session: &Session, project: &ProjectId) -> Result<Option<String>, AdminError> {
    Ok((projects::get(session, project).await?.state == ProjectState::Archived).then(|| {
        format!("project {project} is archived, so no shift can begin there; ask an administrator to restore it")
    }))
}

/// Ends the shifts in `role` that the eligibility of `eligible_as` allowed.
pub(in crate::admin) async fn end_shifts(
    edit: &mut Edit,
    project: &ProjectId,
    eligible_as: &str,
    role: Role,
) -> Result<(), AdminError> {
    let sql = "SELECT ARRAY(SELECT DISTINCT grantee_type || ':' || grantee_id FROM ql3.current_grants \
               WHERE project_id = $1 AND eligible_as = $2 AND role = $3 AND is_live)";
    let on_shift: Vec<String> =
        edit.session.row(sql, &[&project.as_str(), &eligible_as, &role.as_str()]).await?.try_get(0)?;
    for person in on_shift {
        let mut holding = holding(&edit.session, project, &person.parse()?).await?;
        for shift in holding.live(|held| held.eligible_as.as_deref() == Some(eligible_as) && held.terms.role == role) {
            edit.notes.push(format!("this also ends the shift of {person} in project {project}: {}", shift.terms));
            holding.revoke(shift);
        }
        holding.store(edit).await?;
        edit.end_part().await?;
    }
    Ok(())
}

/// The caller's part in shifts.
#[derive(Default, Serialize, JsonSchema)]
pub struct Shifts {
    /// What the caller may ask for. No shift begins in an archived project.
    eligible: Vec<Eligibility>,
    /// The caller's latest requests for a role.
    role_requests: Vec<Approval>,
    /// Whether the caller decides anyone's.
    decides_role_requests: bool,
}

pub async fn shifts_of(session: &Session, caller: &Identity) -> Result<Shifts, AdminError> {
    let names = names_of(caller);
    if names.is_empty() {
        return Ok(Shifts::default());
    }
    let sql = "SELECT EXISTS (SELECT FROM ql3.current_eligibilities WHERE is_live AND approvers = ANY($1))";
    let mut eligible = eligibility::list(session, None, Some(&names)).await?;
    let places: Vec<&str> = eligible.iter().map(|line| line.project_id.as_str()).collect();
    let active = "SELECT ARRAY(SELECT project_id FROM ql3.projects WHERE project_id = ANY($1) AND state = 'active')";
    let active: Vec<String> = session.row(active, &[&places]).await?.try_get(0)?;
    eligible.retain(|line| active.iter().any(|id| id == line.project_id.as_str()));
    Ok(Shifts {
        eligible,
        role_requests: of_subject(session, &caller.actor.subject, None, LATEST_SHOWN).await?,
        decides_role_requests: session.row(sql, &[&names]).await?.try_get(0)?,
    })
}

async fn of_subject(
    session: &Session,
    subject: &Subject,
    state: Option<ApprovalState>,
    limit: u16,
) -> Result<Vec<Approval>, AdminError> {
    let filter =
        approvals::Filter { subject: Some(subject.clone()), state, only_role_requests: true, ..Default::default() };
    Ok(approvals::list(session, &filter, &PageRequest::first(limit)).await?.items)
}
