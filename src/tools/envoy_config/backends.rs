//! From the backends on the command line, and the registry, to Envoy's virtual hosts.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};

use super::upstream::is_dns_name;
use super::{Site, Upstream, bodies, pages};
use crate::domain::Invalid;
use crate::registry::Registry;

pub struct Backends {
    pub api: Option<Upstream>,
    pub usage: Option<Upstream>,
    pub portal: Option<Upstream>,
    pub services: Vec<ServiceBackend>,
    pub hosts: Vec<ServiceHost>,
}

/// `SERVICE=HOST:PORT`
#[derive(Clone)]
pub struct ServiceBackend {
    service: String,
    upstream: Upstream,
}

/// `SERVICE=NAME`, where the name may start with `*.`.
#[derive(Clone)]
pub struct ServiceHost {
    service: String,
    name: String,
}

impl Backends {
    /// `console` overrides what the registry says of the site that has no service.
    pub fn sites(self, registry: &Registry, console: Option<bool>) -> Result<Vec<Site>> {
        let has_console = |service: Option<&str>| registry.routes_of(service).any(|route| pages::is_console(route));
        if let Some(ServiceHost { service, .. }) = self.hosts.iter().find(|host| !self.serves(&host.service)) {
            bail!("--host names the service `{service}`, which has no backend; add --backend {service}=HOST:PORT");
        }
        let mut sites = vec![Site {
            service: None,
            domains: vec!["*".to_owned()],
            backend: self.api.clone(),
            usage_backend: self.usage.clone(),
            portal: self.portal.clone(),
            has_console: console.unwrap_or_else(|| has_console(None)),
            body_rules: bodies::rules(registry.routes_of(None)),
        }];
        let mut owners = HashMap::new();
        for ServiceBackend { service, upstream } in &self.services {
            let is_new = sites.iter().all(|site| site.service.as_ref() != Some(service));
            ensure!(
                is_new,
                "--backend names `{service}` twice; for several replicas, give a name that resolves to all"
            );
            let domains = self.domains_of(service);
            for domain in &domains {
                if let Some(other) = owners.insert(domain.clone(), service) {
                    bail!("the host {domain} would lead to both `{other}` and `{service}`; give each its own --host");
                }
            }
            sites.push(Site {
                service: Some(service.clone()),
                domains: domains.into_iter().collect(),
                backend: Some(upstream.clone()),
                usage_backend: None,
                portal: None,
                has_console: console != Some(false) && has_console(Some(service)),
                body_rules: bodies::rules(registry.routes_of(Some(service))),
            });
        }
        Ok(sites)
    }

    /// These mismatches are only warnings: another proxy may serve a service, and a reload may add one.
    pub fn mismatches(&self, registry: &Registry) -> Vec<String> {
        let registered: BTreeSet<_> = registry.routes().iter().filter_map(|route| route.service.as_deref()).collect();
        let unserved = registered.iter().filter(|service| !self.serves(service)).map(|service| {
            format!("this Envoy will not serve the service `{service}`; for that, add --backend {service}=HOST:PORT")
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

    fn domains_of(&self, service: &str) -> BTreeSet<String> {
        let given = self.hosts.iter().filter(|host| host.service == service).map(|host| host.name.clone());
        let given: BTreeSet<_> = given.collect();
        let name = service.to_ascii_lowercase();
        if given.is_empty() { [format!("{name}.*"), name].into() } else { given }
    }
}

impl FromStr for ServiceBackend {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (service, address) = split_service(text, "SERVICE=HOST:PORT, such as orders=10.0.0.7:8080")?;
        let upstream = address.parse().map_err(|why| Invalid(format!("what follows `=` {why}")))?;
        Ok(Self { service, upstream })
    }
}

impl FromStr for ServiceHost {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (service, name) = split_service(text, "SERVICE=NAME, such as orders=shop.example.com")?;
        if !is_dns_name(name.strip_prefix("*.").unwrap_or(name)) && name.parse::<Ipv4Addr>().is_err() {
            return Err(Invalid::new("what follows `=` must be a host with no scheme or port; it may start with `*.`"));
        }
        Ok(Self { service, name: name.trim_end_matches('.').to_ascii_lowercase() })
    }
}

fn split_service<'t>(text: &'t str, form: &str) -> Result<(String, &'t str), Invalid> {
    let parts = text.split_once('=').filter(|(service, _)| is_dns_name(service));
    parts.map(|(service, rest)| (service.to_owned(), rest)).ok_or_else(|| Invalid(format!("must be {form}")))
}
