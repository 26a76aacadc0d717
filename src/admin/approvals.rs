//! Requests that wait for a person's approval: reading them, and deciding them.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::api_request::ApiRequest;
use super::change::{Change, Edit};
use super::ledger::Entry;
use super::roles::requests::{self, RoleRequest};
use super::session::Session;
use super::withdrawals::Approver;
use super::{AdminError, delegation, people};
use crate::domain::approval::ApprovalState;
use crate::domain::audit::Actor;
use crate::domain::identifier::ProjectId;
use crate::domain::identity::Identity;
use crate::domain::page::{Page, PageRequest};
use crate::domain::subject::{Subject, SubjectType};
use crate::domain::text::Moment;
use crate::domain::vocabulary;
use crate::mcp::json::Json;
use crate::registry::portal::Write;
use crate::rules::Report;
use crate::support::terminal;

const APPROVALS: &str = include_str!("sql/approvals.sql");
/// Spares the inbox, which every open page reads, the week's other approvals. None waits for over a day.
const MAY_WAIT: &str = "(a.requested_at > now() - interval '1 day' AND now() < a.requested_at + a.lifetime)";
const OWN_REQUEST: &str = "this is your own request; another person has to decide it";

vocabulary!(KeyEnd, "how a key ended" { Revoked = "revoked", Expired = "expired", Rotated = "rotated", });

/// An approval without the request's body. `target` does include the query.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// Also the id of the audit row of the request that opened it.
    pub id: Uuid,
    pub state: ApprovalState,
    pub subject: String,
    pub authentication_id: String,
    pub project: String,
    pub operation: String,
    pub method: String,
    pub host: String,
    pub target: String,
    pub tool: Option<String>,
    pub digest: String,
    #[schemars(with = "Moment")]
    pub requested_at: Timestamp,
    #[schemars(with = "Moment")]
    pub expires_at: Timestamp,
    pub decided_by: Option<String>,
    #[schemars(with = "Option<Moment>")]
    pub decided_at: Option<Timestamp>,
    pub reason: Option<String>,
    /// The audit row of the request that it admitted.
    pub used_by: Option<Uuid>,
    /// Nobody, where the grant ended with its approver's role or login.
    pub withdrawn_by: Option<String>,
    #[schemars(with = "Option<Moment>")]
    pub withdrawn_at: Option<Timestamp>,
    pub withdrawal_reason: Option<String>,
    /// Where it asks for a role for a shift.
    pub role_request: Option<RoleRequest>,
    /// Set where the token that asked has ended since. Its subject can still use a grant, with another.
    pub key_ended: Option<KeyEnd>,
}

impl Approval {
    /// Who came first, for whoever decides it second.
    fn decided_already(&self, edit: &Edit) -> String {
        let by = self.decided_by.as_deref().unwrap_or_default();
        let verb = if self.state == ApprovalState::Denied { "denied" } else { "granted" };
        let when = self.decided_at.map(|at| format!(" at {at:.0}")).unwrap_or_default();
        let lost = if edit.reason().is_some() { "decision and reason were" } else { "decision was" };
        format!("{by} has decided it already, and {verb} it{when}; your {lost} not kept")
    }

    pub(super) fn entry(self, action: &str, mut after: Value) -> Entry {
        if let Some(stated) = after.as_object_mut() {
            stated.extend([("operation".into(), self.operation.into()), ("digest".into(), self.digest.into())]);
        }
        Entry {
            action: action.to_owned(),
            project_id: Some(self.project),
            subject: Some(self.subject),
            approval_id: Some(self.id.to_string()),
            version: 1,
            after,
            ..Entry::default()
        }
    }
}

/// What the caller who asked may know of it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OwnApproval {
    pub id: Uuid,
    pub state: ApprovalState,
    pub project: String,
    pub operation: String,
    #[schemars(with = "Moment")]
    pub expires_at: Timestamp,
    /// The approver's, for a denial.
    pub reason: Option<String>,
}

/// Another subject's approval is not found.
pub async fn own(session: &Session, id: Uuid, caller: &Identity) -> Result<OwnApproval, AdminError> {
    let Approval { subject, state, project, operation, expires_at, reason, .. } =
        get(session, id, caller.key_project.as_ref()).await?;
    let reason = reason.filter(|_| state == ApprovalState::Denied);
    let own = OwnApproval { id, state, project, operation, expires_at, reason };
    (subject == caller.actor.subject.to_string()).then_some(own).ok_or_else(|| not_found(id))
}

pub fn not_found(id: Uuid) -> AdminError {
    AdminError::NotFound(format!("there is no approval {id}; they are kept for 7 days at most"))
}

/// An approval with exactly what would run.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    #[serde(flatten)]
    pub approval: Approval,
    /// The headers that the approval is bound to, as `name: value`.
    pub headers: Vec<String>,
    /// Laid out to be read, with control and direction characters spelt out. Of an MCP call, its `params`.
    pub body: String,
    /// What else it is bound to or allows, such as its MCP session, in sentences.
    pub terms: Vec<String>,
    /// What each of the permission's conditions came to when the approval was asked for.
    pub conditions: Vec<Report>,
    /// The audit row of the grant or the denial.
    pub decision_event: Option<Uuid>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Filter {
    pub project: Option<ProjectId>,
    /// Only in these projects.
    #[serde(skip)]
    pub among: Option<Vec<String>>,
    /// Beyond those projects, the requests for a role that these people or groups decide.
    #[serde(skip)]
    pub or_decided_by: Vec<String>,
    #[serde(skip)]
    pub only_role_requests: bool,
    pub subject: Option<Subject>,
    pub state: Option<ApprovalState>,
    /// Only those that no longer wait for a decision.
    #[serde(default)]
    pub past: bool,
    /// An MCP tool's name, or an operation.
    pub tool: Option<String>,
}

/// Newest first.
pub async fn list(session: &Session, filter: &Filter, page: &PageRequest) -> Result<Page<Approval>, AdminError> {
    let before: Option<Uuid> = page.position(|text| text.parse().ok())?;
    let sql = format!(
        "SELECT * FROM ({APPROVALS} WHERE $3::text IS DISTINCT FROM 'pending' OR {MAY_WAIT}) a \
         WHERE ($1::text IS NULL OR project = $1) AND ($2::text IS NULL OR subject = $2) \
         AND ($3::text IS NULL OR state = $3) AND ($4::uuid IS NULL OR id < $4) \
         AND ($6::text[] IS NULL OR project = ANY($6) OR role_request ->> 'approvers' = ANY($7)) \
         AND (NOT $8 OR role_request IS NOT NULL) AND (NOT $9 OR state <> 'pending') \
         AND ($10::text IS NULL OR $10 IN (tool, operation)) \
         ORDER BY id DESC LIMIT $5"
    );
    let (project, state) = (filter.project.as_ref().map(ProjectId::as_str), filter.state.map(ApprovalState::as_str));
    let subject = filter.subject.as_ref().map(Subject::to_string);
    let (Filter { among, or_decided_by, only_role_requests, past, tool, .. }, rows) = (filter, page.rows_to_fetch());
    let found = session
        .records(
            &sql,
            &[&project, &subject, &state, &before, &rows, among, or_decided_by, only_role_requests, past, tool],
        )
        .await?;
    Ok(page.of(found, |approval: &Approval| approval.id.to_string()))
}

/// With a `project`, another project's approval is not found.
pub async fn review(session: &Session, id: Uuid, project: Option<&ProjectId>) -> Result<Review, AdminError> {
    let approval = get(session, id, project).await?;
    let row = session.row(include_str!("sql/approval_request.sql"), &[&id]).await?;
    let headers = row.try_get::<_, &str>("headers")?.lines().map(str::to_owned).collect();
    let terms = super::approval_terms::read(session, id).await?;
    let tokio_postgres::types::Json(conditions) = row.try_get("conditions")?;
    let (body, decision_event) = (readable(row.try_get("body")?), row.try_get("decision_event")?);
    Ok(Review { approval, headers, body, terms, conditions, decision_event })
}

pub(super) async fn get(session: &Session, id: Uuid, project: Option<&ProjectId>) -> Result<Approval, AdminError> {
    let sql = format!("{APPROVALS} WHERE a.approval_id = $1 AND ($2::text IS NULL OR a.project_id = $2)");
    let found = session.records(&sql, &[&id, &project.map(ProjectId::as_str)]).await?.pop();
    found.ok_or_else(|| not_found(id))
}

/// JSON is indented, unless parsers could differ on it. Then, like any other body, it is shown as it came.
fn readable(body: &[u8]) -> String {
    let indented = Json::parse(body).ok().and_then(|json| serde_json::to_string_pretty(&json).ok());
    let text = indented.unwrap_or_else(|| {
        body.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
    });
    text.split('\n').map(terminal::safe).collect::<Vec<_>>().join("\n")
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Decide {
    pub id: Uuid,
    /// Where set, another project's approval is not found.
    pub project: Option<ProjectId>,
    #[serde(skip)]
    pub grants: bool,
}

/// What is left of an approval in the ledger and for replays, which outlive it and so hold no query.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Decided {
    pub id: Uuid,
    pub state: ApprovalState,
    pub subject: String,
    pub project: String,
    pub operation: String,
    pub decided_by: Option<String>,
    #[schemars(with = "Moment")]
    pub expires_at: Timestamp,
    pub role_request: Option<RoleRequest>,
}

impl From<Approval> for Decided {
    fn from(
        Approval { id, state, subject, project, operation, decided_by, expires_at, role_request, .. }: Approval,
    ) -> Self {
        Self { id, state, subject, project, operation, decided_by, expires_at, role_request }
    }
}

impl Change for Decide {
    type Record = Decided;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(if self.grants { Write::Approve } else { Write::Deny }, self))
    }

    fn request(&self) -> Value {
        json!(["approval.decide", self.id, self.project, self.grants])
    }

    async fn make(self, edit: &mut Edit) -> Result<Decided, AdminError> {
        let Self { id, project, grants } = self;
        let found = get(&edit.session, id, project.as_ref()).await?;
        requests::check_approver(edit, &found)?;
        let (action, state) =
            if grants { ("approval.grant", ApprovalState::Granted) } else { ("approval.deny", ApprovalState::Denied) };
        match found.state {
            ApprovalState::Pending => check_is_independent(edit, &found).await?,
            same if same == state || (same == ApprovalState::Used && grants) => {
                let is_repeat = found.decided_by == Some(edit.person().to_string())
                    && edit.reason().is_none_or(|reason| found.reason.as_deref() == Some(reason));
                if !is_repeat {
                    let note = found.decided_already(edit);
                    edit.notes.push(note);
                }
                return Ok(found.into());
            }
            ApprovalState::Expired => {
                return Err(AdminError::Refused(format!("approval {id} has expired; its caller can ask again")));
            }
            ApprovalState::Withdrawn => {
                return Err(AdminError::Refused(format!("approval {id} was withdrawn; its caller can ask again")));
            }
            other => {
                return Err(AdminError::Refused(format!("approval {id} is {other}: {}", found.decided_already(edit))));
            }
        }
        if let Some(end) = found.key_ended.filter(|_| grants) {
            edit.notes
                .push(format!("the key that asked is {end} now, so {} needs another token to use this", found.subject));
        }
        let (approver, reason) = (edit.person().to_string(), edit.reason().map(str::to_owned));
        let shift = found.role_request.clone().filter(|_| grants);
        let (right, until) = Approver::of(edit, &found.project.parse()?).await?;
        let sql = "INSERT INTO ql3.approval_decisions (approval_id, state, decided_by, reason, approver, approver_until, login) \
                   VALUES ($1, $2, $3, $4, $5, $6, CASE WHEN $3 = 'system:db:' || session_user THEN session_user END)";
        edit.session.execute(sql, &[&id, &state.as_str(), &approver, &reason, &right, &until]).await?;
        edit.entries.push(found.entry(action, json!({"state": state, "decided_by": approver})));
        let decided = get(&edit.session, id, None).await?;
        if let Some(request) = shift {
            requests::begin_shift(edit, &decided, request).await?;
        }
        Ok(decided.into())
    }
}

async fn check_is_independent(edit: &Edit, approval: &Approval) -> Result<(), AdminError> {
    let by_client = (edit.actor().to_string() == approval.subject).then_some(OWN_REQUEST);
    let conflict = by_client.or(conflict_of_interest(&edit.session, edit.person(), approval).await?);
    conflict.map_or(Ok(()), |why| Err(AdminError::Forbidden(why.into())))
}

/// Nobody decides their own request, nor one that was made with a key whose token they could have.
pub async fn conflict_of_interest(
    session: &Session,
    person: &Subject,
    approval: &Approval,
) -> Result<Option<&'static str>, AdminError> {
    let asker =
        Actor { subject: approval.subject.parse()?, authentication_id: approval.authentication_id.as_str().into() };
    if people::are_one(session, person, &asker.subject).await? {
        return Ok(Some(OWN_REQUEST));
    }
    let names = people::names(session, person).await?;
    let is_issuer = person.kind() == SubjectType::User
        && delegation::behind(session, asker.key_id(), None)
            .await?
            .iter()
            .any(|giver| giver.kind() == SubjectType::User && names.iter().any(|name| giver.is_same_person(name)));
    Ok(is_issuer.then_some("this request was made with a key that you issued; another person has to decide it"))
}
