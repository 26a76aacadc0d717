//! From the backends on the command line, and the registry, to Envoy's virtual hosts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::mount::Mount;
use super::portal::Portal;
use super::upstream::is_dns_name;
use super::{Backend, Prefix, Site, Upstream, bodies, pages};
use crate::domain::Invalid;
use crate::registry::Registry;

const ANY_HOST: &str = "*";

#[derive(Clone, Default)]
pub struct Backends {
    pub api: Option<Backend>,
    pub usage: Option<Backend>,
    pub portal: Option<Upstream>,
    pub portal_host: Option<HostName>,
    pub services: Vec<ForService<Backend>>,
    pub hosts: Vec<ForService<HostName>>,
    pub prefixes: Vec<ForService<Prefix>>,
    pub authorities: Vec<BackendCa>,
}

/// `SERVICE=VALUE`
#[derive(Clone)]
pub struct ForService<T> {
    pub service: String,
    pub value: T,
}

/// A name that may start with `*.`.
#[derive(Clone)]
pub struct HostName(pub(super) String);

/// `SERVICE=FILE`, or `FILE` for every backend that has none of its own.
#[derive(Clone)]
pub struct BackendCa {
    pub service: Option<String>,
    pub file: PathBuf,
}

impl Backends {
    /// `console` overrides what the registry says of the site that has no service.
    pub fn sites(self, registry: &Registry, console: Option<bool>) -> Result<Vec<Site>> {
        self.check_names()?;
        let unnamed = Arc::new(Mount {
            backend: self.api.as_ref().map(|backend| self.completed(backend, None)).transpose()?,
            usage_backend: self.usage.as_ref().map(|backend| self.completed(backend, None)).transpose()?,
            body_rules: bodies::rules(registry.routes_of(None)),
            has_sessions: self.api.is_some() && registry.routes_of(None).any(|route| route.has_sessions()),
            may_wait: registry.routes_of(None).any(|route| route.may_wait()),
            ..Mount::default()
        });
        let mut by_domain = BTreeMap::from([(ANY_HOST.to_owned(), Vec::<Arc<Mount>>::new())]);
        for ForService { service, value } in &self.services {
            let mount = Arc::new(self.mount(service, value, registry)?);
            for domain in self.domains_of(service) {
                let mounts = by_domain.entry(domain.clone()).or_default();
                if let Some(other) =
                    mounts.iter().find(|it| it.prefix == mount.prefix).and_then(|it| it.service.as_ref())
                {
                    let place = mount.prefix.as_ref().map_or(format!("the host {domain}"), Prefix::to_string);
                    bail!("{place} would lead to both `{other}` and `{service}`; give each its own --host or --prefix");
                }
                mounts.push(Arc::clone(&mount));
            }
        }
        let has_console = |service: Option<&str>| registry.routes_of(service).any(|route| pages::is_console(route));
        let mut sites = Vec::<Site>::new();
        for (domain, mounts) in by_domain {
            let (mut prefixed, rest): (Vec<_>, Vec<_>) = mounts.into_iter().partition(|mount| mount.prefix.is_some());
            prefixed.sort_by_key(|mount| Reverse(mount.prefix.as_ref().map(|prefix| prefix.as_str().len())));
            let site = match rest.into_iter().next() {
                Some(rest) => {
                    let has_console = console != Some(false) && has_console(rest.service.as_deref());
                    Site { domains: vec![domain], prefixed, rest, portal: None, has_console }
                }
                None if domain == ANY_HOST => Site {
                    domains: vec![domain],
                    prefixed,
                    rest: Arc::clone(&unnamed),
                    portal: None,
                    has_console: console.unwrap_or_else(|| has_console(None)),
                },
                None => {
                    Site { domains: vec![domain], prefixed, rest: Arc::default(), portal: None, has_console: false }
                }
            };
            site.check_origin()?;
            let is_alike = |other: &&mut Site| other.mounts().map(Arc::as_ptr).eq(site.mounts().map(Arc::as_ptr));
            match sites.iter_mut().find(is_alike) {
                Some(alike) => alike.domains.extend(site.domains),
                None => sites.push(site),
            }
        }
        self.place_pages(&mut sites)?;
        Ok(sites)
    }

    /// A backend's page could read the tokens of one of ours on the same origin.
    fn place_pages(&self, sites: &mut [Site]) -> Result<()> {
        ensure!(
            !sites.iter().any(|site| site.has_console && site.has_sessions()),
            "the console would share its host with `session` routes; give those a service with a --host of its own"
        );
        let taken: Vec<_> = sites.iter().flat_map(|site| site.domains.clone()).collect();
        let default = sites.iter_mut().find(|site| site.domains == [ANY_HOST]);
        let Some((site, upstream)) = default.zip(self.portal.clone()) else { return Ok(()) };
        let portal = Portal::new(upstream, self.portal_host.as_ref(), site.has_sessions());
        if let Some(domain) = portal.domains.iter().find(|domain| taken.contains(domain)) {
            bail!("the host {domain} would lead to both the portal and a service; choose another --portal-host");
        }
        site.portal = Some(portal);
        Ok(())
    }

    fn check_names(&self) -> Result<()> {
        let hosts = self.hosts.iter().map(|it| ("--host", &it.service));
        let backends = self.services.iter().map(|it| ("--backend", &it.service));
        let prefixes = self.prefixes.iter().map(|it| ("--prefix", &it.service));
        let authorities = self.authorities.iter().filter_map(|it| Some(("--backend-ca", it.service.as_ref()?)));
        let mut seen = BTreeSet::new();
        for (flag, service) in backends.chain(prefixes).chain(authorities).chain(hosts) {
            ensure!(
                self.serves(service),
                "{flag} names the service `{service}`, which has no backend; add --backend {service}=URL"
            );
            let replicas =
                if flag == "--backend" { "; for several replicas, give a name that resolves to all" } else { "" };
            ensure!(seen.insert((flag, service)) || flag == "--host", "{flag} names `{service}` twice{replicas}");
        }
        let shared = self.authorities.iter().filter(|it| it.service.is_none()).count();
        ensure!(shared < 2, "--backend-ca is given twice with no service; put both certificates in one file");
        let mut all = self.services.iter().map(|it| &it.value).chain(&self.api).chain(&self.usage);
        ensure!(shared == 0 || all.any(|it| it.is_https), "--backend-ca is given, but no backend is an https URL");
        Ok(())
    }

    /// The gate judges the path that the client sent, and the backend gets it without the prefix. A route that was
    /// written for the backend's path would then guard nothing, and a looser one would take its requests.
    fn mount(&self, service: &str, backend: &Backend, registry: &Registry) -> Result<Mount> {
        let prefix = self.prefix_of(service);
        if let Some(prefix) = prefix {
            let is_taken =
                prefix.segments().next().is_some_and(|first| ["tollbook", ".tollbook", ".well-known"].contains(&first));
            ensure!(!is_taken, "{prefix} is where Tollbook answers; give `{service}` another --prefix");
            ensure!(
                registry.services().iter().any(|known| known.name == service),
                "--prefix needs a registry file with `service: {service}`, and TOLLBOOK_ROUTES has none"
            );
            if let Some(route) = registry.routes_of(Some(service)).find(|route| !prefix.starts(route)) {
                bail!(
                    "the route `{}` of `{service}` is not under its --prefix; write its path as clients send it, {prefix}{}",
                    route.operation,
                    route.path
                );
            }
        }
        Ok(Mount {
            service: Some(service.to_owned()),
            prefix: prefix.cloned(),
            backend: Some(self.completed(backend, Some(service))?),
            usage_backend: None,
            body_rules: bodies::rules(registry.routes_of(Some(service))),
            has_sessions: registry.routes_of(Some(service)).any(|route| route.has_sessions()),
            may_wait: registry.routes_of(Some(service)).any(|route| route.may_wait()),
        })
    }

    /// With its CA.
    fn completed(&self, backend: &Backend, service: Option<&str>) -> Result<Backend> {
        if let Some(path) = backend.path.as_ref().filter(|_| service.and_then(|it| self.prefix_of(it)).is_none()) {
            bail!(
                "a backend's URL ends in {path}, but it would be sent each path as the client wrote it; \
                 leave {path} out, or give its service a --prefix for {path} to replace"
            );
        }
        let ca_of = |service| self.authorities.iter().find(|it| it.service.as_deref() == service);
        if let Some(service) = service.filter(|_| !backend.is_https && ca_of(service).is_some()) {
            bail!("--backend-ca names `{service}`, whose backend is not an https URL");
        }
        let mut backend = backend.clone();
        backend.ca = ca_of(service).or_else(|| ca_of(None)).map(|it| it.file.clone());
        Ok(backend)
    }

    /// These mismatches are only warnings: another proxy may serve a service, and a reload may add one.
    pub fn mismatches(&self, registry: &Registry) -> Vec<String> {
        let registered: BTreeSet<_> = registry.routes().iter().filter_map(|route| route.service.as_deref()).collect();
        let unserved = registered.iter().filter(|service| !self.serves(service)).map(|service| {
            format!("this Envoy will not serve the service `{service}`; for that, add --backend {service}=URL")
        });
        let is_known = |name: &&str| registry.services().iter().any(|service| service.name == *name);
        let unknown = self.services.iter().map(|it| it.service.as_str()).filter(|it| !is_known(it));
        let result = match registry.services() {
            [] => "the routes of no service, public ones too, would reach its backend",
            _ => "the gate would refuse every request for it",
        };
        let unknown = unknown.map(|service| {
            format!(
                "the registry has no service `{service}`, so {result}; \
                 check the spelling, and that TOLLBOOK_ROUTES is set here as it is for `serve`"
            )
        });
        unserved.chain(unknown).collect()
    }

    fn serves(&self, service: &str) -> bool {
        self.services.iter().any(|backend| backend.service == service)
    }

    fn prefix_of(&self, service: &str) -> Option<&Prefix> {
        self.prefixes.iter().find(|prefix| prefix.service == service).map(|prefix| &prefix.value)
    }

    fn domains_of(&self, service: &str) -> BTreeSet<String> {
        let given = self.hosts.iter().filter(|host| host.service == service).map(|host| host.value.0.clone());
        let (given, name): (BTreeSet<_>, _) = (given.collect(), service.to_ascii_lowercase());
        match self.prefix_of(service) {
            _ if !given.is_empty() => given,
            Some(_) => [ANY_HOST.to_owned()].into(),
            None => [format!("{name}.*"), name].into(),
        }
    }
}

impl<T: FromStr<Err = Invalid>> FromStr for ForService<T> {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (service, value) =
            split_service(text).ok_or_else(|| Invalid::new("must start with SERVICE=, as orders= does"))?;
        let value = value.parse().map_err(|why| Invalid(format!("what follows `=` {why}")))?;
        Ok(Self { service: service.to_owned(), value })
    }
}

impl FromStr for HostName {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        if !is_dns_name(name.strip_prefix("*.").unwrap_or(name)) && name.parse::<Ipv4Addr>().is_err() {
            return Err(Invalid::new("must be a host with no scheme or port; it may start with `*.`"));
        }
        Ok(Self(name.trim_end_matches('.').to_ascii_lowercase()))
    }
}

impl From<String> for BackendCa {
    fn from(text: String) -> Self {
        match split_service(&text) {
            Some((service, file)) => Self { service: Some(service.to_owned()), file: file.into() },
            None => Self { service: None, file: text.into() },
        }
    }
}

fn split_service(text: &str) -> Option<(&str, &str)> {
    text.split_once('=').filter(|(service, _)| is_dns_name(service))
}
