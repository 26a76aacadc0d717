//! Writes Envoy's configuration, from the template `envoy/envoy.yaml`, and the console's files.

mod console;
mod template;
mod tls;
mod upstream;

use std::fs;
use std::net::SocketAddr;
use std::path::{self, Path, PathBuf};
use std::slice;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

pub use self::tls::{GateTls, KeyPairFiles};
pub use self::upstream::Upstream;
use crate::config::oidc::OidcSettings;

const TEMPLATE: &str = include_str!("../../envoy/envoy.yaml");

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
    pub usage_backend: Upstream,
    pub api_backend: Upstream,
    pub oidc: Option<OidcSettings>,
    /// Where Envoy will find the written files, if not where they are written.
    pub mounted_at: Option<PathBuf>,
}

impl EnvoyConfig {
    /// Returns the path of `envoy.yaml`.
    pub fn write(&self, directory: &Path) -> Result<PathBuf> {
        let yaml = self.render(self.mounted_at.as_deref().unwrap_or(directory))?;
        fs::create_dir_all(directory).with_context(|| format!("cannot make the directory {}", directory.display()))?;
        for (name, contents) in console::FILES.into_iter().chain([("envoy.yaml", yaml.as_str())]) {
            let path = directory.join(name);
            fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(directory.join("envoy.yaml"))
    }

    fn render(&self, directory: &Path) -> Result<String> {
        let usage_backend = slice::from_ref(&self.usage_backend);
        let api_backend = slice::from_ref(&self.api_backend);
        let check_timeout = MIN_TIMEOUT.max(self.gate_timeout + TIMEOUT_MARGIN);
        let mut values = vec![
            ("admin", self.admin.map(|address| json!({ "address": socket_address(address) })).into()),
            ("listen", socket_address(self.listen)),
            ("listener_tls", self.listener_tls.as_ref().map(tls::for_listener).transpose()?.into()),
            ("check_timeout", format!("{}s", check_timeout.as_secs_f64().ceil()).into()),
            ("content_security_policy", console::content_security_policy(self.oidc.as_ref())?.into()),
            ("sign_in_config", console::sign_in_config(self.oidc.as_ref())),
            ("tollbook.discovery", upstream::discovery(&self.gates).into()),
            ("tollbook.endpoints", upstream::endpoints("tollbook", &self.gates)),
            ("tollbook.tls", self.gate_tls.as_ref().map(|tls| tls::for_gates(tls, &self.gates)).transpose()?.into()),
            ("usage_backend.discovery", upstream::discovery(usage_backend).into()),
            ("usage_backend.endpoints", upstream::endpoints("usage_backend", usage_backend)),
            ("api_backend.discovery", upstream::discovery(api_backend).into()),
            ("api_backend.endpoints", upstream::endpoints("api_backend", api_backend)),
        ];
        for (name, _) in console::FILES {
            values.push((name, file(&directory.join(name))?));
        }
        template::fill(TEMPLATE, &values)
    }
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
