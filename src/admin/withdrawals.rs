//! Taking back an approval that was granted and has not been used.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::AdminError;
use super::api_request::ApiRequest;
use super::approvals::{self, Approval, Decided};
use super::change::{Change, Edit};
use crate::domain::approval::ApprovalState;
use crate::domain::identifier::ProjectId;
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
