//! `tollbook envoy-config`

use std::net::SocketAddr;
use std::path::PathBuf;

use super::Failure;
use crate::config::oidc::OidcSettings;
use crate::config::serve::check_timeout;
use crate::envoy_config::{EnvoyConfig, GateTls, KeyPairFiles, Upstream};

/// Write a configuration for Envoy, and the console's files
///
/// Every request goes through the gate, and is refused with 503 if the gate does not answer. It
/// reads TOLLBOOK_OIDC_* and TOLLBOOK_CHECK_TIMEOUT as `serve` does. No secret is needed or written.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  tollbook envoy-config --listen 0.0.0.0:8080 --authz 127.0.0.1:9191 \\
    --usage-backend usage:8080 --api-backend api:8080 --out proxy
  envoy -c proxy/envoy.yaml")]
pub struct Args {
    /// Where Envoy takes requests
    #[arg(long, value_name = "IP:PORT", value_parser = listen_address)]
    listen: SocketAddr,
    /// The gate's gRPC port; repeat it for each replica
    #[arg(long, value_name = "HOST:PORT", required = true)]
    authz: Vec<Upstream>,
    /// The backend for /v1alpha1/
    #[arg(long, value_name = "HOST:PORT")]
    usage_backend: Upstream,
    /// The backend for every other path, and for gRPC
    #[arg(long, value_name = "HOST:PORT")]
    api_backend: Upstream,
    /// Where to write envoy.yaml, index.html, app.js and style.css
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
    pub fn run(self) -> Result<(), Failure> {
        let config = EnvoyConfig {
            listen: self.listen,
            listener_tls: key_pair(self.tls_cert, self.tls_key),
            admin: self.admin,
            gates: self.authz,
            gate_tls: self.authz_ca.map(|ca| GateTls { ca, client: key_pair(self.authz_cert, self.authz_key) }),
            gate_timeout: check_timeout()?,
            usage_backend: self.usage_backend,
            api_backend: self.api_backend,
            oidc: OidcSettings::from_env()?,
            mounted_at: self.mounted_at,
        };
        let path = config.write(&self.out)?;
        if let Some(admin) = self.admin.filter(|admin| !admin.ip().is_loopback()) {
            eprintln!("warning: anyone who can reach {admin} can stop or reconfigure Envoy; prefer 127.0.0.1");
        }
        eprintln!("Wrote {} and the console's files.", path.display());
        Ok(())
    }
}

fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "must be an IP address and a port, such as 127.0.0.1:8080 or 0.0.0.0:8080")
}

fn key_pair(certificate: Option<PathBuf>, key: Option<PathBuf>) -> Option<KeyPairFiles> {
    Some(KeyPairFiles { certificate: certificate?, key: key? })
}
