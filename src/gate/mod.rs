//! The gate. This file checks a request's shape and finds its route; `pipeline` does the rest.

mod answer;
mod aside;
pub mod assertions;
pub mod backend_credentials;
mod bodies;
mod budget;
mod check;
pub mod evaluate;
mod fact_cache;
mod fact_source;
pub mod follow;
mod held_request;
pub mod intent;
mod known_credentials;
mod listing;
pub mod metrics;
mod over_limit;
mod people;
mod pipeline;
mod recording;
mod replace;
mod request;
mod sessions;
mod shown;
mod slots;
pub mod turns;
mod unrecorded;
mod used;
mod waiting;
mod watcher;

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;

pub use answer::{Admission, Answer, Refusal};
use aside::Aside;
use assertions::Assertions;
use backend_credentials::BackendCredentials;
use budget::Budgets;
use check::Check;
use fact_cache::FactCache;
use follow::{Following, Pass};
use intent::McpReply;
use metrics::{AdmissionMetrics, Stage};
use over_limit::OverLimit;
pub use request::{Call, Request};
pub use shown::Supposition;
use slots::Slots;
pub use used::Assumptions;
use used::Guesses;
use waiting::{Waiter, WaitingRoom};
use watcher::Watcher;

use crate::authn::Authenticator;
use crate::config::serve::{GateSettings, Mode};
use crate::domain::approval::Remark;
use crate::domain::quota::Quota;
use crate::domain::secret::Secret;
use crate::registry::fields::backend::BackendOptions;
use crate::registry::{Registry, RequestLine, Route, Unrouted};
use crate::rules::Judged;
use crate::store::audit_log::AuditLog;
use crate::store::changes::Changes;
use crate::store::lookup::FactLookup;
use crate::store::metrics::StoreMetrics;
use crate::store::pg::database::Database;
use crate::store::tally::Tally;
use crate::support::throttle::Throttle;

/// The registry, and an authenticator that trusts its issuers.
pub struct Rules {
    pub registry: Registry,
    pub authenticator: Authenticator,
    pub backend_credentials: BackendCredentials,
    pub assertions: Assertions,
    loaded_at: Timestamp,
}

impl Rules {
    /// Reads the files that the registry's `backend` fields name, and so blocks.
    pub fn new(registry: Registry, authenticator: Authenticator) -> anyhow::Result<Self> {
        let (backend_credentials, assertions) = (BackendCredentials::load(&registry)?, Assertions::load(&registry)?);
        Ok(Self { registry, authenticator, backend_credentials, assertions, loaded_at: Timestamp::now() })
    }
}

/// How the proxy is to act on an answer.
pub struct Handling {
    /// False in shadow mode, where even a refused request passes.
    pub enforced: bool,
    pub forward_authorization: bool,
    /// The backend's own `Authorization` value. Only an admitted request has it.
    pub backend_credential: Option<Secret>,
    /// Only an admitted request has one.
    pub assertion: Option<String>,
    /// For a passing request that is to be followed.
    pub pass: Option<Pass>,
    /// The headers that any route of the request's service sets.
    pub mapped_headers: Vec<String>,
    /// Also where the route refused the request for its query or its project id.
    pub route: Option<Arc<Route>>,
    /// Set for an MCP request, whose refusal is a JSON-RPC response.
    pub reply_to: Option<McpReply>,
    /// The condition that refused or held the request, of which the caller is told.
    pub unmet: Option<Box<Judged>>,
    /// What is left of the caller's limits. Shadow mode tells of none.
    pub quotas: Vec<Quota>,
    pub remark: Option<Remark>,
    /// Set for a held request that is to be kept open.
    pub waiter: Option<Box<Waiter>>,
}

impl Handling {
    pub fn backend(&self) -> &BackendOptions {
        static WITHOUT_A_ROUTE: BackendOptions = BackendOptions::DEFAULT;
        self.route.as_ref().map_or(&WITHOUT_A_ROUTE, |route| &route.backend)
    }
}

pub struct Gate {
    settings: GateSettings,
    rules: RwLock<Arc<Rules>>,
    database: Database,
    changes: Arc<Changes>,
    cache: FactCache,
    lookup: FactLookup,
    audit: AuditLog,
    tally: Tally,
    following: Following,
    metrics: AdmissionMetrics,
    slots: Arc<Slots>,
    waiting: WaitingRoom,
    aside: Arc<Aside>,
    over_limit: OverLimit,
    guesses: Arc<Guesses>,
    watcher: Watcher,
    budgets: Budgets,
    unrouted_log: Throttle,
    body_log: Throttle,
    approval_opened: Notify,
    people_changed: Notify,
}

impl Gate {
    pub fn new(
        settings: GateSettings,
        rules: Rules,
        database: Database,
        metrics: AdmissionMetrics,
        store_metrics: &StoreMetrics,
    ) -> Self {
        let changes = Arc::new(Changes::new());
        let GateSettings { failures_per_source, failures_total, .. } = settings;
        Self {
            settings,
            rules: RwLock::new(Arc::new(rules)),
            cache: FactCache::new(changes.clone()),
            lookup: FactLookup::start(database.clone(), store_metrics),
            audit: AuditLog::start(database.clone(), changes.clone(), store_metrics),
            changes,
            following: Following::new(),
            tally: Tally::new(database.clone()),
            waiting: WaitingRoom::new(database.clone(), store_metrics),
            database,
            metrics,
            slots: Arc::new(Slots::new(settings.max_in_flight)),
            over_limit: OverLimit::new(),
            guesses: Arc::new(Guesses::new()),
            watcher: Watcher::default(),
            aside: Arc::new(Aside::new()),
            budgets: Budgets::new(failures_per_source, failures_total),
            unrouted_log: Throttle::every(Duration::from_secs(1)),
            body_log: Throttle::every(Duration::from_millis(100)),
            approval_opened: Notify::new(),
            people_changed: Notify::new(),
        }
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.rules.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// `line` is `None` for a check with no HTTP attributes.
    pub async fn check(self: &Arc<Self>, line: Option<RequestLine<'_>>, call: Call) -> (Answer, Handling) {
        let answered = self.check_once(line, call).await;
        match answered.1.waiter {
            None => answered,
            Some(_) => Box::pin(self.wait_for_approval(line, answered)).await,
        }
    }

    async fn check_once(self: &Arc<Self>, line: Option<RequestLine<'_>>, call: Call) -> (Answer, Handling) {
        let (rules, headers) = (self.rules(), call.headers.clone());
        let (mut answer, mut handling) = match &line {
            Some(line) => self.route_and_answer(&rules, line, call).await,
            None => self.refuse_unrouted(
                &rules.registry,
                None,
                false,
                Unrouted::Invalid("the check has no HTTP attributes"),
            ),
        };
        handling.mapped_headers = line.iter().flat_map(|line| rules.registry.mapped_headers(line)).cloned().collect();
        if let Answer::Admitted(admission) = &mut answer
            && let Some((ticket, line)) = admission.ticket.take().zip(line.as_ref())
        {
            handling.pass = Box::pin(self.issue_pass(ticket, line)).await;
            if handling.pass.is_none() {
                answer = Answer::Refused(Refusal::AuditUnavailable, answer.event_id());
            }
        }
        if let (Answer::Admitted(admission), Some(route)) = (&answer, &handling.route) {
            handling.assertion = route.backend.assertion.then(|| rules.assertions.sign(admission, route)).flatten();
            if route.backend.assertion && handling.assertion.is_none() {
                answer = Answer::Refused(Refusal::AuthorizationUnavailable, answer.event_id());
            } else {
                handling.backend_credential = rules.backend_credentials.for_route(route);
            }
        }
        if let (Answer::Refused(..), false, Some(line)) = (&answer, handling.enforced, &line) {
            handling.pass =
                Box::pin(self.pass_despite_refusal(&rules, handling.route.as_deref(), line, &headers)).await;
        }
        self.metrics.count_if_unaudited(&answer);
        (answer, handling)
    }

    async fn route_and_answer(
        self: &Arc<Self>,
        rules: &Arc<Rules>,
        line: &RequestLine<'_>,
        mut call: Call,
    ) -> (Answer, Handling) {
        if let Some(answer) = self.resource_metadata(rules, line).or_else(|| rules.assertions.answer_to(line)) {
            return (answer, self.handling(None));
        }
        let resolved = match rules.registry.resolve(line) {
            Ok(resolved) => resolved,
            Err(unrouted) => {
                return self.refuse_unrouted(&rules.registry, Some(line), follow::may_stream(&call.headers), unrouted);
            }
        };
        let route = resolved.route.clone();
        let handling = self.handling(Some(route.clone()));
        if resolved.requirement().is_none() {
            return (Answer::Public, handling);
        }
        call.body.is_buffered |= self.settings.bodies_buffered;
        let (enforced, check_timeout) = (handling.enforced, self.settings.check_timeout);
        let mut request = Request::new(resolved, line, call);
        if request.line().is_some() && !rules.registry.watched().is_empty() {
            request.assumptions = Some(Arc::new(Assumptions::guessing(self.guesses.clone())));
        }
        let Some(slot) = self
            .slots
            .take(&request.offered, request.call.source)
            .and_then(|slot| slot.holding(request.held_bytes(line))?.holding_body(request.long_body_bytes()))
        else {
            return (self.shed(&request.resolved.route, request.resolved.project.as_ref(), enforced), handling);
        };
        let (gate, rules) = (self.clone(), rules.clone());
        let check = Box::new(Check {
            request,
            rules,
            slot,
            enforced,
            check_timeout,
            unwritten: Default::default(),
            unmet: Default::default(),
            quotas: Default::default(),
            remark: Default::default(),
        });
        // Envoy cancels the call when its client hangs up; in a task of its own, the row is still written.
        let answered = tokio::spawn(async move {
            let answer = gate.admit(&check).await;
            gate.metrics.time(Stage::Total, check.call.arrived);
            gate.count_if_unrecorded(&check, &answer);
            check.conclude(answer, handling)
        });
        answered.await.unwrap_or_else(|_| (Refusal::AuditUnavailable.into(), self.handling(Some(route))))
    }

    fn handling(&self, route: Option<Arc<Route>>) -> Handling {
        Handling {
            enforced: is_enforced(self.settings.mode, route.as_deref()),
            forward_authorization: self.settings.forward_authorization
                || route.as_ref().is_some_and(|route| route.forward_authorization),
            backend_credential: None,
            assertion: None,
            pass: None,
            mapped_headers: Vec::new(),
            route,
            reply_to: None,
            unmet: None,
            quotas: Vec::new(),
            remark: None,
            waiter: None,
        }
    }

    pub fn in_flight(&self) -> usize {
        self.slots.taken()
    }

    /// Waits for the last audit writes, each of which has a deadline.
    pub async fn finish(&self) {
        self.slots.all_returned().await;
        self.finish_following().await;
        self.tally.finish().await;
    }
}

pub fn is_enforced(mode: Mode, route: Option<&Route>) -> bool {
    mode == Mode::Enforce && !route.is_some_and(|route| route.shadow)
}
