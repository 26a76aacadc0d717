//! Writes Envoy's configuration, from the template `envoy/envoy.yaml`, and the pages' files.

mod backend;
mod backends;
mod bodies;
mod checks;
mod follow;
mod live;
mod mount;
mod pages;
mod portal;
mod prefix;
mod sign_in;
mod site;
mod template;
mod tls;
mod upstream;

use std::collections::HashSet;
use std::fs;
use std::net::SocketAddr;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub use self::backend::Backend;
pub use self::backends::{BackendCa, Backends, ForService, HostName};
pub use self::live::LiveConfig;
pub use self::prefix::Prefix;
pub use self::sign_in::SignIn;
pub use self::site::Site;
pub use self::tls::{GateTls, KeyPairFiles};
pub use self::upstream::Upstream;
use crate::config::oidc::OidcSettings;
use crate::domain::approval::LONGEST_WAIT;
use crate::registry::fields::max_body::MaxBody;

const TEMPLATE: &str = include_str!("../../../envoy/envoy.yaml");

/// Envoy waits this much longer than the gate does, and never less than the minimum.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(2);
const MIN_TIMEOUT: Duration = Duration::from_secs(5);

pub struct EnvoyConfig {
    pub listen: SocketAddr,
    pub listener_tls: Option<KeyPairFiles>,
    pub admin: Option<SocketAddr>,
    pub gates: Vec<Upstream>,
    pub gate_tls: Option<GateTls>,
    /// The gate's own limit on a check.
    pub gate_timeout: Duration,
    /// How many proxies in front of Envoy add to `x-forwarded-for`.
    pub trusted_hops: u32,
    pub sites: Vec<Site>,
    pub oidc: Option<OidcSettings>,
    pub sign_in: Option<SignIn>,
    /// Where Envoy will find the written files, if not where they are written.
    pub mounted_at: Option<PathBuf>,
}

impl EnvoyConfig {
    /// Returns the path of `envoy.yaml`.
    pub fn write(&self, directory: &Path) -> Result<PathBuf> {
        let yaml = self.render(self.mounted_at.as_deref().unwrap_or(directory), false)?;
        self.write_pages(directory)?;
        write(directory, "envoy.yaml", &yaml)
    }

    pub fn write_pages(&self, directory: &Path) -> Result<()> {
        fs::create_dir_all(directory).with_context(|| format!("cannot make the directory {}", directory.display()))?;
        let mut files = self.sites.iter().flat_map(Site::pages).flat_map(|page| page.files);
        files.try_for_each(|(name, contents)| write(directory, name, contents).map(drop))
    }

    pub fn has_console(&self) -> bool {
        self.sites.iter().any(|site| site.has_console)
    }

    /// `routes_change` readies the listener for routes that read bodies or wait, although there may be none yet.
    fn render(&self, directory: &Path, routes_change: bool) -> Result<String> {
        let check_timeout = MIN_TIMEOUT.max(self.gate_timeout + TIMEOUT_MARGIN);
        let mounts = || self.sites.iter().flat_map(Site::mounts);
        let buffers = routes_change || mounts().any(|mount| !mount.body_rules.is_empty());
        let sizes = mounts().flat_map(|mount| &mount.body_rules).filter_map(|rule| rule.max_body);
        let longest_body =
            sizes.chain(routes_change.then_some(MaxBody::LARGEST)).fold(MaxBody::default(), MaxBody::max);
        let redirects = mounts().any(|mount| mount.mends_redirects()).then(mount::redirects_filter);
        let mut clusters = self.sites.iter().map(Site::clusters).collect::<Result<Vec<_>>>()?.concat();
        let sign_in = self.sign_in.as_ref();
        ensure!(sign_in.is_some() || !self.sites.iter().any(Site::has_sessions), sign_in::not_set_up());
        clusters.extend(sign_in.map(SignIn::cluster).transpose()?);
        let mut seen = HashSet::new();
        clusters.retain(|cluster| seen.insert(cluster.to_string()));
        let virtual_hosts = self.sites.iter().map(|site| site.virtual_hosts(directory, self.oidc.as_ref(), buffers));
        // A route could have a timeout of its own, but Envoy 1.36.4 then crashes when a client leaves during its check.
        let may_wait = routes_change || mounts().any(|mount| mount.may_wait);
        let answer_timeout = check_timeout + if may_wait { LONGEST_WAIT } else { Duration::ZERO };
        let values = [
            ("admin", self.admin.map(|address| json!({ "address": socket_address(address) })).into()),
            ("listen", socket_address(self.listen)),
            ("buffer_limit", longest_body.bytes().into()),
            ("listener_tls", self.listener_tls.as_ref().map(tls::for_listener).transpose()?.into()),
            ("trusted_hops", self.trusted_hops.into()),
            ("check_timeout", checks::seconds(check_timeout).into()),
            ("check_service", checks::service(&self.gates, answer_timeout)),
            ("virtual_hosts", virtual_hosts.collect::<Result<Vec<_>>>()?.concat().into()),
            ("buffering", buffers.then(|| bodies::buffering(Default::default())).into()),
            ("secrets", sign_in.map(SignIn::secret).into_iter().collect::<Result<_>>()?),
            ("sign_in_filters", sign_in.into_iter().flat_map(SignIn::filters).collect()),
            ("sign_in_replies", sign_in.map(|_| sign_in::local_reply()).into_iter().collect()),
            ("backend_filters", redirects.into_iter().collect()),
            ("tollbook.authority", self.gates.first().map(Upstream::to_string).into()),
            ("tollbook.discovery", upstream::discovery(&self.gates).into()),
            ("tollbook.endpoints", upstream::endpoints("tollbook", &self.gates)),
            ("tollbook.follow_endpoints", upstream::endpoints(follow::CLUSTER, &self.gates)),
            ("follow_filters", follow::filters(&self.gates, check_timeout)),
            ("tollbook.tls", self.gate_tls.as_ref().map(|tls| tls::for_gates(tls, &self.gates)).transpose()?.into()),
            ("backend_clusters", clusters.into()),
        ];
        template::fill(TEMPLATE, &values)
    }
}

fn write(directory: &Path, name: &str, contents: &str) -> Result<PathBuf> {
    let path = directory.join(name);
    fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

fn with_field(mut object: Value, name: &str, value: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.insert(name.to_owned(), value);
    }
    object
}

/// A route's `request_headers_to_add` or `response_headers_to_add`.
fn overwritten_headers(headers: &[(&str, &str)]) -> Value {
    let header = |(key, value): &(&str, &str)| json!({ "header": { "key": key, "value": value }, "append_action": "OVERWRITE_IF_EXISTS_OR_ADD" });
    headers.iter().map(header).collect()
}

fn socket_address(address: SocketAddr) -> Value {
    Upstream::from(address).socket_address()
}

/// By absolute path, since Envoy may be started anywhere.
fn file(path: &Path) -> Result<Value> {
    let path = path::absolute(path)?;
    let name = path.to_str().with_context(|| format!("{} is not UTF-8, which Envoy needs", path.display()))?;
    Ok(json!({ "filename": name }))
}
