//! Where Envoy serves the portal.
//!
//! It never shares an origin with `session` routes, since a page of their backend could read its tokens.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::pages::PORTAL;
use super::{Backend, HostName, Upstream};
use crate::config::oidc::OidcSettings;

const CLUSTER: &str = "portal";

pub(super) struct Portal {
    backend: Backend,
    /// Empty where it shares the site that takes every other host.
    pub domains: Vec<String>,
}

impl Portal {
    pub fn new(upstream: Upstream, host: Option<&HostName>, needs_own_host: bool) -> Self {
        let domains = match host {
            Some(host) => vec![host.0.clone()],
            None if needs_own_host => vec!["tollbook".to_owned(), "tollbook.*".to_owned()],
            None => Vec::new(),
        };
        // In a mesh, a sidecar picks the server by the Host that it is sent.
        Self { backend: Backend::by_own_name(upstream), domains }
    }

    pub fn routes(&self, files: &Path, oidc: Option<&OidcSettings>) -> Result<Vec<Value>> {
        let mut routes = PORTAL.routes(files, oidc)?;
        routes.push(json!({ "match": { "prefix": "/tollbook/v1/" }, "route": self.backend.forward(CLUSTER, "30s") }));
        Ok(routes)
    }

    pub fn cluster(&self) -> Result<Value> {
        self.backend.cluster(CLUSTER)
    }
}
