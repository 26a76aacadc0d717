//! Everything that `serve` is told. `portal`, `explain` and `doctor` read the same.

use std::net::SocketAddr;
use std::time::Duration;

use jiff::SignedDuration;

use super::approvals::WebhookSettings;
use super::credentials::{self, StaticTokenSettings};
use super::database::DatabaseSettings;
use super::oidc::OidcSettings;
use super::{SettingError, env};
use crate::domain::client_address::MAX_TRUSTED_HOPS;
use crate::domain::imported_key::ImportedKeyPattern;
use crate::domain::pepper::Peppers;
use crate::domain::vocabulary;

vocabulary!(Mode, "the mode" { Enforce = "enforce", Shadow = "shadow", });

impl Mode {
    pub fn from_env() -> Result<Self, SettingError> {
        env::parsed("TOLLBOOK_MODE", Self::Enforce, "enforce or shadow")
    }
}

pub struct ServeSettings {
    pub listen: SocketAddr,
    pub ops_listen: SocketAddr,
    pub database: DatabaseSettings,
    pub credentials: CredentialSettings,
    pub gate: GateSettings,
    pub webhook: Option<WebhookSettings>,
    pub trusted_hops: u32,
    pub max_connections: u32,
    pub watch_routes: bool,
    /// How long to go on serving, unready, after SIGTERM, while proxies stop sending.
    pub drain: Duration,
}

/// What the authenticator is told.
pub struct CredentialSettings {
    pub peppers: Peppers,
    pub imported_keys: Option<ImportedKeyPattern>,
    pub static_tokens: StaticTokenSettings,
    pub oidc: Option<OidcSettings>,
}

/// What the pipeline is told.
#[derive(Debug, Clone, Copy)]
pub struct GateSettings {
    pub mode: Mode,
    pub forward_authorization: bool,
    pub check_timeout: Duration,
    pub max_in_flight: u32,
    pub failures_per_source: u32,
    pub failures_total: u32,
    /// How long an approval waits for a decision, and how long the decision then holds.
    pub approval_lifetime: Duration,
    /// The proxy sends the body of every request that has one.
    pub bodies_buffered: bool,
}

impl ServeSettings {
    pub fn from_env() -> Result<Self, SettingError> {
        Ok(Self {
            listen: env::address("TOLLBOOK_LISTEN", 9191)?,
            ops_listen: env::address("TOLLBOOK_OPS_LISTEN", 9192)?,
            credentials: CredentialSettings {
                peppers: credentials::peppers()?,
                imported_keys: credentials::imported_key_pattern()?,
                static_tokens: StaticTokenSettings::from_env()?,
                oidc: OidcSettings::from_env()?,
            },
            gate: GateSettings {
                mode: Mode::from_env()?,
                forward_authorization: env::parsed("TOLLBOOK_FORWARD_AUTHORIZATION", false, "true or false")?,
                check_timeout: check_timeout()?,
                max_in_flight: env::number("TOLLBOOK_MAX_IN_FLIGHT", 1_024, 1..=65_536)?,
                failures_per_source: env::number("TOLLBOOK_FAILURES_PER_SOURCE", 300, 1..=1_000_000)?,
                failures_total: env::number("TOLLBOOK_FAILURES_TOTAL", 1_200, 1..=1_000_000)?,
                approval_lifetime: duration("TOLLBOOK_APPROVAL_TTL", 3_600_000, 1_000, 86_400_000)?,
                bodies_buffered: env::parsed("TOLLBOOK_BODIES_BUFFERED", false, "true or false")?,
            },
            trusted_hops: trusted_hops()?,
            max_connections: env::number("TOLLBOOK_MAX_CONNECTIONS", 4_096, 4..=16_384)?,
            watch_routes: super::registry::is_watched()?,
            webhook: WebhookSettings::from_env()?,
            drain: duration("TOLLBOOK_DRAIN", 5_000, 0, 300_000)?,
            database: DatabaseSettings::from_env()?,
        })
    }
}

/// How many proxies in front of Envoy add to `x-forwarded-for`.
pub fn trusted_hops() -> Result<u32, SettingError> {
    env::number("TOLLBOOK_TRUSTED_HOPS", 0, 0..=MAX_TRUSTED_HOPS)
}

pub fn check_timeout() -> Result<Duration, SettingError> {
    duration("TOLLBOOK_CHECK_TIMEOUT", 3_000, 10, 60_000)
}

fn duration(variable: &str, default_ms: i64, min_ms: i64, max_ms: i64) -> Result<Duration, SettingError> {
    let [default, min, max] = [default_ms, min_ms, max_ms].map(SignedDuration::from_millis);
    let expected = format!("a duration with its unit, from {min:#} to {max:#}");
    Some(env::parsed(variable, default, &expected)?)
        .filter(|duration| (min..=max).contains(duration))
        .map(SignedDuration::unsigned_abs)
        .ok_or_else(|| SettingError::new(variable, format!("must be {expected}")))
}
