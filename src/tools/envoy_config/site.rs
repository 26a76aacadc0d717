//! One of Envoy's virtual hosts: the names that reach it, its pages, and the services that share it.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::Backend;
use super::mount::Mount;
use super::pages::{CONSOLE, PORTAL, Page};
use crate::config::oidc::OidcSettings;

const PORTAL_CLUSTER: &str = "portal";

pub struct Site {
    /// `*` for the site that takes every other host.
    pub(super) domains: Vec<String>,
    /// Longest prefix first.
    pub(super) prefixed: Vec<Arc<Mount>>,
    /// Takes the paths that no prefix does.
    pub(super) rest: Arc<Mount>,
    pub(super) portal: Option<Backend>,
    pub(super) has_console: bool,
}

impl Site {
    pub fn describe_services(&self) -> impl Iterator<Item = String> {
        let hosts =
            if self.is_default() { "any other host".into() } else { format!("the host {}", self.domains.join(" or ")) };
        self.mounts().filter_map(move |mount| {
            let under = mount.prefix.as_ref().map(|prefix| format!(" under {prefix}/")).unwrap_or_default();
            Some(format!("Clients reach the service `{}`{under} by {hosts}", mount.service.as_ref()?))
        })
    }

    pub(super) fn mounts(&self) -> impl Iterator<Item = &Arc<Mount>> {
        self.prefixed.iter().chain([&self.rest])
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
        if let Some(portal) = &self.portal {
            let to_portal = portal.forward(PORTAL_CLUSTER, "30s");
            routes.push(json!({ "match": { "prefix": "/tollbook/v1/" }, "route": to_portal }));
        }
        routes.extend(self.mounts().flat_map(|mount| mount.routes(filter_buffers)));
        let name = if self.is_default() { "all".to_owned() } else { self.domains.join(" ") };
        let host = json!({ "name": name, "domains": self.domains, "routes": routes });
        Ok(self.rest.with_check_settings(host, filter_buffers, false))
    }

    /// Those of a service that is on several sites come with each of them.
    pub(super) fn clusters(&self) -> Result<Vec<Value>> {
        let mut clusters = self.mounts().map(|mount| mount.clusters()).collect::<Result<Vec<_>>>()?.concat();
        clusters.extend(self.portal.as_ref().map(|portal| portal.cluster(PORTAL_CLUSTER)).transpose()?);
        Ok(clusters)
    }

    fn is_default(&self) -> bool {
        self.domains == ["*"]
    }
}
