//! Making a gate's rules from the registry's files, at the start and at each reload.

use std::path::PathBuf;
use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry as Metrics;

use crate::authn::Authenticator;
use crate::authn::oidc::FetchCounts;
use crate::config::serve::{Mode, ServeSettings};
use crate::config::{SettingError, registry};
use crate::gate::Rules;
use crate::registry::Files;

pub struct RuleSource {
    settings: Arc<ServeSettings>,
    path: Option<PathBuf>,
    key_fetches: FetchCounts,
}

impl RuleSource {
    pub fn new(settings: Arc<ServeSettings>, metrics: &mut Metrics) -> Result<Self, SettingError> {
        let key_fetches = FetchCounts::default();
        metrics.register("key_fetches", "Fetches of an OIDC issuer's signing keys", key_fetches.clone());
        Ok(Self { settings, path: registry::path_from_env()?, key_fetches })
    }

    pub fn is_watched(&self) -> bool {
        self.settings.watch_routes
    }

    pub fn read(&self) -> Result<Files, SettingError> {
        registry::read(self.path.as_deref())
    }

    /// Reads the files that the registry names, and opens no connection.
    pub fn build(&self, files: &Files) -> anyhow::Result<Rules> {
        let registry = registry::check(files)?;
        let authenticator =
            Authenticator::counting_in(&self.key_fetches, &self.settings.credentials, registry.issuers())?;
        Rules::new(registry, authenticator)
    }

    /// For rules that have just come into force.
    pub fn announce(&self, rules: &Rules, metrics: &RulesMetrics) {
        if let Some(oidc) = rules.authenticator.oidc() {
            oidc.keep_keys_fresh();
        }
        metrics.digest.clear();
        metrics.digest.get_or_create(&[("digest", rules.registry.digest().to_owned())]).set(1);
        let routes = rules.registry.routes();
        let shadowed = routes.iter().filter(|route| route.shadow || self.settings.gate.mode == Mode::Shadow).count();
        metrics.shadow_routes.set(shadowed as i64);
        if shadowed > 0 {
            tracing::warn!(
                routes = shadowed,
                of = routes.len(),
                "SHADOW MODE IS ON: on these routes every request passes, so their backends must authenticate by themselves"
            );
        }
    }
}

#[derive(Default)]
pub struct RulesMetrics {
    digest: Family<[(&'static str, String); 1], Gauge>,
    shadow_routes: Gauge,
    reloads: Family<[(&'static str, &'static str); 1], Counter>,
    failed: Gauge,
}

impl RulesMetrics {
    pub fn register(metrics: &mut Metrics) -> Self {
        let new = Self::default();
        for result in ["success", "refused", "unrecorded"] {
            drop(new.reloads.get_or_create(&[("result", result)]));
        }
        metrics.register("registry_info", "The digest of the registry in force", new.digest.clone());
        metrics.register("shadow_routes", "Routes on which nothing is refused", new.shadow_routes.clone());
        metrics.register("registry_reloads", "Attempts to reload the registry", new.reloads.clone());
        metrics.register("registry_reload_failed", "1 if the latest registry is not in force", new.failed.clone());
        new
    }

    pub fn count(&self, result: &'static str) {
        self.reloads.get_or_create(&[("result", result)]).inc();
    }

    /// Returns the gauge's previous state.
    pub fn set_failed(&self, has_failed: bool) -> bool {
        self.failed.set(has_failed.into()) == 1
    }
}
