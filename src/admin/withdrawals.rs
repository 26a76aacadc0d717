//! Taking back an approval that was granted and has not been used: by hand, or because its approver has lost the right
//! to give it. The change that takes that right away withdraws it, in the same transaction.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::AdminError;
use super::api_request::ApiRequest;
use super::approvals::{self, Approval, Decided};
use super::change::{Change, Edit};
use super::session::Session;
use crate::authn::Recalled;
use crate::domain::access::{Permission, Role};
use crate::domain::approval::ApprovalState;
use crate::domain::facts::Facts;
use crate::domain::identifier::ProjectId;
use crate::domain::policy::{self, Action, Decision, Seen};
use crate::domain::requirement::Requirement;
use crate::registry::portal::Write;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Withdraw {
    pub id: Uuid,
    /// Where set, another project's approval is not found.
    pub project: Option<ProjectId>,
}

impl Change for Withdraw {
    type Record = Decided;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(Write::Withdraw, self))
    }

    fn request(&self) -> Value {
        json!(["approval.withdraw", self.id, self.project])
    }

    async fn make(self, edit: &mut Edit) -> Result<Decided, AdminError> {
        let Self { id, project } = self;
        let found = approvals::get(&edit.session, id, project.as_ref()).await?;
        if found.state == ApprovalState::Granted {
            withdraw(edit, found, edit.reason().map(str::to_owned)).await?;
        }
        let now = approvals::get(&edit.session, id, None).await?;
        let why_not = match now.state {
            ApprovalState::Pending => "has not been granted; deny it instead",
            ApprovalState::Used if now.role_request.is_some() => "has begun a shift; end that with `role revoke`",
            ApprovalState::Used => "has been used, so its request has run",
            _ => return Ok(now.into()),
        };
        Err(AdminError::Refused(format!("approval {id} {why_not}")))
    }
}

/// What a decision rests on.
#[derive(Serialize, Deserialize)]
pub(super) struct Approver {
    /// Two, where a client of the admin API acted for a person.
    callers: Vec<Recalled>,
    /// In the portal, unless they administer all of it.
    by_role: bool,
}

impl Approver {
    /// Whoever makes this change, and when their right ends by itself.
    pub async fn of(edit: &Edit, project: &ProjectId) -> Result<(Value, Option<Timestamp>), AdminError> {
        let approver = match &edit.delegate {
            Some(delegate) => Self { callers: vec![delegate.recalled.clone()], by_role: delegate.held().is_some() },
            None => Self {
                callers: [edit.actor(), edit.person()].map(|it| Recalled::named(it.clone())).into(),
                by_role: false,
            },
        };
        Ok((serde_json::to_value(&approver)?, approver.right_ends(&edit.session, project).await?))
    }

    /// In the past, if it has ended.
    async fn right_ends(&self, session: &Session, project: &ProjectId) -> Result<Option<Timestamp>, AdminError> {
        let requirement = &Requirement::of_permission(Permission::plain("approve".parse()?, Role::Admin, true));
        let action = Action { requirement, project: Some(project), barred: None, seen: Seen::AT_BEST };
        let mut ends = Vec::new();
        for caller in &self.callers {
            let mut facts = session.facts_for(caller.query(Some(project))).await?;
            let until = |facts: &Facts| match caller.confirm(facts).ok()? {
                identity if self.by_role => {
                    Some(policy::decide(&identity, action, facts)).filter(Decision::allows).map(|it| it.until())
                }
                identity => Some(identity.key_expires_at),
            };
            // When one grant ends, another may still do.
            while let Some(end) = until(&facts).flatten().filter(|end| *end > facts.read_at) {
                facts.read_at = end;
            }
            ends.extend(until(&facts).is_none().then_some(facts.read_at));
        }
        Ok(ends.into_iter().min())
    }
}

pub(super) async fn of_lapsed_approvers(edit: &mut Edit) -> Result<(), AdminError> {
    #[derive(Deserialize)]
    struct Granted {
        approver: Approver,
        project_id: ProjectId,
        ids: Vec<Uuid>,
    }
    for Granted { approver, project_id, ids } in
        edit.session.records(include_str!("sql/unused_grants.sql"), &[]).await?
    {
        let ends = approver.right_ends(&edit.session, &project_id).await?;
        if ends.is_none() || ends > Some(edit.session.now().await?) {
            // A change can also move the end.
            let sql = "UPDATE ql3.approval_decisions SET approver_until = $2 WHERE approval_id = ANY ($1) AND approver_until IS DISTINCT FROM $2";
            edit.session.execute(sql, &[&ids, &ends]).await?;
            continue;
        }
        for id in ids {
            let granted = approvals::get(&edit.session, id, None).await?;
            withdraw(edit, granted, Some("its approver lost the right to give it".to_owned())).await?;
        }
    }
    Ok(())
}

/// Does nothing if a gate has used it meanwhile.
async fn withdraw(edit: &mut Edit, granted: Approval, reason: Option<String>) -> Result<(), AdminError> {
    let by = edit.person().to_string();
    let sql = "WITH made AS (INSERT INTO ql3.approval_withdrawals (approval_id, withdrawn_by, reason) \
               VALUES ($1, $2, $3) RETURNING 1) SELECT EXISTS (SELECT FROM made)";
    if edit.session.row(sql, &[&granted.id, &by, &reason]).await?.try_get(0)? {
        let after = json!({"state": ApprovalState::Withdrawn, "withdrawn_by": by, "granted_by": granted.decided_by});
        edit.entries.push(granted.entry("approval.withdraw", after));
    }
    Ok(())
}
