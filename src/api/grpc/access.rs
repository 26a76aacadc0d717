//! The RPCs of `AccessService`. It is a service of its own because its requests may be far larger.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use tonic::{Request, Status};

use super::proto::access_service_server::AccessService;
use super::requests::{optional, optional_time, required};
use super::responses::{self, custom_role, time};
use super::{AdminApi, Reply, open, proto, reply};
use crate::admin::access::{self, AccessFile, ApplyFile, EligibilityChange, GrantChange, HeldLine, LimitChange, Plan};
use crate::admin::reviews::{self, HeldGrant, ReportQuery, UsageQuery};
use crate::admin::roles::{GrantStatus, Terms};
use crate::admin::{keys, session};
use crate::audit::query::usage::Count;
use crate::audit::query::uses::GrantUse;
use crate::domain::facts::ProjectState;
use crate::domain::limit::Limit;

const LATELY: SignedDuration = SignedDuration::from_hours(30 * 24);
/// A status travels in a header, and clients refuse large ones.
const MAX_REPORT_CHARS: usize = 1_500;

#[tonic::async_trait]
impl AccessService for AdminApi {
    async fn export_access(&self, request: Request<proto::ExportAccessRequest>) -> Reply<proto::ExportAccessResponse> {
        let (client, asked) = open(request)?;
        let projects = asked.project_ids.iter().map(|id| required("project_ids", id));
        let projects = projects.collect::<Result<Vec<_>, _>>()?;
        let _turn = self.review_turn(client).await?;
        let yaml =
            session::read(&self.connector, async move |session| access::export(session, &projects).await).await?;
        reply(proto::ExportAccessResponse { yaml })
    }

    async fn plan_access(&self, request: Request<proto::PlanAccessRequest>) -> Reply<proto::PlanAccessResponse> {
        let (client, asked) = open(request)?;
        let since = optional_time("since", asked.since)?;
        let since = since.unwrap_or_else(|| Timestamp::now().checked_sub(LATELY).unwrap_or_default());
        let _turn = self.review_turn(client).await?;
        let found = access::plan(&self.connector, file(asked.yaml, &asked.restore).await?, since).await?;
        reply(proto::PlanAccessResponse { plan: Some(found.plan.into()), notes: found.notes })
    }

    async fn apply_access(&self, request: Request<proto::ApplyAccessRequest>) -> Reply<proto::ApplyAccessResponse> {
        let (client, asked) = open(request)?;
        let done =
            self.apply(client, asked.conditions, ApplyFile { file: file(asked.yaml, &asked.restore).await? }).await?;
        reply(proto::ApplyAccessResponse {
            effect: done.effect.into(),
            plan: Some(done.record.into()),
            notes: done.notes,
        })
    }

    async fn report_access(&self, request: Request<proto::ReportAccessRequest>) -> Reply<proto::ReportAccessResponse> {
        let (client, asked) = open(request)?;
        let query = ReportQuery {
            project: optional("project_id", &asked.project_id)?,
            at: optional_time("at", asked.at)?,
            since: optional_time("since", asked.since)?,
            unused_since: optional_time("unused_since", asked.unused_since)?,
        };
        let _turn = self.review_turn(client).await?;
        let found = reviews::report(&self.connector, query).await?;
        reply(proto::ReportAccessResponse { grants: responses::all(found.items), notes: found.notes })
    }

    async fn list_unused_keys(
        &self,
        request: Request<proto::ListUnusedKeysRequest>,
    ) -> Reply<proto::ListUnusedKeysResponse> {
        let (client, asked) = open(request)?;
        let cutoff = optional_time("unused_since", asked.unused_since)?;
        let cutoff = cutoff.ok_or_else(|| Status::invalid_argument("unused_since: is required"))?;
        let (subject, project) = (optional("subject", &asked.subject)?, optional("project_id", &asked.project_id)?);
        let filter = keys::Filter { subject, project, ..Default::default() };
        let _turn = self.review_turn(client).await?;
        let found = reviews::unused_keys(&self.connector, filter, cutoff, optional_time("since", asked.since)?).await?;
        reply(proto::ListUnusedKeysResponse { keys: responses::all(found.items), notes: found.notes })
    }

    async fn count_usage(&self, request: Request<proto::CountUsageRequest>) -> Reply<proto::CountUsageResponse> {
        let (client, asked) = open(request)?;
        let query = UsageQuery {
            exclude_failed: false,
            by: asked.by.iter().map(|dimension| required("by", dimension)).collect::<Result<_, _>>()?,
            since: optional_time("since", asked.since)?,
            until: optional_time("until", asked.until)?,
            project: optional("project_id", &asked.project_id)?,
            subject: optional("subject", &asked.subject)?,
        };
        let _turn = self.review_turn(client).await?;
        let found = reviews::usage(&self.connector, query).await?;
        reply(proto::CountUsageResponse { counts: responses::all(found.items), notes: found.notes })
    }
}

/// On another thread, since a large file would hold up every call on this one.
async fn file(yaml: String, restore: &[String]) -> Result<AccessFile, Status> {
    let restore = restore.to_vec();
    let parsed = tokio::task::spawn_blocking(move || AccessFile::parse(yaml.trim_start_matches('\u{feff}'))).await;
    let file = parsed.map_err(|_| Status::internal("the file could not be read"))?.map_err(|mistakes| {
        Status::invalid_argument(mistakes.report(Path::new("yaml")).chars().take(MAX_REPORT_CHARS).collect::<String>())
    })?;
    file.restoring(restore).map_err(|why| Status::invalid_argument(format!("restore: {why}")))
}

impl From<Plan> for proto::Plan {
    fn from(plan: Plan) -> Self {
        let rates = |limit: Limit| limit.rates().iter().map(ToString::to_string).collect();
        let limit = |LimitChange { subject, before, after }| proto::LimitChange {
            subject,
            before: rates(before),
            after: rates(after),
        };
        let held = |HeldLine { line, project_id, subject, asked, stays }| proto::HeldLine {
            line,
            project_id: project_id.unwrap_or_default(),
            subject,
            asked,
            stays,
        };
        let eligibility = |EligibilityChange { project_id, subject, before, after }| {
            let [before, after] = [before, after].map(|offer| offer.map(|it| it.to_string()).unwrap_or_default());
            proto::EligibilityChange { project_id, subject, before, after }
        };
        Self {
            create_roles: plan.create_roles.iter().map(ToString::to_string).collect(),
            eligible: plan.eligible.into_iter().map(eligibility).collect(),
            held_back: plan.held_back.into_iter().map(held).collect(),
            create_projects: plan.create_projects,
            grants: responses::all(plan.grants),
            disable: plan.disable,
            limits: plan.limits.into_iter().map(limit).collect(),
        }
    }
}

impl From<GrantChange> for proto::GrantChange {
    fn from(change: GrantChange) -> Self {
        let terms = |Terms { role, expires_at }| proto::Terms {
            role: role.into(),
            custom_role: custom_role(role),
            expires_at: expires_at.map(time),
        };
        let used = |used: GrantUse| proto::GrantUse {
            subject: used.subject,
            operation_id: used.operation_id.unwrap_or_default(),
            requests: used.requests,
            last_used_at: Some(time(used.last_used_at)),
        };
        Self {
            project_id: change.project_id,
            subject: change.subject,
            before: change.before.map(terms),
            after: change.after.map(terms),
            uses: change.uses.into_iter().flatten().map(used).collect(),
        }
    }
}

impl From<HeldGrant> for proto::HeldGrant {
    fn from(grant: HeldGrant) -> Self {
        Self {
            binding: Some(proto::RoleBinding {
                project_id: grant.project_id,
                subject: grant.subject,
                role: grant.role.into(),
                custom_role: custom_role(grant.role),
                version: grant.version,
                changed_at: Some(time(grant.granted_at)),
                expires_at: grant.expires_at.map(time),
                subject_disabled: grant.status == GrantStatus::SubjectDisabled,
                revoked: false,
                expired: false,
            }),
            project_archived: grant.project_state == ProjectState::Archived,
            granted_by: grant.granted_by.unwrap_or_default(),
            on_behalf_of: grant.on_behalf_of.unwrap_or_default(),
            reason: grant.reason.unwrap_or_default(),
            last_used_at: grant.last_used_at.map(time),
            used_by: grant.used_by,
        }
    }
}

impl From<Count> for proto::UsageCount {
    fn from(count: Count) -> Self {
        Self {
            subject: count.subject.unwrap_or_default(),
            credential_id: count.key.unwrap_or_default(),
            operation_id: count.operation.unwrap_or_default(),
            project_id: count.project.unwrap_or_default(),
            requests: count.requests,
        }
    }
}
