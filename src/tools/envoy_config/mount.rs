//! One service's place on a host: the Envoy routes that pick its rules and its backend together.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::bodies::{self, BodyRule};
use super::prefix::Prefix;
use super::{Backend, overwritten_headers, with_field};
use crate::mcp::resource::WELL_KNOWN;
use crate::registry::fields::max_body::MaxBody;

const USAGE_CLUSTER: &str = "usage_backend";
const REDIRECTS: &str = "redirects";

#[derive(Clone, Default)]
pub(super) struct Mount {
    /// `None` for the routes of no service.
    pub service: Option<String>,
    /// `None` for one that takes whatever the host's prefixes leave.
    pub prefix: Option<Prefix>,
    pub backend: Option<Backend>,
    pub usage_backend: Option<Backend>,
    pub body_rules: Vec<BodyRule>,
    pub has_sessions: bool,
    /// Whether the gate may keep some of its requests open for an approval.
    pub may_wait: bool,
}

impl Mount {
    /// Envoy takes the first that matches. `filter_buffers` says that the filter would send every body.
    pub fn routes(&self, filter_buffers: bool) -> Vec<Value> {
        let backends = self.backend_routes();
        let with_settings = |route: Value, max_body: Option<MaxBody>| match self.prefix {
            // Without a prefix, the host has the same settings.
            None if max_body.is_none() => route,
            _ => self.with_check_settings(route, filter_buffers, max_body),
        };
        let by_rule = self
            .body_rules
            .iter()
            .flat_map(|rule| backends.iter().map(move |route| with_settings(narrowed(route, rule), rule.max_body)));
        let others = backends.iter().cloned().chain(self.metadata_route()).map(|route| with_settings(route, None));
        by_rule.chain(others).collect()
    }

    pub fn clusters(&self) -> Result<Vec<Value>> {
        let [http, grpc] = self.cluster_names();
        let usage = self.usage_backend.iter().map(|backend| backend.cluster(USAGE_CLUSTER));
        usage.chain(self.backend.iter().flat_map(|it| [it.cluster(&http), it.http2_cluster(&grpc)])).collect()
    }

    /// Says, on a virtual host or a route, what its checks tell the gate.
    pub fn with_check_settings(&self, host_or_route: Value, filter_buffers: bool, max_body: Option<MaxBody>) -> Value {
        let service = self.service.as_deref().map(|name| ("service", name));
        let extensions = service.into_iter().chain(max_body.map(|_| ("body", "buffered")));
        let extensions: Map<_, _> = extensions.map(|(name, value)| (name.to_owned(), value.into())).collect();
        let mut settings = Map::new();
        if !extensions.is_empty() {
            settings.insert("context_extensions".to_owned(), extensions.into());
        }
        if let Some(max_body) = max_body {
            settings.insert("with_request_body".to_owned(), bodies::buffering(max_body));
        } else if filter_buffers {
            settings.insert("disable_request_body_buffering".to_owned(), true.into());
        }
        if settings.is_empty() {
            return host_or_route;
        }
        let per_route = json!({
            "@type": "type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute",
            "check_settings": settings,
        });
        with_filter_config(host_or_route, "envoy.filters.http.ext_authz", per_route)
    }

    /// Whether some backend knows itself by another name or path than clients do.
    pub fn mends_redirects(&self) -> bool {
        self.backend.iter().chain(&self.usage_backend).any(|backend| self.is_renamed(backend))
    }

    fn is_renamed(&self, backend: &Backend) -> bool {
        self.prefix.is_some() || backend.authority.is_some()
    }

    fn backend_routes(&self) -> Vec<Value> {
        let [http, grpc] = self.cluster_names();
        let usage = self.usage_backend.iter();
        let mut routes: Vec<_> =
            usage.map(|it| self.forward(it, json!({ "prefix": "/v1alpha1/" }), USAGE_CLUSTER, None)).collect();
        let Some(backend) = &self.backend else {
            routes.push(not_found(json!({ "prefix": "/" })));
            return routes;
        };
        let [prefix, path] = self.prefix_and_path(backend);
        let (matcher, rewrite) = (json!({ "prefix": format!("{prefix}/") }), format!("{path}/"));
        let rewrite = self.prefix.as_ref().map(|_| rewrite.as_str());
        routes.push(self.forward(backend, with_field(matcher.clone(), "grpc", json!({})), &grpc, rewrite));
        routes.push(self.forward(backend, matcher, &http, rewrite));
        // With no path to become, `/a` would be `/` to the backend, as `/a/` is, while the gate told them apart.
        if !path.is_empty() {
            routes.push(self.forward(backend, json!({ "path": prefix }), &http, Some(path)));
        }
        routes
    }

    /// The metadata of the MCP server at `/a/mcp` is at `/.well-known/…/a/mcp`, which is not under its prefix.
    fn metadata_route(&self) -> Option<Value> {
        let matcher = json!({ "path_separated_prefix": format!("{WELL_KNOWN}{}", self.prefix.as_ref()?) });
        let [http, _] = self.cluster_names();
        Some(self.forward(self.backend.as_ref()?, matcher, &http, None))
    }

    fn forward(&self, backend: &Backend, matcher: Value, cluster: &str, rewrite: Option<&str>) -> Value {
        let action = backend.forward(cluster, "0s");
        let action = rewrite.into_iter().fold(action, |action, path| with_field(action, "prefix_rewrite", path.into()));
        let route = json!({ "match": matcher, "route": action });
        if !self.is_renamed(backend) {
            return route;
        }
        let [prefix, path] = self.prefix_and_path(backend);
        let host = backend.authority.as_ref().map(|_| ("x-forwarded-host", "%REQ(:authority)%"));
        let removed = (!prefix.is_empty() && path.is_empty()).then_some(("x-forwarded-prefix", prefix));
        let told = overwritten_headers(&Vec::from_iter(host.into_iter().chain(removed)));
        let route = with_field(route, "request_headers_to_add", told);
        let route = match removed {
            Some(_) => route,
            None => with_field(route, "request_headers_to_remove", json!(["x-forwarded-prefix"])),
        };
        let names = json!({ "authority": backend.authority, "prefix": prefix, "path": path });
        let route = with_field(route, "metadata", json!({ "filter_metadata": { REDIRECTS: names } }));
        with_filter_on(route, REDIRECTS)
    }

    /// What clients put first, and what the backend gets in its place. Either may be empty.
    fn prefix_and_path<'a>(&'a self, backend: &'a Backend) -> [&'a str; 2] {
        [&self.prefix, &backend.path].map(|start| start.as_ref().map_or("", Prefix::as_str))
    }

    /// For HTTP/1.1 and for gRPC.
    fn cluster_names(&self) -> [String; 2] {
        match &self.service {
            Some(service) => [format!("service/{service}"), format!("service/{service}/grpc")],
            None => ["api_backend".to_owned(), "api_backend_grpc".to_owned()],
        }
    }
}

/// It runs only on the routes that turn it on.
pub(super) fn redirects_filter() -> Value {
    let config = json!({
        "@type": "type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua",
        "default_source_code": { "inline_string": include_str!("redirects.lua") },
    });
    json!({ "name": REDIRECTS, "disabled": true, "typed_config": config })
}

/// A copy of a backend's route for only the requests that `rule` matches.
fn narrowed(route: &Value, rule: &BodyRule) -> Value {
    let matcher = with_field(route.get("match").cloned().unwrap_or_default(), "headers", rule.headers.clone());
    with_field(route.clone(), "match", matcher)
}

pub(super) fn not_found(matcher: Value) -> Value {
    json!({
        "match": matcher,
        "direct_response": { "status": 404, "body": { "inline_string": r#"{"error":"route_not_found"}"# } },
        "response_headers_to_add": overwritten_headers(&[("content-type", "application/json"), ("cache-control", "no-store")]),
    })
}

/// For a filter that is off by default.
pub(super) fn with_filter_on(host_or_route: Value, filter: &str) -> Value {
    let enabled = json!({ "@type": "type.googleapis.com/envoy.config.route.v3.FilterConfig", "config": {} });
    with_filter_config(host_or_route, filter, enabled)
}

fn with_filter_config(host_or_route: Value, filter: &str, config: Value) -> Value {
    const FIELD: &str = "typed_per_filter_config";
    let configs = with_field(host_or_route.get(FIELD).cloned().unwrap_or_else(|| json!({})), filter, config);
    with_field(host_or_route, FIELD, configs)
}
