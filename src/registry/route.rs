//! One checked route.

use std::collections::BTreeSet;

use super::fields::Settings;
use super::fields::approval_ignores::ApprovalIgnores;
use super::fields::audit::AuditOptions;
use super::fields::backend::BackendOptions;
use super::fields::cors_origins::CorsOrigins;
use super::fields::follow::{CloseAtTokenExpiry, Follow};
use super::fields::max_body::MaxBody;
use super::fields::mcp::McpRules;
use super::fields::path_allows::PathAllows;
use super::method::{Method, Methods};
use super::pattern::Pattern;
use crate::domain::access::Permission;
use crate::domain::carrier::{Carrier, Carriers};
use crate::domain::identifier::{OperationId, ProjectId};
use crate::domain::requirement::Access;
use crate::mcp::resource::Resource;
use crate::rules::Variable;

#[derive(Debug, Clone)]
pub struct Route {
    pub operation: OperationId,
    /// The service that the route's file names.
    pub service: Option<String>,
    pub method: Methods,
    /// In lower case, with no port, and perhaps with a leading `*.`. `None`: any host.
    pub host: Option<String>,
    pub path: Pattern,
    pub access: Access,
    /// Present exactly when `access` holds a permission.
    pub project: Option<ProjectSource>,
    /// The query names that may be used. `None`: any query passes.
    pub query: Option<BTreeSet<String>>,
    pub path_allows: PathAllows,
    pub cors_preflight: bool,
    pub forward_authorization: bool,
    pub shadow: bool,
    pub audit: AuditOptions,
    pub mcp: Option<McpRules>,
    /// It has no effect unless the route reads bodies.
    pub max_body: MaxBody,
    pub approval_ignores: ApprovalIgnores,
    pub follow: Follow,
    pub close_at_token_expiry: CloseAtTokenExpiry,
    pub credentials: Carriers,
    pub cors_origins: CorsOrigins,
    pub backend: BackendOptions,
}

#[derive(Debug, Clone)]
pub enum ProjectSource {
    Fixed(ProjectId),
    /// The name of one of the path's parameters.
    Parameter(String),
}

impl Route {
    /// Whether the proxy must send this route's bodies to the gate.
    pub fn reads_body(&self) -> bool {
        let needs_body = |it: &Permission| it.asks_for_approval() || it.conditions.reads(Variable::Args);
        self.mcp.is_some() || self.permission().is_some_and(needs_body)
    }

    /// Its own, which on an MCP route is the one to connect.
    pub fn permission(&self) -> Option<&Permission> {
        if let Access::Protected(requirement) = &self.access { requirement.permission() } else { None }
    }

    /// Its own, and those of its MCP calls.
    pub fn permissions(&self) -> impl Iterator<Item = &Permission> {
        let of_calls = self.mcp.iter().flat_map(|mcp| {
            mcp.tools.values().chain(&mcp.resources).chain(&mcp.prompts).chain(mcp.methods.values()).map(|it| &it.0)
        });
        self.permission().into_iter().chain(of_calls)
    }

    /// On another route, the same request would have other `params`.
    fn has_params_of(&self, other: &Self) -> bool {
        self.operation == other.operation || !other.permissions().any(|it| it.conditions.reads(Variable::Params))
    }

    /// A GET route serves HEAD too.
    pub fn serves(&self, method: Method) -> bool {
        self.method.contains(method)
            || (matches!(method, Method::Head | Method::Upgrade) && self.method.contains(Method::Get))
    }

    /// Whether the two admit the same callers, and tell the backend the same of them. The project is compared apart,
    /// since it can depend on the request.
    pub fn has_rule_of(&self, other: &Self) -> bool {
        // Every field is named, so that a new one cannot be forgotten.
        let Self {
            access,
            query,
            forward_authorization,
            shadow,
            mcp,
            approval_ignores,
            credentials,
            backend,
            operation: _,
            service: _,
            method: _,
            host: _,
            path: _,
            project: _,
            path_allows: _,
            cors_preflight: _,
            audit: _,
            cors_origins: _,
            max_body: _,
            follow,
            close_at_token_expiry,
        } = self;
        (access, query, mcp, credentials, backend)
            == (&other.access, &other.query, &other.mcp, &other.credentials, &other.backend)
            && (*follow, *close_at_token_expiry) == (other.follow, other.close_at_token_expiry)
            && (*forward_authorization, *shadow) == (other.forward_authorization, other.shadow)
            && self.has_params_of(other)
            && *approval_ignores == other.approval_ignores
    }

    /// Whether everyone whom this route admits could also call `other`, with no approval.
    pub(super) fn is_as_strict_as(&self, other: &Self) -> bool {
        let is_enough = |ours: &Permission, theirs: &Permission| {
            ours.lowest_role >= theirs.lowest_role
                && ours.also.is_subset(&theirs.also)
                && (theirs.read_only || !ours.read_only)
                && !theirs.asks_for_approval()
                && (theirs.is_open_to_agents() || !ours.is_open_to_agents())
                && theirs.conditions.is_empty()
                && theirs.limit.is_none()
                && theirs.watching.get().is_none()
        };
        match (&self.access, &other.access) {
            (_, Access::Public) => true,
            _ if other.mcp.is_some() || (self.shadow && !other.shadow) => false,
            _ if !self.has_params_of(other) && self.path.to_string() != other.path.to_string() => false,
            (Access::Protected(ours), Access::Protected(theirs)) => {
                ours == theirs
                    || ours.only_permission().zip(theirs.only_permission()).is_some_and(|(a, b)| is_enough(a, b))
            }
            (Access::Public, _) => false,
        }
    }

    /// Whether a browser that has no credential is sent to sign in.
    pub fn has_sessions(&self) -> bool {
        self.credentials.has(&Carrier::Session) && self.access != Access::Public
    }

    /// The backend that an assertion is for. No service or host can have the last name.
    pub fn assertion_audience(&self) -> &str {
        self.service.as_deref().or(self.host.as_deref()).unwrap_or("tollbook/default")
    }

    pub fn mcp_resource(&self) -> Option<&Resource> {
        self.mcp.as_ref()?.resource.as_ref()
    }

    /// The optional fields that this route sets, as `routes list` and `explain` show them.
    pub fn settings(&self) -> Settings {
        Settings::default()
            .with(&self.path_allows)
            .with(&self.mcp)
            .with(&self.max_body)
            .with(&self.approval_ignores)
            .with(&self.follow)
            .with(&self.close_at_token_expiry)
            .with(&self.audit)
            .with(&self.credentials)
            .with(&self.cors_origins)
            .with(&self.backend)
    }

    /// Ranks routes that could match the same request: the one with the lower value is the more specific.
    pub fn looseness(&self) -> (usize, Vec<u8>) {
        let host = self.host.as_deref().unwrap_or("*");
        (if host.starts_with('*') { usize::MAX - host.len() } else { 0 }, self.path.looseness())
    }

    /// What stands for the project in a path that matches.
    pub(super) fn project_text<'p>(&'p self, path: &'p str) -> Option<&'p str> {
        match self.project.as_ref()? {
            ProjectSource::Fixed(project) => Some(project.as_str()),
            ProjectSource::Parameter(name) => self.path.value_of(name, path),
        }
    }

    /// `path` is decoded, and matches this route.
    pub(super) fn project_in(&self, path: &str) -> Result<Option<ProjectId>, &'static str> {
        match &self.project {
            None => Ok(None),
            Some(ProjectSource::Fixed(project)) => Ok(Some(project.clone())),
            Some(ProjectSource::Parameter(_)) => {
                let project = self.project_text(path).and_then(|value| value.parse().ok());
                project.map(Some).ok_or("the project in the path is not a valid project id")
            }
        }
    }
}
