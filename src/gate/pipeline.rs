//! A protected request: authenticate, authorize, commit the row, answer.
//!
//! The rarer branches are boxed, because each check's task holds the state of the largest.

use tokio::time::{Instant, timeout_at};

use super::Gate;
use super::answer::{Admission, Answer, Refusal};
use super::fact_cache::CacheKey;
use super::metrics::Stage;
use super::request::Request;
use crate::authn::{PresentedCredential, Rejection};
use crate::domain::facts::{FactQuery, Facts};
use crate::domain::policy::Action;
use crate::domain::reason::{Outcome, Reason};
use crate::store::audit_log::{Conditions, Recorded, Write};
use crate::store::changes::{Position, Watch};
use crate::store::pg::term::Term;

/// Once from the cache, once from a lookup, and once more if a key or a grant ends just then.
const MAX_ATTEMPTS: usize = 3;

#[derive(Clone, Copy)]
enum Origin {
    Cache(Watch),
    Lookup(Position),
}

impl Gate {
    pub(super) async fn admit(&self, request: &Request, action: Action<'_>) -> Answer {
        match self.decide_and_record(request, action).await {
            Ok(answer) => answer,
            Err(rejection) => Box::pin(self.reject(request, rejection)).await,
        }
    }

    async fn decide_and_record(&self, request: &Request, action: Action<'_>) -> Result<Answer, Rejection> {
        let credential = self.present(request).await?;
        let query = credential.query(action.project);
        let key = self.cache.key(&credential, &query);

        for attempt in 0..MAX_ATTEMPTS {
            let (facts, origin, term) = self.facts(request, &query, (attempt == 0).then_some(key)).await?;
            let decided = request.decide(&credential, action, &facts);
            let allows = decided.as_ref().is_ok_and(|(_, decision)| decision.allows());
            let cached = match origin {
                // A refusal is always decided from a lookup.
                Origin::Cache(_) if !allows => continue,
                Origin::Cache(watch) => Some(watch),
                Origin::Lookup(_) => None,
            };
            let (principal, decision) = decided?;
            let subject = &principal.identity().actor.subject;

            let held = self.approvable(request, &decision);
            let is_limited = facts.is_limited && (allows || held.is_some());
            let conditions = Conditions { cached, until: decision.until(), is_limited };
            if conditions.is_limited
                && let Some(retry_after) = self.over_limit.retry_after(subject)
            {
                return Ok(Refusal::LimitReached { retry_after }.into());
            }
            let write = Box::new(Write { event: request.decided(&principal, &decision), conditions });
            let recorded = self.record(request, write, held, &term).await;
            if let (Origin::Lookup(position), true) = (origin, allows) {
                self.cache.insert(key, subject, &query, &facts, position);
            }
            if let Ok(Recorded::OverLimit { event_id: None, retry_after }) = recorded {
                self.over_limit.note(subject, retry_after);
            }
            match recorded {
                Ok(Recorded::Allowed(receipt)) => {
                    return Ok(Answer::Admitted(Admission::new(principal, decision, receipt, request).into()));
                }
                Ok(Recorded::Stale) => self.cache.remove(key),
                other => return Ok(Answer::refusing(other)),
            }
        }
        Ok(Refusal::AuditUnavailable.into())
    }

    async fn reject(&self, request: &Request, rejection: Rejection) -> Answer {
        if let Err(refusal) = self.spend_budget(request, &rejection) {
            return refusal.into();
        }
        let write = Box::new(Write { event: request.rejected(rejection), conditions: Conditions::default() });
        Answer::refusing(self.record(request, write, None, &self.database.term()).await)
    }

    async fn present(&self, request: &Request) -> Result<PresentedCredential, Reason> {
        let started = Instant::now();
        let presenting = request.rules.authenticator.present(request.offered());
        let credential = timeout_at(request.decide_by(), presenting).await.map_err(|_| Reason::Cancelled)?;
        self.metrics.time(Stage::Credential, started);
        credential
    }

    /// From the cache if `key` is given and is there. The row must commit within the term returned.
    async fn facts(
        &self,
        request: &Request,
        query: &FactQuery,
        key: Option<CacheKey>,
    ) -> Result<(Facts, Origin, Term), Reason> {
        match key.and_then(|key| self.cache.get(key, query)) {
            Some((facts, watch)) => Ok((facts, Origin::Cache(watch), self.database.term())),
            None => Box::pin(self.look_up(request, query)).await,
        }
    }

    async fn look_up(&self, request: &Request, query: &FactQuery) -> Result<(Facts, Origin, Term), Reason> {
        loop {
            let (term, started) = (self.database.term(), Instant::now());
            let looking_up = self.lookup.facts(query.clone());
            let found = timeout_at(request.decide_by(), looking_up).await.map_err(|_| Reason::Cancelled)?;
            self.metrics.time(Stage::Lookup, started);
            // If the primary changed meanwhile, the facts may be the old one's.
            if !term.is_over() {
                let (facts, position) = found.map_err(|_| Reason::DatabaseUnavailable)?;
                return Ok((facts, Origin::Lookup(position), term));
            }
        }
    }

    /// Only a failure spends any, so a good credential is never refused for its neighbours' sake.
    fn spend_budget(&self, request: &Request, rejection: &Rejection) -> Result<(), Refusal> {
        let (source, now) = (request.call.source, Instant::now());
        if rejection.reason.outcome() != Outcome::AuthenticationRejected {
            return self.unavailable_budget.spend(source, now).map_err(|_| {
                // No write is tried now, so the last one may be from before an outage.
                let could_record = self.audit.is_recording() && self.database.is_usable();
                if could_record { Refusal::AuthenticationUnavailable } else { Refusal::AuditUnavailable }
            });
        }
        // Noise from an address must not hide that a leaked key is being tried.
        let spent = match &rejection.proven {
            Some(identity) => self.proven_budget.spend(identity.clone(), now),
            None => self.rejected_budget.spend(source, now),
        };
        spent.map_err(|retry_after| Refusal::TooManyFailures { retry_after })
    }
}
