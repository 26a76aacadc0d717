//! Follows changes to the files that hold the backends' credentials.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::gate::Gate;

/// Reading by name also follows the symlink that Kubernetes swaps in a mounted Secret.
const INTERVAL: Duration = Duration::from_secs(1);

pub fn follow(gate: Arc<Gate>, metrics: &mut Registry) {
    let failing = Gauge::<i64>::default();
    metrics.register("backend_files_failing", "Backends' credential files that cannot be used", failing.clone());
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let rules = gate.rules();
            if rules.backend_credentials.is_empty() {
                failing.set(0);
            } else if let Ok(count) = tokio::task::spawn_blocking(move || rules.backend_credentials.refresh()).await {
                failing.set(count as i64);
            }
        }
    });
}
