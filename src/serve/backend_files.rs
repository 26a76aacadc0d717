//! Follows changes to the files that hold the backends' credentials, and the assertions' keys.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::gate::{Gate, Rules};
use crate::support::throttle::Throttle;

/// Reading by name also follows the symlink that Kubernetes swaps in a mounted Secret.
const INTERVAL: Duration = Duration::from_secs(1);
const LOG_INTERVAL: Duration = Duration::from_secs(60);

pub fn follow(gate: Arc<Gate>, metrics: &mut Registry) {
    let failing = Gauge::<i64>::default();
    metrics.register("backend_files_failing", "Backends' credential files that cannot be used", failing.clone());
    tokio::spawn(async move {
        let log = Arc::new(Throttle::every(LOG_INTERVAL));
        loop {
            tokio::time::sleep(INTERVAL).await;
            let (rules, log) = (gate.rules(), log.clone());
            if rules.backend_credentials.is_empty() && !rules.assertions.is_on() {
                failing.set(0);
            } else if let Ok(count) = tokio::task::spawn_blocking(move || refresh(&rules, &log)).await {
                failing.set(count as i64);
            }
        }
    });
}

/// Returns how many files cannot be used.
fn refresh(rules: &Rules, log: &Throttle) -> usize {
    let error = rules.assertions.refresh().err();
    if let Some(error) = error.as_ref().filter(|_| log.is_due()) {
        tracing::warn!(%error, "the assertions' last good keys stay in use");
    }
    rules.backend_credentials.refresh() + usize::from(error.is_some())
}
