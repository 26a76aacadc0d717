//! A protected request: authenticate, authorize, commit the row, answer.
//!
//! The rarer branches are boxed, because each check's task holds the state of the largest.

use tokio::time::{Instant, timeout_at};

use super::Gate;
use super::answer::{Admission, Answer, Refusal};
use super::check::Check;
use super::evaluate::{Evaluated, evaluate};
use super::fact_source::{CacheOrLookup, Found, Origin};
use crate::authn::Rejection;
use crate::domain::mcp_session::Obstacle;
use crate::domain::reason::{Outcome, Reason};
use crate::store::audit_log::{Conditions, Recorded, Write};

/// Once from the cache, once from a lookup, and once more if a key or a grant ends just then.
const MAX_ATTEMPTS: usize = 3;

impl Gate {
    pub(super) async fn admit(&self, request: &Check) -> Answer {
        match self.decide_and_record(request).await {
            Ok(answer) => answer,
            Err(rejection) => Box::pin(self.reject(request, rejection)).await,
        }
    }

    async fn decide_and_record(&self, request: &Check) -> Result<Answer, Rejection> {
        // However often it is decided, a request takes one row from the budget.
        let (mut attempt, mut is_within_budget) = (0, None);
        let (mut obstacle, mut has_waited_for_watch) = (None, false);
        while attempt < MAX_ATTEMPTS {
            let mut source = CacheOrLookup {
                gate: self,
                share: request.slot.share(),
                may_use_cache: attempt == 0,
                started: Instant::now(),
                found: None,
            };
            attempt += 1;
            let evaluating = evaluate(request, &request.rules.authenticator, &mut source);
            let evaluated = timeout_at(request.decide_by(), evaluating).await.map_err(|_| Reason::Cancelled)?;
            let overruled = obstacle.and_then(Obstacle::reason);
            let evaluated = evaluated.map(|it| Evaluated { decision: it.decision.unless(overruled), ..it });
            let Some(Found { query, key, origin, term }) = source.found else {
                return evaluated.map(|_| Refusal::AuditUnavailable.into());
            };
            let allows = evaluated.as_ref().is_ok_and(|evaluated| evaluated.decision.allows());
            let cached = match origin {
                // A refusal is always decided from a lookup.
                Origin::Cache(_) if !allows => continue,
                Origin::Cache(watch) => Some(watch),
                Origin::Lookup(_) => None,
            };
            let Evaluated { principal, decision, facts } = evaluated?;
            let subject = &principal.identity().actor.subject;
            let event = request.decided(&principal, &decision, &facts);
            if (allows || decision.awaits_approval()) && !request.slot.move_to_share_of(subject) {
                return Ok(Refusal::Overloaded.into());
            }

            let approval = self.approvable(request, &decision);
            let actor = &principal.identity().actor;
            if allows
                && obstacle.is_none()
                && let Err(refusal) = self.spend_on_admission(request, actor, &facts)
            {
                return Ok(refusal.into());
            }
            let is_past_budget = !allows
                && !*is_within_budget.get_or_insert_with(|| self.spend_on_refusal(request, actor, &decision, &facts));
            let uses = request.uses(&request.rules.registry, subject, &decision);
            // Only the commit knows whether a held request has been approved, and what its subject has used.
            if is_past_budget && approval.is_none() && uses.as_ref().is_none_or(|uses| uses.assumed.is_empty()) {
                return Ok(Answer::without_row(decision.reason()));
            }
            // A refusal says what is left too, but not to someone with no role in the project.
            let is_limited = request.is_limited(&facts) && (allows || decision.grant().is_some());
            let (until, charge) = (decision.until(), request.charge(&decision));
            let session = request.session_condition(&decision, approval.is_some(), obstacle);
            let conditions = Conditions { cached, until, is_limited, charge, uses, approval, session, is_past_budget };
            let recorded = self.record(request, Box::new(Write { event, conditions }), &term).await;
            if let (Origin::Lookup(position), true) = (origin, allows) {
                self.remember(key, subject, &query, &facts, position);
            }
            match recorded {
                Ok(Recorded::Allowed(receipt)) => {
                    return Ok(Answer::Admitted(Admission::new(principal, decision, receipt, request, &facts).into()));
                }
                Ok(Recorded::Stale) => self.cache.remove(key),
                // After a wait, the request is decided afresh. Only its deadline ends that.
                Ok(Recorded::Busy) if Instant::now() < request.decide_by() => attempt -= 1,
                Ok(Recorded::Obstructed(met)) if Instant::now() < request.decide_by() => {
                    (attempt, obstacle) = (attempt - 1, Some(met));
                }
                Ok(Recorded::Misjudged(found)) if Instant::now() < request.decide_by() => {
                    Box::pin(self.correct_guess(request, subject, &found, &mut has_waited_for_watch)).await;
                    attempt -= 1;
                }
                other => return Ok(Answer::refusing(other)),
            }
        }
        Ok(Refusal::AuditUnavailable.into())
    }

    async fn reject(&self, request: &Check, rejection: Rejection) -> Answer {
        if rejection.reason.outcome() == Outcome::AuthenticationRejected {
            request.slot.forget_credential();
        }
        let (spent, event) = (self.spend_on_rejection(request, &rejection), request.rejected(rejection));
        if let Err(refusal) = spent {
            return refusal.into();
        }
        let write = Box::new(Write { event, conditions: Conditions::default() });
        Answer::refusing(self.record(request, write, &self.database.term()).await)
    }
}
