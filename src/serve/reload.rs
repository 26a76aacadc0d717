//! Replacing the registry of a running gate, on SIGHUP or when its files change.
//!
//! A registry is read, checked and recorded in the audit, and only then put in force. If any step
//! fails, the one in force stays.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::rules::{RuleSource, RulesMetrics};
use crate::domain::details::Trigger;
use crate::gate::{Gate, Rules};
use crate::registry::Files;
use crate::support::throttle::Throttle;

/// Between looks at watched files, and between tries to record a registry.
const INTERVAL: Duration = Duration::from_secs(1);
/// How long changed files must stay as they are. Half of a registry can be a valid one.
const SETTLE: Duration = Duration::from_millis(500);
/// A refused registry may only be waiting for a file that it names.
const RETRY_REFUSED_AFTER: Duration = Duration::from_secs(10);
const SLOW_FILES: Duration = Duration::from_secs(10);

pub struct Reloader {
    gate: Arc<Gate>,
    source: Arc<RuleSource>,
    metrics: RulesMetrics,
    /// The files as they were when a registry was last made from them.
    tried: Version,
    /// Why that registry was refused, and when.
    refused: Option<(String, Instant)>,
    /// Checked, and waiting for its audit row.
    unrecorded: Option<(Rules, Trigger)>,
    outage_log: Throttle,
}

/// The files' digest, or why they cannot be read.
type Version = Result<String, String>;

impl Reloader {
    pub fn new(gate: Arc<Gate>, source: RuleSource, metrics: RulesMetrics) -> Self {
        let rules = gate.rules();
        source.announce(&rules, &metrics);
        let tried = Ok(rules.registry.digest().to_owned());
        let outage_log = Throttle::every(Duration::from_secs(30));
        Self { gate, source: source.into(), metrics, tried, refused: None, unrecorded: None, outage_log }
    }

    pub async fn run(mut self, mut hangups: Signal) {
        loop {
            let is_watching = self.source.is_watched();
            tokio::select! {
                Some(()) = hangups.recv() => self.on_signal().await,
                () = sleep(INTERVAL), if is_watching || self.unrecorded.is_some() => {
                    if is_watching {
                        self.look_for_change().await;
                    }
                }
                else => return,
            }
            self.put_in_force().await;
        }
    }

    /// Reloads even unchanged files, since a file that they name may have changed.
    async fn on_signal(&mut self) {
        // Whoever sends a signal looks for its answer in the log, even if it is the same as before.
        self.refused = None;
        // A ConfigMap that is swapped during one reading gives files of both its versions.
        let (first, mut files) = (version(&self.read().await), self.read().await);
        if version(&files) != first {
            sleep(SETTLE).await;
            files = self.read().await;
        }
        self.check(files, Trigger::Signal).await;
    }

    /// Compares contents, because times and change events are unreliable across symlinks and mounts.
    async fn look_for_change(&mut self) {
        let seen = version(&self.read().await);
        let is_retry_due = self.refused.as_ref().is_some_and(|(_, at)| at.elapsed() >= RETRY_REFUSED_AFTER);
        if seen == self.tried && !is_retry_due {
            return;
        }
        sleep(SETTLE).await;
        let files = self.read().await;
        if version(&files) == seen {
            self.check(files, Trigger::Watch).await;
        }
    }

    async fn read(&self) -> Result<Files, String> {
        self.off_thread(|source| Ok(source.read()?)).await
    }

    async fn check(&mut self, files: Result<Files, String>, trigger: Trigger) {
        (self.tried, self.unrecorded) = (version(&files), None);
        let checked = match files {
            Ok(files) => self.off_thread(move |source| source.build(&files)).await,
            Err(problem) => Err(problem),
        };
        match checked {
            Ok(rules) => (self.unrecorded, self.refused) = (Some((rules, trigger)), None),
            Err(problem) => {
                if self.refused.as_ref().is_none_or(|(earlier, _)| *earlier != problem) {
                    self.metrics.count("refused");
                    tracing::error!(problem, "cannot reload the registry, so the last good one stays in force");
                }
                self.metrics.set_failed(true);
                self.refused = Some((problem, Instant::now()));
            }
        }
    }

    async fn put_in_force(&mut self) {
        let Some((rules, trigger)) = self.unrecorded.take() else { return };
        match self.gate.replace_rules(rules, trigger).await {
            Ok(event_id) => {
                let rules = self.gate.rules();
                self.source.announce(&rules, &self.metrics);
                self.metrics.count("success");
                self.metrics.set_failed(false);
                let (digest, routes) = (rules.registry.digest(), rules.registry.routes().len());
                tracing::info!(digest, routes, %event_id, "reloaded the registry");
            }
            Err(rules) => {
                self.metrics.count("unrecorded");
                self.metrics.set_failed(true);
                if self.outage_log.is_due() {
                    tracing::warn!("cannot record the new registry in the audit; the old one stays until that works");
                }
                self.unrecorded = Some((*rules, trigger));
            }
        }
    }

    /// Keeps file reads off the thread that serves checks. Hung work is waited for, so blocked threads never pile up.
    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&RuleSource) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let source = self.source.clone();
        let mut task = spawn_blocking(move || work(&source));
        let ended = match timeout(SLOW_FILES, &mut task).await {
            Ok(ended) => ended,
            Err(_) => {
                tracing::error!("reading the registry hangs, so the last good one stays in force; check its volume");
                let had_failed = self.metrics.set_failed(true);
                let ended = task.await;
                self.metrics.set_failed(had_failed);
                ended
            }
        };
        ended.map_err(|error| error.to_string())?.map_err(|error| format!("{error:#}"))
    }
}

fn version(files: &Result<Files, String>) -> Version {
    files.as_ref().map(|files| files.digest().to_owned()).map_err(String::clone)
}
