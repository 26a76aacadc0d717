//! `tollbook routes list`

use std::collections::BTreeSet;

use serde::Serialize;

use super::Source;
use crate::cli::{Failure, output};
use crate::domain::access::Role;
use crate::domain::approval::ApprovalRule;
use crate::domain::identifier::{OperationId, PermissionName, ProjectId};
use crate::domain::requirement::Access;
use crate::registry::fields::Settings;
use crate::registry::{Methods, ProjectSource, Registry, Route};
use crate::rules::Kind;

/// Show who can call what
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tollbook routes list routes.yaml")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Print a JSON array, with every field of each route
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<(), Failure> {
        let (registry, _) = self.source.load_as_served()?;
        let routes = registry.routes().iter().map(AsRef::as_ref);
        if self.json {
            output::json(&routes.map(|route| Listed::new(route, &registry)).collect::<Vec<_>>())?;
        } else if registry.services().is_empty() {
            output::table(["METHOD", "PATH", "OPERATION", "WHO CAN CALL IT"], routes.map(row))?;
        } else {
            let rows = routes.map(|route| {
                let [method, path, operation, callers] = row(route);
                [route.service.as_deref().unwrap_or("-").to_owned(), method, path, operation, callers]
            });
            output::table(["SERVICE", "METHOD", "PATH", "OPERATION", "WHO CAN CALL IT"], rows)?;
        }
        Ok(())
    }
}

fn row(route: &Route) -> [String; 4] {
    let mut callers = route.callers(&route.access);
    if route.shadow {
        callers = format!("anyone (SHADOW MODE); once enforced: {callers}");
    }
    if route.cors_preflight {
        callers += "; preflights pass";
    }
    if route.forward_authorization {
        callers += "; authorization is forwarded";
    }
    let settings = route.settings();
    if !settings.is_empty() {
        callers += &format!("; {settings}");
    }
    let path = format!("{}{}", route.host.as_deref().unwrap_or_default(), route.path);
    [route.method.to_string(), path, route.operation.to_string(), callers]
}

/// The registry's own field names, with each permission's definition beside it.
#[derive(Serialize)]
struct Listed<'a> {
    operation: &'a OperationId,
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    destinations: Option<&'a [String]>,
    method: &'a Methods,
    host: Option<&'a str>,
    path: String,
    access: Option<&'static str>,
    permission: Option<&'a PermissionName>,
    role: Option<Role>,
    #[serde(skip_serializing_if = "Option::is_none")]
    also: Option<&'a BTreeSet<Role>>,
    read_only: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<ApprovalRule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    require: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    approval_unless: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<ListedLimit<'a>>,
    project: Option<&'a ProjectId>,
    project_param: Option<&'a str>,
    query: Option<&'a BTreeSet<String>>,
    cors_preflight: bool,
    forward_authorization: bool,
    mode: &'static str,
    #[serde(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
struct ListedLimit<'a> {
    rates: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    amount: Option<&'a str>,
}

impl<'a> Listed<'a> {
    fn new(route: &'a Route, registry: &'a Registry) -> Self {
        let service = registry.services().iter().find(|service| Some(&service.name) == route.service.as_ref());
        let (access, permission) = match &route.access {
            Access::Public => (Some("public"), None),
            Access::Protected(requirement) => (requirement.word, requirement.permission()),
        };
        let (project, project_param) = match &route.project {
            Some(ProjectSource::Fixed(project)) => (Some(project), None),
            Some(ProjectSource::Parameter(name)) => (None, Some(name.as_str())),
            None => (None, None),
        };
        let rules = |kind| {
            permission.into_iter().flat_map(|it| it.conditions.of(kind)).map(|it| it.expression.source()).collect()
        };
        Self {
            operation: &route.operation,
            service: route.service.as_deref(),
            destinations: service.map(|service| service.destinations.as_slice()),
            method: &route.method,
            host: route.host.as_deref(),
            path: route.path.to_string(),
            access,
            permission: permission.map(|permission| &permission.name),
            role: permission.map(|permission| permission.lowest_role),
            also: permission.map(|permission| &permission.also).filter(|also| !also.is_empty()),
            read_only: permission.map(|permission| permission.read_only),
            approval: permission.and_then(|permission| permission.approval),
            require: rules(Kind::Require),
            approval_unless: rules(Kind::ApprovalUnless),
            limit: permission.and_then(|it| {
                let rates = it.limit.as_ref()?.rates.rates().iter().map(ToString::to_string).collect();
                Some(ListedLimit { rates, amount: it.amount().map(|amount| amount.source()) })
            }),
            project,
            project_param,
            query: route.query.as_ref(),
            cors_preflight: route.cors_preflight,
            forward_authorization: route.forward_authorization,
            mode: if route.shadow { "shadow" } else { "enforce" },
            settings: route.settings(),
        }
    }
}
