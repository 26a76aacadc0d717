//! The flags of `up` that an installation remembers from one run to the next.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{self, PathBuf};
use std::str::FromStr;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use url::Url;

use super::directory::Directory;
use super::proxy::Front;
use super::servers::port::Port;
use crate::config;
use crate::domain::Invalid;
use crate::tools::envoy_config::{Backend, BackendCa, Backends, ForService, HostName, KeyPairFiles, Prefix};

const FILE: &str = "flags.json";
const DEFAULT_PORT: u16 = 8080;

#[derive(clap::Args, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Flags {
    /// A backend to protect. With several, name a service for each
    #[arg(long, value_name = "[SERVICE=]URL", value_parser = checked::<Target>)]
    backend: Vec<String>,
    /// An MCP server to protect, tool by tool; may be repeated too
    #[arg(long, value_name = "[SERVICE=]URL", value_parser = |text: &str| Target::mcp(text).map(|_| text.to_owned()))]
    mcp: Vec<String>,
    /// A name by which clients call a service [default: SERVICE and SERVICE.*; with --prefix, any]
    #[arg(long, value_name = "SERVICE=NAME", value_parser = checked::<ForService<HostName>>)]
    host: Vec<String>,
    /// A path under which clients call a service
    #[arg(long, value_name = "SERVICE=/PATH", value_parser = checked::<ForService<Prefix>>)]
    prefix: Vec<String>,
    /// The only name by which the portal is served [default: any other; where that has `session` routes, tollbook.*]
    #[arg(long, value_name = "NAME", value_parser = checked::<HostName>)]
    portal_host: Option<String>,
    /// Where Envoy takes requests; port 0 is any free one [default: 127.0.0.1:8080]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// A registry's file or directory, in place of the drafts [default: TOLLBOOK_ROUTES]
    #[arg(long, value_name = "PATH")]
    pub routes: Option<PathBuf>,
    /// Serve https with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Trust this CA for https backends, or for one service's [default: the system's]
    #[arg(long, value_name = "[SERVICE=]FILE")]
    backend_ca: Vec<String>,
}

/// One `--backend` or `--mcp`.
pub struct Target {
    pub service: Option<String>,
    /// As it was given.
    pub url: String,
    backend: Backend,
    pub mcp_path: Option<String>,
    /// Empty if it has none.
    pub prefix: String,
}

impl Flags {
    pub fn check(&self) -> Result<()> {
        let targets = self.targets()?;
        ensure!(!targets.is_empty(), "say what to protect, with --backend URL or --mcp URL");
        let unnamed = targets.iter().filter(|target| target.service.is_none()).count();
        ensure!(unnamed < 2, "only one backend can go without a name; write the others as SERVICE=URL");
        Ok(())
    }

    /// Flags that name a backend say everything, so a port that was once opened to the network does not stay open.
    pub fn or_remembered(self, directory: &Directory) -> Result<Self> {
        let names_none = self.backend.is_empty() && self.mcp.is_empty();
        let last: Self = if names_none { directory.read_json(FILE)?.unwrap_or_default() } else { Self::default() };
        let either = |given: Vec<String>, last| if given.is_empty() { last } else { given };
        let absolute = |path: Option<PathBuf>| path.map(path::absolute).transpose();
        let absolute_ca = |text: String| {
            let BackendCa { service, file } = text.into();
            Ok(format!("{}{}", service.map(|name| name + "=").unwrap_or_default(), path::absolute(file)?.display()))
        };
        let flags = Self {
            backend: either(self.backend, last.backend),
            mcp: either(self.mcp, last.mcp),
            host: either(self.host, last.host),
            prefix: either(self.prefix, last.prefix),
            portal_host: self.portal_host.or(last.portal_host),
            listen: self.listen.or(last.listen),
            routes: absolute(self.routes.or(config::registry::path_from_env()?))?.or(last.routes),
            tls_cert: absolute(self.tls_cert)?.or(last.tls_cert),
            tls_key: absolute(self.tls_key)?.or(last.tls_key),
            backend_ca: either(self.backend_ca.into_iter().map(absolute_ca).collect::<Result<_>>()?, last.backend_ca),
        };
        flags.check()?;
        Ok(flags)
    }

    pub fn remember(&self, directory: &Directory) -> Result<()> {
        directory.write_json(FILE, self)
    }

    pub fn targets(&self) -> Result<Vec<Target>> {
        let prefixes: Vec<ForService<Prefix>> = parsed(&self.prefix)?;
        let mut targets: Vec<Target> = parsed(&self.backend)?;
        targets.extend(self.mcp.iter().map(|text| Target::mcp(text)).collect::<Result<Vec<_>, _>>()?);
        for target in &mut targets {
            let prefix = prefixes.iter().find(|prefix| Some(&prefix.service) == target.service.as_ref());
            target.prefix = prefix.map(|prefix| prefix.value.to_string()).unwrap_or_default();
        }
        Ok(targets)
    }

    pub fn ca_of(&self, target: &Target) -> Option<PathBuf> {
        let of = |service| self.backend_ca.iter().cloned().map(BackendCa::from).find(|ca| ca.service == service);
        of(target.service.clone()).or_else(|| of(None)).map(|ca| ca.file)
    }

    /// Claims the port.
    pub fn front(&self) -> Result<Front> {
        let mut backends = Backends {
            hosts: parsed(&self.host)?,
            prefixes: parsed(&self.prefix)?,
            portal_host: self.portal_host.as_deref().map(str::parse).transpose()?,
            authorities: self.backend_ca.iter().cloned().map(BackendCa::from).collect(),
            ..Backends::default()
        };
        for Target { service, backend, .. } in self.targets()? {
            match service {
                Some(service) => backends.services.push(ForService { service, value: backend }),
                None => backends.api = Some(backend),
            }
        }
        let tls = self.tls_cert.clone().zip(self.tls_key.clone());
        let port = Port::chosen(self.listen.unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into()), "--listen")?;
        Ok(Front { port, tls: tls.map(|(certificate, key)| KeyPairFiles { certificate, key }), backends })
    }

    pub fn host_of(&self, target: &Target) -> Option<String> {
        let service = target.service.as_ref()?;
        let given = self.host.iter().find_map(|host| host.strip_prefix(&format!("{service}=")));
        given.map(str::to_owned).or(target.prefix.is_empty().then(|| format!("{service}.localhost")))
    }

    /// By which a client on this machine reaches a host. With no name, it is the one that takes every other.
    pub fn origin(&self, mut address: SocketAddr, host: Option<String>) -> String {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let scheme = if self.tls_cert.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", host.map_or(address.to_string(), |host| format!("{host}:{}", address.port())))
    }
}

impl Target {
    /// The URL's path is the route's, so the backend is the rest of it.
    fn mcp(text: &str) -> Result<Self, Invalid> {
        let (service, url) = split_service(text);
        let parts = Url::parse(url).ok().filter(|it| it.has_host() && !url.contains(['@', '?', '#']));
        let parts = parts
            .ok_or_else(|| Invalid::new("must be a URL with no login or query, such as http://127.0.0.1:8000/mcp"))?;
        let server: Self =
            format!("{}{}", service.unwrap_or_default(), parts.origin().ascii_serialization()).parse()?;
        Ok(Self { url: url.to_owned(), mcp_path: Some(parts.path().to_owned()), ..server })
    }

    /// What clients call.
    pub fn path(&self) -> String {
        format!("{}{}", self.prefix, self.mcp_path.as_deref().unwrap_or("/"))
    }
}

impl FromStr for Target {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (service, url) = split_service(text);
        let (service, backend) = match service {
            Some(_) => text.parse().map(|ForService { service, value }| (Some(service), value))?,
            None => (None, text.parse()?),
        };
        Ok(Self { service, url: url.to_owned(), backend, mcp_path: None, prefix: String::new() })
    }
}

/// The first part keeps its `=`.
fn split_service(text: &str) -> (Option<&str>, &str) {
    let name = text.split_inclusive('=').next().filter(|name| name.ends_with('=') && !name.contains([':', '/']));
    (name, text.strip_prefix(name.unwrap_or_default()).unwrap_or(text))
}

fn checked<T: FromStr<Err = Invalid>>(text: &str) -> Result<String, Invalid> {
    text.parse::<T>().map(|_| text.to_owned())
}

fn parsed<T: FromStr<Err = Invalid>>(texts: &[String]) -> Result<Vec<T>, Invalid> {
    texts.iter().map(|text| text.parse()).collect()
}
