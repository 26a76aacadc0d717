//! Access files: planned, applied and exported as on the command line.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use super::handler::{Nothing, Reply};
use super::problem::Problem;
use super::writes::{self, Changed};
use crate::admin::access::{self, AccessFile, ApplyFile, Exported, Plan, PlanWithUses, Submitted};
use crate::admin::change::Conditions;
use crate::admin::questions::LookBack;
use crate::domain::Invalid;
use crate::domain::identifier::ProjectId;

#[derive(Deserialize, JsonSchema)]
pub struct Projects {
    project: Option<ProjectId>,
    /// Several projects. With none, the file has them all, the disabled subjects and the limits.
    #[serde(default)]
    projects: Vec<ProjectId>,
}

pub async fn export(call: Arc<Call>, asked: Projects, _: Nothing) -> Reply<Exported> {
    let only = match asked.project {
        Some(_) if !asked.projects.is_empty() => {
            return Err(Invalid::new("only a portal administrator exports several projects at once").into());
        }
        Some(project) => vec![project],
        None => asked.projects,
    };
    Ok(Exported { file: access::export(call.session().await?, &only).await? })
}

pub async fn plan(call: Arc<Call>, submitted: Submitted, LookBack { since }: LookBack) -> Reply<PlanWithUses> {
    let since = since.map_or_else(|| access::USES_SINCE.parse(), Ok)?.resolve(call.now);
    Ok(access::plan(&call.connector, parse(submitted).await?, since).await?)
}

pub async fn apply(call: Arc<Call>, submitted: Submitted, conditions: Conditions) -> Reply<Changed<Plan>> {
    writes::change(call, ApplyFile { file: parse(submitted).await? }, conditions).await
}

/// Off the one thread that answers everybody.
async fn parse(submitted: Submitted) -> Reply<AccessFile> {
    Ok(tokio::task::spawn_blocking(|| submitted.parse()).await.map_err(Problem::failed)??)
}
