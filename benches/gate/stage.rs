//! The cases, and the servers and requests that each one is made of.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::database::{Database, random};
use crate::distance;
use crate::issuer::TestIssuer;
use crate::load::{Load, Requests};
use crate::local::postgres::RUNTIME_LOGIN;
use crate::local::process::{Process, Scratch};
use crate::local::tools;
use crate::proxy::{Filter, Proxy};
use crate::services::{Service, oauth2_proxy_program};

const KEYS: u32 = 100_000;
const TOKENS: u32 = 1_000;
const LARGE_KEYS: u32 = 1_000_000;
const LARGE_AUDIT_ROWS: u32 = 10_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Case {
    JwtAuthn,
    Ceiling,
    Headers,
    Key,
    Oidc,
    Static,
    Oauth2Proxy,
    KeyChurn,
    KeyLarge,
    KeyDistant,
}

impl Case {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::JwtAuthn => "Envoy's jwt_authn",
            Self::Ceiling => "Allow-all ext_authz (ceiling)",
            Self::Headers => "Allow-all with Tollbook's headers",
            Self::Key => "Tollbook, API key",
            Self::Oidc => "Tollbook, OIDC",
            Self::Static => "Tollbook, static token",
            Self::Oauth2Proxy => "oauth2-proxy",
            Self::KeyChurn => "Tollbook, key, 20 changes a second",
            Self::KeyLarge => "Tollbook, key, 1M keys and 10M rows",
            Self::KeyDistant => "Tollbook, key, database 1 ms away",
        }
    }

    pub fn is_tollbook(self) -> bool {
        !matches!(self, Self::JwtAuthn | Self::Ceiling | Self::Headers | Self::Oauth2Proxy)
    }

    pub fn is_measured_under(self, load: Load) -> bool {
        load == Load::Saturating || !matches!(self, Self::KeyChurn | Self::KeyLarge)
    }
}

/// What one run drives and watches.
pub struct Target<'a> {
    pub address: SocketAddr,
    pub requests: &'a Requests,
    pub service: Option<&'a Process>,
    pub database: Option<&'a Database>,
}

pub struct Stage {
    pub proxy: Proxy,
    services: BTreeMap<Case, Service>,
    small: (Database, Requests),
    large: Option<(Database, Requests)>,
    oidc_requests: Requests,
    static_requests: Requests,
    /// Gives the answer that [`Case::Headers`] repeats.
    _model: Service,
    _issuer: TestIssuer,
    _scratch: Scratch,
}

impl Stage {
    pub async fn set_up(cases: &[Case]) -> Result<Self> {
        let scratch = Scratch::new()?;
        let directory = scratch.path();
        let issuer = TestIssuer::start().await;
        let static_token = hex::encode(random()?);
        let static_requests =
            Requests::write(directory.join("static"), [("/v1alpha1/usage".to_owned(), static_token.clone())])?;

        let large = match cases.contains(&Case::KeyLarge) {
            true => Some(load(LARGE_KEYS, LARGE_AUDIT_ROWS, &directory.join("large")).await?),
            false => None,
        };
        let small = load(KEYS, 0, &directory.join("keys")).await?;
        // Long enough for any number of rounds.
        let lifetime = serde_json::json!({"exp": crate::issuer::seconds_from_now(7 * 86_400)});
        let sign = |sub: &str| issuer.token_with(sub, lifetime.clone());
        let oidc_requests = small.0.add_users(TOKENS, sign, &directory.join("oidc")).await?;

        let model = Service::gate(&gate_variables(Case::Key, &small.0, &issuer, &static_token)?, directory).await?;
        let (mut services, mut filters) = (BTreeMap::new(), Vec::new());
        for &case in cases {
            let (service, filter): (_, fn(_) -> _) = match case {
                Case::JwtAuthn => {
                    filters.push((case, Filter::JwtAuthn(&issuer)));
                    continue;
                }
                Case::Ceiling => (Service::allow_all(None, directory).await?, Filter::GrpcAuthz),
                Case::Headers => (Service::allow_all(Some(&model), directory).await?, Filter::GrpcAuthz),
                Case::Oauth2Proxy => (Service::oauth2_proxy(&issuer, directory).await?, Filter::HttpAuthz),
                _ => {
                    let (database, _) = large.as_ref().filter(|_| case == Case::KeyLarge).unwrap_or(&small);
                    let variables = gate_variables(case, database, &issuer, &static_token)?;
                    (Service::gate(&variables, directory).await?, Filter::GrpcAuthz)
                }
            };
            filters.push((case, filter(service.address())));
            services.insert(case, service);
        }
        let proxy = Proxy::start(filters, directory).await?;
        Ok(Self {
            proxy,
            services,
            small,
            large,
            oidc_requests,
            static_requests,
            _model: model,
            _issuer: issuer,
            _scratch: scratch,
        })
    }

    pub fn target(&self, case: Case) -> Result<Target<'_>> {
        let (database, keys) = self.large.as_ref().filter(|_| case == Case::KeyLarge).unwrap_or(&self.small);
        Ok(Target {
            address: self.proxy.address(case).context("the case was not set up")?,
            requests: match case {
                Case::JwtAuthn | Case::Oidc | Case::Oauth2Proxy => &self.oidc_requests,
                Case::Static => &self.static_requests,
                // The ceiling gets the shorter of the two kinds of request.
                Case::Ceiling | Case::Headers | Case::Key | Case::KeyChurn | Case::KeyLarge | Case::KeyDistant => keys,
            },
            service: self.services.get(&case).map(|service| &service.process),
            database: case.is_tollbook().then_some(database),
        })
    }

    pub async fn bytes_per_audit_row(&self) -> Result<i64> {
        self.small.0.bytes_per_audit_row().await
    }

    /// The hardware and the versions.
    pub fn describe(&self) -> Result<String> {
        let processors = fs::read_to_string("/proc/cpuinfo")?;
        let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let mut lines =
            vec![format!("{} cores, {}", std::thread::available_parallelism()?, model.unwrap_or_default().1)];
        let postgres = self.small.0.cluster.programs.directory.join("postgres");
        for program in [tools::envoy()?, postgres, oauth2_proxy_program()?] {
            lines.push(str::from_utf8(&Command::new(program).arg("--version").output()?.stdout)?.trim().to_owned());
        }
        Ok(lines.join("\n"))
    }
}

async fn load(keys: u32, audit_rows: u32, file: &Path) -> Result<(Database, Requests)> {
    eprintln!("loading {keys} keys and {audit_rows} audit rows");
    let database = Database::start().await?;
    let requests = database.add_keys(keys, file).await?;
    if audit_rows > 0 {
        database.add_audit_rows(audit_rows).await?;
    }
    database.settle().await?;
    Ok((database, requests))
}

fn gate_variables(
    case: Case,
    database: &Database,
    issuer: &TestIssuer,
    static_token: &str,
) -> Result<BTreeMap<String, String>> {
    let mut url = database.cluster.url(RUNTIME_LOGIN);
    if case == Case::KeyDistant {
        let near = database.cluster.port.address();
        url = url.replace(&near.to_string(), &distance::relay_to(near)?.to_string());
    }
    let mut variables = issuer.variables();
    let own = [("DATABASE_URL", url), ("PEPPER", database.pepper()), ("TOKEN", static_token.to_owned())];
    variables.extend(own.map(|(name, value)| (format!("TOLLBOOK_{name}"), value)));
    Ok(variables)
}
