//! A configuration whose routes Envoy reads from a file of their own, again whenever that is replaced.
//!
//! New routes apply to the next request on every connection. A new listener would close the connections, so nothing
//! outside the routes may depend on the registry.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{EnvoyConfig, Site};

const LISTENER: &str = "/static_resources/listeners/0";
const MANAGER: &str = "/filter_chains/0/filters/0/typed_config";
const ROUTES: &str = "routes";

pub struct LiveConfig {
    pub bootstrap: Value,
    pub routes: Value,
    /// Among Envoy's statistics once it has these routes.
    pub version: String,
}

impl EnvoyConfig {
    /// For the pages' files in `directory`. The admin interface is on a Unix socket, where file modes guard it.
    pub fn live(&self, directory: &Path, routes_file: &Path, admin_socket: &Path) -> Result<LiveConfig> {
        let mut bootstrap = yaml_value(&self.render(directory, true)?)?;
        let listener = bootstrap.pointer_mut(LISTENER).context("the template has no listener")?;
        // Otherwise two installations that start at once on one port would each get some of its requests.
        *listener = super::with_field(listener.take(), "enable_reuse_port", false.into());
        let manager = listener.pointer_mut(MANAGER).and_then(Value::as_object_mut);
        let manager = manager.context("the template has no connection manager")?;
        let table = manager.remove("route_config").context("the template has no routes")?;
        let source = json!({ "path_config_source": { "path": routes_file }, "resource_api_version": "V3" });
        manager.insert("rds".to_owned(), json!({ "route_config_name": ROUTES, "config_source": source }));
        let admin = json!({ "address": { "pipe": { "path": admin_socket, "mode": 0o600 } } });
        let node = json!({ "id": "tollbook", "cluster": "tollbook" });
        let bootstrap = super::with_field(super::with_field(bootstrap, "admin", admin), "node", node);

        let kind = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration";
        let table = super::with_field(super::with_field(table, "@type", kind.into()), "name", ROUTES.into());
        let version = hex::encode(Sha256::digest(table.to_string()));
        Ok(LiveConfig { bootstrap, routes: json!({ "version_info": version, "resources": [table] }), version })
    }
}

impl Site {
    /// Also sends each body that `old` does, for the moment in which the gate may go by either.
    pub fn bridge_from(&mut self, old: &Self) {
        for (mount, old) in self.prefixed.iter_mut().chain([&mut self.rest]).zip(old.mounts()) {
            let rules = &mut Arc::make_mut(mount).body_rules;
            rules.retain(|rule| rule.max_body.is_some() || old.body_rules.contains(rule));
            let lost = old.body_rules.iter().filter(|rule| rule.max_body.is_some() && !rules.contains(rule));
            let lost: Vec<_> = lost.cloned().collect();
            rules.splice(..0, lost);
        }
        self.has_console |= old.has_console;
    }
}

/// A large registry's routes are past the parser's usual limits.
fn yaml_value(text: &str) -> Result<Value> {
    Ok(serde_saphyr::from_str_with_options(text, serde_saphyr::options! { budget: None })?)
}
