//! One Envoy with a listener for each case. They differ in their filters, and in nothing else.
//!
//! Envoy answers an admitted request itself and keeps no access log: a backend's cost would be the
//! same in every case, and would only flatter the ratios.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::case::{Case, Installation};
use crate::issuer::{OIDC_CLIENT_ID, TestIssuer};
use crate::local::envoy;
use crate::local::port::Port;
use crate::local::process::Process;

/// The name of the generated filter, and of its cluster.
const FOLLOW: &str = "tollbook_follow";

pub enum Filter<'a> {
    JwtAuthn(&'a TestIssuer),
    GrpcAuthz(SocketAddr),
    GrpcAuthzWithBody(SocketAddr),
    HttpAuthz(SocketAddr),
}

pub struct Proxy {
    pub process: Process,
    admin: Port,
    listeners: BTreeMap<Case, Port>,
}

impl Proxy {
    pub async fn start(filters: Vec<(Case, Filter<'_>)>, directory: &Path) -> Result<Self> {
        let (admin, following) = (Port::free()?, following_filter(directory)?);
        let (mut ports, mut listeners, mut clusters) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (case, filter) in filters {
            let (name, port) = (format!("{case:?}"), Port::free()?);
            let mut filters = vec![filter.config(&name)];
            clusters.extend(filter.cluster(&name));
            if case.installation().is_some_and(|it| it != Installation::Baseline) {
                let name = format!("{name}_follow");
                filters.push(serde_json::from_str(&following.replace(FOLLOW, &name))?);
                clusters.extend(filter.cluster(&name));
            }
            listeners.push(listener(port.address(), filters));
            ports.insert(case, port);
        }
        let config = json!({
            "admin": {"address": socket(admin.address())},
            "static_resources": {"listeners": listeners, "clusters": clusters},
        });
        let file = directory.join("envoy.json");
        fs::write(&file, config.to_string())?;
        let first = ports.values().next().context("no case to measure")?.address();
        Ok(Self { process: envoy::start(&file, first).await?, admin, listeners: ports })
    }

    pub fn address(&self, case: Case) -> Option<SocketAddr> {
        self.listeners.get(&case).map(Port::address)
    }

    /// How many requests the filters have let through, by Envoy's own count.
    pub async fn admitted(&self) -> Result<u64> {
        let url = format!("http://{}/stats?filter=^http.bench.(ext_authz.ok|jwt_authn.allowed)$", self.admin.address());
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let stats = client.get(url).send().await?.error_for_status()?.text().await?;
        Ok(stats
            .lines()
            .filter_map(|line| line.split_once(": "))
            .map(|(_, n)| n.parse::<u64>())
            .sum::<Result<_, _>>()?)
    }
}

impl Filter<'_> {
    fn config(&self, cluster: &str) -> Value {
        let ext_authz = "filters.http.ext_authz.v3.ExtAuthz";
        let grpc = json!({
            "transport_api_version": "V3",
            "grpc_service": {"envoy_grpc": {"cluster_name": cluster}, "timeout": "5s"},
        });
        match self {
            Self::JwtAuthn(issuer) => extension(
                "filters.http.jwt_authn.v3.JwtAuthentication",
                json!({
                    "providers": {"issuer": {
                        "issuer": issuer.url,
                        "audiences": [OIDC_CLIENT_ID],
                        "local_jwks": {"inline_string": json!({"keys": [issuer.signer().jwk()]}).to_string()},
                    }},
                    "rules": [{"match": {"prefix": "/"}, "requires": {"provider_name": "issuer"}}],
                }),
            ),
            Self::GrpcAuthz(_) => extension(ext_authz, grpc),
            Self::GrpcAuthzWithBody(_) => {
                // As `envoy-config` has it: one byte more than the gate reads.
                let buffering =
                    json!({"max_request_bytes": 64 * 1024 + 1, "allow_partial_message": true, "pack_as_bytes": true});
                extension(ext_authz, crate::issuer::merged(grpc, json!({"with_request_body": buffering})))
            }
            Self::HttpAuthz(address) => extension(
                ext_authz,
                json!({
                    "transport_api_version": "V3",
                    "http_service": {"server_uri": {"uri": format!("http://{address}"), "cluster": cluster, "timeout": "5s"}},
                }),
            ),
        }
    }

    fn cluster(&self, name: &str) -> Option<Value> {
        let (address, protocol) = match self {
            Self::JwtAuthn(_) => return None,
            Self::GrpcAuthz(address) | Self::GrpcAuthzWithBody(address) => (address, "http2_protocol_options"),
            Self::HttpAuthz(address) => (address, "http_protocol_options"),
        };
        let options = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
        Some(json!({
            "name": name,
            "load_assignment": {
                "cluster_name": name,
                "endpoints": [{"lb_endpoints": [{"endpoint": {"address": socket(*address)}}]}],
            },
            "typed_extension_protocol_options": {
                options: {"@type": format!("type.googleapis.com/{options}"), "explicit_http_config": {protocol: {}}},
            },
        }))
    }
}

/// As `envoy-config` writes it, so that every gate's case pays what the filter costs Envoy.
fn following_filter(directory: &Path) -> Result<String> {
    let (mut command, out) = (Command::new(env!("CARGO_BIN_EXE_tollbook")), directory.join("generated"));
    let args =
        "envoy-config --listen 127.0.0.1:1 --authz 127.0.0.1:2 --api-backend 127.0.0.1:3 --usage-backend 127.0.0.1:3";
    ensure!(
        command.env_clear().args(args.split(' ')).arg("--out").arg(&out).output()?.status.success(),
        "{args} failed"
    );
    let config: Value = serde_saphyr::from_str(&fs::read_to_string(out.join("envoy.yaml"))?)?;
    let filters = config.pointer("/static_resources/listeners/0/filter_chains/0/filters/0/typed_config/http_filters");
    let mut filters = filters.and_then(Value::as_array).into_iter().flatten();
    Ok(filters.find(|it| it.get("name") == Some(&FOLLOW.into())).context("no filter follows requests")?.to_string())
}

fn listener(address: SocketAddr, mut filters: Vec<Value>) -> Value {
    filters.push(extension("filters.http.router.v3.Router", json!({})));
    let manager = extension(
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        json!({
            "stat_prefix": "bench",
            "http_filters": filters,
            "route_config": {"virtual_hosts": [{
                "name": "all",
                "domains": ["*"],
                "routes": [{"match": {"prefix": "/"}, "direct_response": {"status": 200}}],
            }]},
        }),
    );
    json!({"address": socket(address), "filter_chains": [{"filters": [manager]}]})
}

fn extension(message: &str, config: Value) -> Value {
    let kind = json!({"@type": format!("type.googleapis.com/envoy.extensions.{message}")});
    json!({"name": message, "typed_config": crate::issuer::merged(kind, config)})
}

fn socket(address: SocketAddr) -> Value {
    json!({"socket_address": {"address": address.ip(), "port_value": address.port()}})
}
