//! `tollbook envoy-config`

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use super::{Failure, output};
use crate::config::oidc::OidcSettings;
use crate::config::serve::{check_timeout, trusted_hops};
use crate::config::{self, SettingError};
use crate::domain::client_address::MAX_TRUSTED_HOPS;
use crate::registry::Registry;
use crate::tools::envoy_config::{
    Backend, BackendCa, Backends, EnvoyConfig, ForService, GateTls, HostName, KeyPairFiles, Prefix, SignIn, Site,
    Upstream,
};

/// Write a configuration for Envoy, and the files of the pages that it serves
///
/// Every request goes through the gate, and is refused with 503 if the gate does not answer. It
/// reads TOLLBOOK_ROUTES, TOLLBOOK_OIDC_* and TOLLBOOK_CHECK_TIMEOUT as `serve` does. No secret is
/// written. For `session` routes, it asks the issuer where browsers sign in.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook envoy-config --listen 0.0.0.0:8080 --authz 127.0.0.1:9191 --api-backend http://api:8080 --out proxy
  tollbook envoy-config --listen 0.0.0.0:8080 --authz 127.0.0.1:9191 --out proxy \\
    --backend orders=http://orders:8080 --prefix orders=/orders \\
    --backend billing=https://billing.internal --host billing=pay.example.com
  envoy -c proxy/envoy.yaml")]
pub struct Args {
    /// Where Envoy takes requests
    #[arg(long, value_name = "IP:PORT", value_parser = listen_address)]
    listen: SocketAddr,
    /// The gate's gRPC port; repeat it for each replica
    #[arg(long, value_name = "HOST:PORT", required = true)]
    authz: Vec<Upstream>,
    /// The backend for the routes that belong to no service. As HOST:PORT, it is sent the client's Host
    #[arg(long, value_name = "URL", required_unless_present_any = ["backend", "portal"])]
    api_backend: Option<Backend>,
    /// Another backend for those of them under /v1alpha1/
    #[arg(long, value_name = "URL", hide = true)]
    usage_backend: Option<Backend>,
    /// The backend of one of the registry's services; repeat it for each
    #[arg(long, value_name = "SERVICE=URL")]
    backend: Vec<ForService<Backend>>,
    /// A name by which clients call a service; may be repeated [default: SERVICE and SERVICE.*; with --prefix, any]
    #[arg(long, value_name = "SERVICE=NAME", requires = "backend")]
    host: Vec<ForService<HostName>>,
    /// How the paths of a service's routes start. Its backend gets the path of its URL there instead
    #[arg(long, value_name = "SERVICE=/PATH", requires = "backend")]
    prefix: Vec<ForService<Prefix>>,
    /// Whether Envoy serves the console at /ui/ [default: if the registry has its routes]
    #[arg(long, value_name = "BOOL", hide = true)]
    console: Option<bool>,
    /// Where `tollbook portal` is; Envoy then serves it at /tollbook/ [default: TOLLBOOK_PORTAL_LISTEN, if set]
    #[arg(long, value_name = "HOST:PORT")]
    portal: Option<Upstream>,
    /// The only name by which it is served [default: any other; where that has `session` routes, tollbook.*]
    #[arg(long, value_name = "NAME")]
    portal_host: Option<HostName>,
    /// How many proxies in front of Envoy add to x-forwarded-for [default: TOLLBOOK_TRUSTED_HOPS, or 0]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_TRUSTED_HOPS)))]
    trusted_hops: Option<u32>,
    /// Where to write envoy.yaml and the pages' files
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Where Envoy will see that directory, as in a container [default: its absolute path]
    #[arg(long, value_name = "DIR")]
    mounted_at: Option<PathBuf>,
    /// Open Envoy's admin port, which has no authentication
    #[arg(long, value_name = "IP:PORT", value_parser = listen_address)]
    admin: Option<SocketAddr>,

    /// Serve https with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key", help_heading = "TLS")]
    tls_cert: Option<PathBuf>,
    /// The key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "TLS")]
    tls_key: Option<PathBuf>,
    /// Trust this CA for https backends, or for one service's; may be repeated [default: the system's]
    #[arg(long, value_name = "[SERVICE=]FILE", help_heading = "TLS")]
    backend_ca: Vec<BackendCa>,
    /// Reach the gate over TLS; its certificate must come from this CA and name an --authz host
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    authz_ca: Option<PathBuf>,
    /// Show the gate this client certificate
    #[arg(long, value_name = "FILE", requires_all = ["authz_ca", "authz_key"], help_heading = "TLS")]
    authz_cert: Option<PathBuf>,
    /// The key of --authz-cert
    #[arg(long, value_name = "FILE", requires = "authz_cert", help_heading = "TLS")]
    authz_key: Option<PathBuf>,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        let portal = self.portal.map_or_else(portal_from_env, |given| Ok(Some(given)))?;
        let has_portal = portal.is_some();
        let backends = Backends {
            api: self.api_backend,
            usage: self.usage_backend,
            portal,
            portal_host: self.portal_host,
            services: self.backend,
            hosts: self.host,
            prefixes: self.prefix,
            authorities: self.backend_ca,
        };
        let registry = registry()?;
        let mut warnings = backends.mismatches(&registry);
        let gates_hops = trusted_hops()?;
        if let Some(hops) = self.trusted_hops.filter(|hops| *hops != gates_hops) {
            warnings
                .push(format!("the gate finds the client's address by itself; give it TOLLBOOK_TRUSTED_HOPS={hops}"));
        }
        let sites = backends.sites(&registry, self.console)?;
        let sign_in = if sites.iter().any(Site::has_sessions) { SignIn::from_env().await? } else { None };
        let config = EnvoyConfig {
            listen: self.listen,
            listener_tls: key_pair(self.tls_cert, self.tls_key),
            admin: self.admin,
            gates: self.authz,
            gate_tls: self.authz_ca.map(|ca| GateTls { ca, client: key_pair(self.authz_cert, self.authz_key) }),
            gate_timeout: check_timeout()?,
            trusted_hops: self.trusted_hops.unwrap_or(gates_hops),
            sites,
            sign_in,
            oidc: OidcSettings::from_env()?,
            mounted_at: self.mounted_at,
        };
        let path = config.write(&self.out)?;
        warnings.iter().for_each(|warning| output::say(format_args!("warning: {warning}")));
        if let Some(admin) = self.admin.filter(|admin| !admin.ip().is_loopback()) {
            output::say(format_args!(
                "warning: anyone who can reach {admin} can stop or reconfigure Envoy; prefer 127.0.0.1"
            ));
        }
        let console = if config.has_console() { " and the console's files" } else { "" };
        output::say(format_args!("Wrote {}{console}.", path.display()));
        if has_portal {
            output::say(
                "The portal is at /tollbook/, once `serve` has TOLLBOOK_PORTAL_LISTEN and `tollbook portal` runs.",
            );
        }
        if let Some(domains) = config.sites.iter().map(Site::portal_domains).find(|it| !it.is_empty()) {
            output::say(format_args!("Clients reach the portal only by the host {}", domains.join(" or ")));
        }
        if config.sign_in.is_some() {
            output::say(
                "Browsers can sign in once the provider allows the redirect URI https://HOST/.tollbook/callback.",
            );
        }
        config.sites.iter().flat_map(Site::describe_services).for_each(output::say);
        Ok(())
    }
}

/// The gate's variables may be set where its files are not. Only the gate decides, so going on is safe.
fn registry() -> anyhow::Result<Registry> {
    match config::registry::read(config::registry::path_from_env()?.as_deref()) {
        Ok(files) => Ok(config::registry::check(&files)?),
        Err(error) => {
            output::say(format_args!("warning: {error}"));
            output::say("Envoy is set up for the built-in registry instead.");
            Ok(Registry::load(None)?)
        }
    }
}

/// A portal that listens on every address is taken to be on Envoy's machine.
fn portal_from_env() -> Result<Option<Upstream>, SettingError> {
    let Some(setting) = config::env::setting("TOLLBOOK_PORTAL_LISTEN")? else { return Ok(None) };
    let mut address = listen_address(setting.value()).map_err(|why| setting.error(why))?;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    Ok(Some(address.into()))
}

fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "must be an IP address and a port, such as 127.0.0.1:8080 or 0.0.0.0:8080")
}

fn key_pair(certificate: Option<PathBuf>, key: Option<PathBuf>) -> Option<KeyPairFiles> {
    Some(KeyPairFiles { certificate: certificate?, key: key? })
}
