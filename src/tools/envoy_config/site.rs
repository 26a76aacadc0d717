//! One of Envoy's virtual hosts: the names that reach it, its pages, and the services that share it.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::mount::{Mount, not_found};
use super::pages::{CONSOLE, PORTAL, Page};
use super::portal::Portal;
use super::sign_in;
use crate::config::oidc::OidcSettings;

pub struct Site {
    /// `*` for the site that takes every other host.
    pub(super) domains: Vec<String>,
    /// Longest prefix first.
    pub(super) prefixed: Vec<Arc<Mount>>,
    /// Takes the paths that no prefix does.
    pub(super) rest: Arc<Mount>,
    pub(super) portal: Option<Portal>,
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

    /// Whether Envoy signs browsers in here.
    pub fn has_sessions(&self) -> bool {
        self.mounts().any(|mount| mount.has_sessions)
    }

    /// A browser keeps apart no two pages of one origin, and sends its cookies with the requests of each.
    pub(super) fn check_origin(&self) -> Result<()> {
        let served = self.mounts().filter(|mount| mount.backend.is_some());
        let name = |mount: &Arc<Mount>| {
            mount.service.as_ref().map_or("the backend of no service".into(), |it| format!("`{it}`"))
        };
        let names: Vec<String> = served.map(name).collect();
        ensure!(
            names.len() < 2 || !self.has_sessions(),
            "{} would share a host with `session` routes, so a page of one could act on another as the signed-in \
             person; give each service a --host of its own",
            names.join(" and ")
        );
        Ok(())
    }

    /// The names that reach the portal, where it has a host of its own.
    pub fn portal_domains(&self) -> &[String] {
        self.portal.as_ref().map_or(&[], |portal| &portal.domains)
    }

    pub(super) fn mounts(&self) -> impl Iterator<Item = &Arc<Mount>> {
        self.prefixed.iter().chain([&self.rest])
    }

    pub(super) fn pages(&self) -> impl Iterator<Item = &'static Page> {
        self.has_console.then_some(&CONSOLE).into_iter().chain(self.portal.as_ref().map(|_| &PORTAL))
    }

    /// Its own, and then the portal's if that has one. `filter_buffers` says that the filter would send every body,
    /// unless a host turns that off.
    pub(super) fn virtual_hosts(
        &self,
        files: &Path,
        oidc: Option<&OidcSettings>,
        filter_buffers: bool,
    ) -> Result<Vec<Value>> {
        let mut routes = if self.has_console { CONSOLE.routes(files, oidc)? } else { Vec::new() };
        let mut portals_host = None;
        if let Some(portal) = &self.portal {
            let mut theirs = portal.routes(files, oidc)?;
            if portal.domains.is_empty() {
                routes.extend(theirs);
            } else {
                // The gate judges these paths by the portal's routes, so they must reach no backend.
                routes.push(not_found(json!({ "path_separated_prefix": "/tollbook" })));
                theirs.push(not_found(json!({ "prefix": "/" })));
                let host = json!({ "name": "the portal", "domains": portal.domains, "routes": theirs });
                portals_host = Some(Mount::default().with_check_settings(host, filter_buffers, None));
            }
        }
        routes.extend(self.mounts().flat_map(|mount| mount.routes(filter_buffers)));
        let name = if self.is_default() { "all".to_owned() } else { self.domains.join(" ") };
        let host = json!({ "name": name, "domains": self.domains, "routes": routes });
        let host = self.rest.with_check_settings(host, filter_buffers, None);
        let host = if self.has_sessions() { sign_in::turned_on(host) } else { host };
        Ok([host].into_iter().chain(portals_host).collect())
    }

    /// Those of a service that is on several sites come with each of them.
    pub(super) fn clusters(&self) -> Result<Vec<Value>> {
        let mut clusters = self.mounts().map(|mount| mount.clusters()).collect::<Result<Vec<_>>>()?.concat();
        clusters.extend(self.portal.as_ref().map(Portal::cluster).transpose()?);
        Ok(clusters)
    }

    fn is_default(&self) -> bool {
        self.domains == ["*"]
    }
}
