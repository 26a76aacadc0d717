//! One issuer's keys as we hold them, and when to fetch them again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::clock::Clock;
use super::discovery::{DOCUMENT_TIMEOUT, IssuerClient};
use super::jwk::KeyFingerprint;
use super::jwt::Jwt;
use super::key_set::KeySet;
use super::turns::{Bearer, Turns};
use crate::domain::reason::Reason;
use crate::support::throttle::Throttle;

const REFRESH_AFTER: Duration = Duration::from_secs(5 * 60);
const DISCARD_AFTER: Duration = Duration::from_secs(24 * 60 * 60);
/// Between fetches while we hold keys.
const REFETCH_INTERVAL: Duration = Duration::from_secs(5);
/// Between fetches while we hold none.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// A fetch this old may be hanging, so another starts beside it. It may only be slow, so it goes on.
const OVERDUE_AFTER: Duration = Duration::from_secs(3);
/// The pauses of the background task start at the first of these, and double up to the second.
const BACKGROUND_PAUSES: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));
/// How long a token with a wrong signature waits for a refetch, in case its key has been replaced.
const REPLACEMENT_WAIT: Duration = Duration::from_secs(1);
/// Checks that wait for a failing issuer must leave room for those that do not need it.
const MAX_WAITING_IN_OUTAGE: usize = 128;

const NO_KEYS: Reason = Reason::SigningKeysUnavailable;

pub type FetchCounts = Family<FetchLabels, Counter>;

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct FetchLabels {
    issuer: String,
    result: &'static str,
}

pub struct KeyRing {
    issuer_name: String,
    client: IssuerClient,
    state: watch::Sender<State>,
    clock: Clock,
    successes: Counter,
    failures: Counter,
    failure_log: Throttle,
}

#[derive(Default)]
struct State {
    /// The keys, and when the fetch that brought them started.
    held: Option<(Arc<KeySet>, Instant)>,
    latest: Option<Fetch>,
    /// The last fetch that was started for a token that the held keys did not verify.
    last_refetch: Option<Instant>,
    /// The latest fetch follows one that failed or never ended.
    is_retrying: bool,
}

#[derive(Clone, Copy)]
struct Fetch {
    started: Instant,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Running,
    Succeeded,
    Failed,
}

impl KeyRing {
    pub fn new(issuer_name: &str, client: IssuerClient, counts: &FetchCounts, clock: Clock) -> Arc<Self> {
        let counter = |result| counts.get_or_create_owned(&FetchLabels { issuer: issuer_name.to_owned(), result });
        Arc::new(Self {
            issuer_name: issuer_name.to_owned(),
            client,
            state: watch::Sender::default(),
            clock,
            successes: counter("success"),
            failures: counter("failure"),
            failure_log: Throttle::every(REFETCH_INTERVAL),
        })
    }

    /// Takes `old`'s keys, with their age, if they are newer than ours.
    pub fn inherit(&self, old: &Self) {
        let Some((keys, fetched)) = old.state.borrow().held.clone() else { return };
        self.state.send_modify(|state| {
            if state.held.as_ref().is_none_or(|(_, ours)| *ours < fetched) {
                state.held = Some((keys, fetched));
            }
        });
    }

    /// Fetches now, and again whenever the keys are missing or old, so that no token has to wait for
    /// a slow issuer. The task ends with the ring.
    pub fn keep_fresh(self: &Arc<Self>) {
        let weak = Arc::downgrade(self);
        tokio::spawn(async move {
            let (mut pause, longest) = BACKGROUND_PAUSES;
            while let Some(ring) = weak.upgrade() {
                let now = ring.clock.now();
                ring.fetch_if(now, |state| {
                    let is_old = state.usable(now).is_none_or(|(_, age)| age >= REFRESH_AFTER);
                    state.latest.is_none_or(|fetch| is_old && now - fetch.started >= OVERDUE_AFTER)
                });
                drop(ring);
                sleep(pause).await;
                pause = longest.min(pause * 2);
            }
        });
    }

    pub async fn find_signer(
        self: &Arc<Self>,
        jwt: &Jwt<'_>,
        bearer: Bearer,
        turns: &Turns,
    ) -> Result<KeyFingerprint, Reason> {
        let arrived = self.clock.now();
        let keys = match self.held(arrived) {
            Some(keys) => keys,
            None if !bearer.may_wait => return Err(NO_KEYS),
            None => timeout(2 * DOCUMENT_TIMEOUT, self.first_keys()).await.unwrap_or(Err(NO_KEYS))?,
        };
        let refetched = || self.refetched(&keys, arrived, bearer.may_wait);
        let newer = match turns.check(bearer, || keys.find_signer(jwt)).await {
            // If the issuer cannot be asked, the key may well be a new one: that is an outage, not a verdict.
            Err(Reason::TokenKeyUnknown) => refetched().await?,
            // Some issuers replace a key and keep its `kid`, or use none.
            Err(reason) if reason != Reason::Cancelled => match timeout(REPLACEMENT_WAIT, refetched()).await {
                Ok(Ok(newer)) if !Arc::ptr_eq(&newer, &keys) => newer,
                _ => return Err(reason),
            },
            signer => return signer,
        };
        turns.check(bearer, || newer.find_signer(jwt)).await
    }

    /// The keys that may be used now. Old ones are refreshed in the background.
    pub fn held(self: &Arc<Self>, now: Instant) -> Option<Arc<KeySet>> {
        let (keys, age) = self.state.borrow().usable(now)?;
        if age >= REFRESH_AFTER {
            self.fetch_if(now, |state| state.latest.is_none_or(|fetch| now - fetch.started >= REFETCH_INTERVAL));
        }
        Some(keys)
    }

    async fn first_keys(self: &Arc<Self>) -> Result<Arc<KeySet>, Reason> {
        loop {
            let now = self.clock.now();
            self.fetch_if(now, |state| match state.latest {
                None => true,
                Some(Fetch { started, progress: Progress::Running }) => now - started >= OVERDUE_AFTER,
                Some(Fetch { started, .. }) => now - started >= RETRY_INTERVAL,
            });
            let until_overdue = OVERDUE_AFTER.saturating_sub(self.state.borrow().running_for(now).unwrap_or_default());
            if timeout(until_overdue, self.wait_for_fetch(|state| state.usable(now).is_some())).await.is_ok() {
                return self.held(self.clock.now()).ok_or(NO_KEYS);
            }
        }
    }

    /// The newest keys to be had for a token that `tried` did not verify. These fetches are rate-limited
    /// apart from routine ones, so a newly published key works at once.
    async fn refetched(
        self: &Arc<Self>,
        tried: &Arc<KeySet>,
        arrived: Instant,
        may_wait: bool,
    ) -> Result<Arc<KeySet>, Reason> {
        let now = self.clock.now();
        self.fetch_if(now, |state| {
            let is_due = state.latest.is_none_or(|fetch| fetch.started < arrived)
                && state.last_refetch.is_none_or(|last| now - last >= REFETCH_INTERVAL);
            if is_due {
                state.last_refetch = Some(now);
            }
            is_due
        });
        if may_wait {
            self.wait_for_fetch(|state| state.held.as_ref().is_some_and(|(_, fetched)| *fetched >= arrived)).await;
        }
        let state = self.state.borrow();
        let (keys, _) = state.usable(now).ok_or(NO_KEYS)?;
        let is_confirmed = state.latest.is_some_and(|fetch| fetch.progress == Progress::Succeeded);
        if is_confirmed || !Arc::ptr_eq(&keys, tried) { Ok(keys) } else { Err(NO_KEYS) }
    }

    /// Waits until no fetch is running or `is_served` holds. In an outage, returns at once if too many are waiting.
    async fn wait_for_fetch(&self, is_served: impl Fn(&State) -> bool) {
        let now = self.clock.now();
        if self.state.receiver_count() >= MAX_WAITING_IN_OUTAGE && self.state.borrow().is_in_outage(now) {
            return;
        }
        // This fails only once the sender is gone, and we hold it.
        let _ = self.state.subscribe().wait_for(|state| state.running_for(now).is_none() || is_served(state)).await;
    }

    fn fetch_if(self: &Arc<Self>, now: Instant, is_due: impl FnOnce(&mut State) -> bool) {
        let starts = self.state.send_if_modified(|state| {
            let starts = is_due(state);
            if starts {
                state.is_retrying = state.latest.is_some_and(|fetch| fetch.progress != Progress::Succeeded);
                state.latest = Some(Fetch { started: now, progress: Progress::Running });
            }
            starts
        });
        if starts {
            // A task of its own, so that it outlives a caller who hangs up.
            tokio::spawn(self.clone().fetch(now));
        }
    }

    async fn fetch(self: Arc<Self>, started: Instant) {
        let fetched = self.client.key_set().await;
        self.report(&fetched);
        self.state.send_modify(|state| {
            if let Some(latest) = state.latest.as_mut().filter(|latest| latest.started == started) {
                latest.progress = if fetched.is_ok() { Progress::Succeeded } else { Progress::Failed };
            }
            // A slow answer must not bring back a key that a later one has withdrawn.
            if let Ok(keys) = fetched
                && state.held.as_ref().is_none_or(|(_, fetched)| *fetched < started)
            {
                state.held = Some((Arc::new(keys), started));
            }
        });
    }

    fn report(&self, fetched: &anyhow::Result<KeySet>) {
        let issuer = self.issuer_name.as_str();
        let problem = match fetched {
            Ok(keys) if keys.usable_keys() > 0 => {
                self.successes.inc();
                tracing::debug!(issuer, keys = keys.usable_keys(), skipped = ?keys.skipped, "fetched signing keys");
                return;
            }
            Ok(keys) => format!("none of the published keys is usable (skipped: {:?})", keys.skipped),
            Err(error) => format!("{error:#}"),
        };
        self.failures.inc();
        if self.failure_log.is_due() {
            tracing::warn!(issuer, problem, "cannot get the issuer's signing keys");
        }
    }
}

impl State {
    /// The keys and their age. An issuer that publishes no usable key has withdrawn the old ones, so that gives `None`.
    fn usable(&self, now: Instant) -> Option<(Arc<KeySet>, Duration)> {
        let (keys, fetched) = self.held.as_ref()?;
        let age = now - *fetched;
        (age < DISCARD_AFTER && keys.usable_keys() > 0).then(|| (keys.clone(), age))
    }

    fn running_for(&self, now: Instant) -> Option<Duration> {
        self.latest.filter(|fetch| fetch.progress == Progress::Running).map(|fetch| now - fetch.started)
    }

    fn is_in_outage(&self, now: Instant) -> bool {
        self.is_retrying || self.running_for(now).is_some_and(|age| age >= OVERDUE_AFTER)
    }
}
