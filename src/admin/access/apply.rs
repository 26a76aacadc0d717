//! Making the database match a file, all or nothing.

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::steps::Steps;
use super::submitted::{self, Submitted};
use super::{AccessFile, Plan, ROWS_PER_STATEMENT};
use crate::admin::api_request::ApiRequest;
use crate::admin::change::{self, Change, Edit, Order, Outcome};
use crate::admin::roles::{custom, eligibility};
use crate::admin::{AdminError, leaving, limits, projects, roles, subjects};
use crate::domain::Invalid;
use crate::domain::facts::SubjectState;
use crate::domain::identifier::ProjectId;
use crate::domain::subject::Subject;
use crate::registry::portal::Write;

/// Its record is the plan that was carried out.
pub struct ApplyFile {
    pub file: AccessFile,
}

impl Change for ApplyFile {
    type Record = Plan;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(Write::ApplyFile, &Submitted::of(&self.file)))
    }

    fn request(&self) -> Value {
        json!(["access.apply", hex::encode(Sha256::digest(serde_json::to_vec(&self.file).unwrap_or_default()))])
    }

    async fn make(self, edit: &mut Edit) -> Result<Plan, AdminError> {
        let steps = Steps::find(&edit.session, &self.file).await?;
        submitted::check_delegation(edit, &steps).await?;
        let plan = Plan::of(&steps);
        custom::create(edit, &steps.roles).await?;
        for ids in steps.projects.chunks(ROWS_PER_STATEMENT) {
            projects::create(edit, &ids.iter().map(ProjectId::as_str).collect::<Vec<_>>()).await?;
            edit.end_part().await?;
        }
        for leavers in steps.disable.chunks(ROWS_PER_STATEMENT) {
            subjects::set_state(edit, &leavers.iter().collect::<Vec<_>>(), SubjectState::Disabled).await?;
            edit.end_part().await?;
        }
        // Before the grants, which may change the caller's own.
        for lines in steps.eligible.chunks(ROWS_PER_STATEMENT) {
            eligibility::append(edit, lines).await?;
            edit.end_part().await?;
        }
        for grants in steps.grants.chunks(ROWS_PER_STATEMENT) {
            let holders: Vec<&Subject> = grants.iter().filter_map(|grant| grant.grantee.subject()).collect();
            subjects::add_missing(edit, &holders).await?;
            roles::append(edit, grants).await?;
            edit.end_part().await?;
        }
        for limits in steps.limits.chunks(ROWS_PER_STATEMENT) {
            let holders: Vec<&Subject> = limits.iter().filter_map(|limit| limit.subject.subject()).collect();
            subjects::add_missing(edit, &holders).await?;
            limits::append(edit, limits).await?;
            edit.end_part().await?;
        }
        steps.applied_grants.store(edit).await?;
        steps.applied_eligible.store(edit).await?;
        steps.applied_limits.store(edit).await?;
        edit.notes.extend(steps.notes);
        Ok(plan)
    }

    async fn carry_out(self, order: Order<'_>) -> Result<Outcome<Plan>, AdminError> {
        if order.conditions.expected_version.is_some() {
            return Err(Invalid::new("a file has no version to expect; leave the expected version out").into());
        }
        let connector = order.connector;
        let mut outcome = change::commit(order, self).await?;
        outcome.notes.extend(subjects::warn_of_strangers(connector, &outcome.record.strangers).await);
        let disabled: Vec<Subject> = outcome.record.disable.iter().filter_map(|name| name.parse().ok()).collect();
        outcome.notes.extend(leaving::remind(connector, &disabled).await);
        Ok(outcome)
    }
}
