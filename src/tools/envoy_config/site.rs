//! One of Envoy's virtual hosts: the names that reach it, its routes and its backends.

use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::bodies::{self, BodyRule};
use super::pages::{CONSOLE, PORTAL, Page};
use super::{Upstream, response_headers, with_field};
use crate::config::oidc::OidcSettings;

/// The host picks the backend and the service's rules together, so a client cannot mix the two.
pub struct Site {
    /// `None` for the site that takes every other host, and the routes of no service.
    pub(super) service: Option<String>,
    pub(super) domains: Vec<String>,
    pub(super) backend: Option<Upstream>,
    pub(super) usage_backend: Option<Upstream>,
    pub(super) portal: Option<Upstream>,
    pub(super) has_console: bool,
    pub(super) body_rules: Vec<BodyRule>,
}

const USAGE_CLUSTER: &str = "usage_backend";
const PORTAL_CLUSTER: &str = "portal";

impl Site {
    pub fn describe_service(&self) -> Option<String> {
        Some(format!(
            "Clients reach the service `{}` by the host {}",
            self.service.as_ref()?,
            self.domains.join(" or ")
        ))
    }

    pub(super) fn pages(&self) -> impl Iterator<Item = &'static Page> {
        self.has_console.then_some(&CONSOLE).into_iter().chain(self.portal.as_ref().map(|_| &PORTAL))
    }

    /// `filter_buffers` says that the filter would send every body, unless a host turns that off.
    pub(super) fn virtual_host(
        &self,
        files: &Path,
        oidc: Option<&OidcSettings>,
        filter_buffers: bool,
    ) -> Result<Value> {
        let mut routes = self.pages().map(|page| page.routes(files, oidc)).collect::<Result<Vec<_>>>()?.concat();
        if self.portal.is_some() {
            let to_portal = json!({ "cluster": PORTAL_CLUSTER, "timeout": "30s" });
            routes.push(json!({ "match": { "prefix": "/tollbook/v1/" }, "route": to_portal }));
        }
        let backends = self.backend_routes();
        let by_rule = self.body_rules.iter().flat_map(|rule| backends.iter().map(move |route| narrowed(route, rule)));
        routes.extend(by_rule.chain(backends.iter().cloned()));
        let name = self.service.as_ref().map_or("all".to_owned(), |service| format!("service/{service}"));
        let host = json!({ "name": name, "domains": self.domains, "routes": routes });

        let mut settings = Map::new();
        if let Some(service) = &self.service {
            settings.insert("context_extensions".to_owned(), json!({ "service": service }));
        }
        if filter_buffers {
            settings.insert("disable_request_body_buffering".to_owned(), true.into());
        }
        Ok(if settings.is_empty() { host } else { with_check_settings(host, settings.into()) })
    }

    pub(super) fn clusters(&self) -> Vec<Value> {
        let [http, grpc] = self.cluster_names();
        let usage = self.usage_backend.iter().map(|backend| backend.cluster(USAGE_CLUSTER));
        let portal = self.portal.iter().map(|portal| portal.cluster(PORTAL_CLUSTER));
        let own = self.backend.iter().flat_map(|it| [it.cluster(&http), it.http2_cluster(&grpc)]);
        usage.chain(portal).chain(own).collect()
    }

    /// Envoy takes the first that matches.
    fn backend_routes(&self) -> Vec<Value> {
        let [http, grpc] = self.cluster_names();
        let mut routes = Vec::new();
        if self.usage_backend.is_some() {
            routes.push(forward(json!({ "prefix": "/v1alpha1/" }), USAGE_CLUSTER));
        }
        if self.backend.is_some() {
            routes.push(forward(json!({ "prefix": "/", "grpc": {} }), &grpc));
            routes.push(forward(json!({ "prefix": "/" }), &http));
        } else {
            routes.push(not_found());
        }
        routes
    }

    /// For HTTP/1.1 and for gRPC.
    fn cluster_names(&self) -> [String; 2] {
        match &self.service {
            Some(service) => [format!("service/{service}"), format!("service/{service}/grpc")],
            None => ["api_backend".to_owned(), "api_backend_grpc".to_owned()],
        }
    }
}

/// A copy of a backend's route for only the requests that `rule` matches.
fn narrowed(route: &Value, rule: &BodyRule) -> Value {
    let matcher = with_field(route.get("match").cloned().unwrap_or_default(), "headers", rule.headers.clone());
    let route = with_field(route.clone(), "match", matcher);
    if !rule.sends_body {
        return route;
    }
    let settings = json!({ "with_request_body": bodies::buffering(), "context_extensions": { "body": "buffered" } });
    with_check_settings(route, settings)
}

fn forward(matcher: Value, cluster: &str) -> Value {
    json!({ "match": matcher, "route": { "cluster": cluster, "timeout": "0s" } })
}

/// With no route at all, Envoy would answer without asking the gate, and in another form.
fn not_found() -> Value {
    json!({
        "match": { "prefix": "/" },
        "direct_response": { "status": 404, "body": { "inline_string": r#"{"error":"route_not_found"}"# } },
        "response_headers_to_add": response_headers(&[("content-type", "application/json"), ("cache-control", "no-store")]),
    })
}

/// Adds to the checks of a virtual host or a route. Envoy merges a route's extensions with its host's.
fn with_check_settings(host_or_route: Value, settings: Value) -> Value {
    let per_route = json!({
        "@type": "type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute",
        "check_settings": settings,
    });
    with_field(host_or_route, "typed_per_filter_config", json!({ "envoy.filters.http.ext_authz": per_route }))
}
