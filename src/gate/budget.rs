//! Keeps refusals from filling the audit. One that is past its budget gets no row, and is only counted.
//! An admission always gets its row, so the portal and MCP handshakes, which no limit covers, have rates of their own.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash, RandomState};
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::Gate;
use super::answer::Refusal;
use super::check::Check;
use crate::authn::Rejection;
use crate::domain::audit::Actor;
use crate::domain::facts::Facts;
use crate::domain::policy::Decision;
use crate::domain::reason::{Outcome, Reason};
use crate::registry::portal::{self, Endpoint};

const WINDOW: Duration = Duration::from_secs(60);
/// How many kinds of refusal are remembered. Past that, the window begins anew.
const MAX_KINDS: usize = 50_000;

/// For each caller on each gate. An open page makes about 16.
const PORTAL_REQUESTS: u32 = 1_200;
/// For each limited subject on each gate. A client that opens a session for each call sends about five with it.
const HANDSHAKES: u32 = 3_000;

/// They are apart, so that noise of one kind cannot hide another.
pub struct Budgets {
    /// Many clients ask without a credential first, to learn how to sign in.
    missing: FailureBudget<Option<IpAddr>>,
    rejected: FailureBudget<Option<IpAddr>>,
    unavailable: FailureBudget<Option<IpAddr>>,
    /// By issuer, since an issuer can make any number of subjects.
    unknown_subjects: FailureBudget<String>,
    known_subjects: RepeatBudget,
    portal: RepeatBudget,
    handshakes: RepeatBudget,
}

impl Budgets {
    pub fn new(per_source: u32, total: u32) -> Self {
        Self {
            missing: FailureBudget::new(per_source, total),
            rejected: FailureBudget::new(per_source, total),
            unavailable: FailureBudget::new(per_source, total),
            unknown_subjects: FailureBudget::new(per_source, u32::MAX),
            known_subjects: RepeatBudget::new(per_source),
            portal: RepeatBudget::new(PORTAL_REQUESTS),
            handshakes: RepeatBudget::new(HANDSHAKES),
        }
    }
}

impl Gate {
    /// Takes a row for a failed authentication, or says what to answer without one.
    pub(super) fn spend_on_rejection(&self, check: &Check, rejection: &Rejection) -> Result<(), Refusal> {
        let (budgets, source, now) = (&self.budgets, check.call.source, Instant::now());
        if rejection.reason == Reason::CredentialMissing {
            return budgets.missing.spend(source, now).map_err(|_| Refusal::AuthenticationRequired);
        }
        if rejection.reason.outcome() != Outcome::AuthenticationRejected {
            return budgets.unavailable.spend(source, now).map_err(|_| {
                // No write is tried now, so the last one may be from before an outage.
                let could_record = self.audit.is_recording() && self.database.is_usable();
                if could_record { Refusal::AuthenticationUnavailable } else { Refusal::AuditUnavailable }
            });
        }
        let kind = (&check.resolved.project, check.operation(), rejection.reason);
        let spent = match &rejection.proven {
            Some(identity) => budgets.known_subjects.spend(identity, kind, now),
            None => budgets.rejected.spend(source, now),
        };
        spent.map_err(|retry_after| Refusal::TooManyFailures { retry_after })
    }

    /// Reads and changes are counted apart, so that no open page keeps its user from revoking a key.
    pub(super) fn spend_on_admission(&self, check: &Check, actor: &Actor, facts: &Facts) -> Result<(), Refusal> {
        let too_fast = |retry_after| Refusal::TooFast { retry_after };
        if facts.is_limited && check.is_handshake() {
            return self.budgets.handshakes.spend(&actor.subject, (), Instant::now()).map_err(too_fast);
        }
        let Some(endpoint) = portal::endpoint(&check.resolved.route) else { return Ok(()) };
        let caller = (&actor.subject, actor.key_id(), matches!(endpoint, Endpoint::Write(_)));
        self.budgets.portal.spend(caller, (), Instant::now()).map_err(too_fast)
    }

    /// Takes a row for a caller whom the policy refused or held. The answer is the same without one.
    pub(super) fn spend_on_refusal(&self, check: &Check, actor: &Actor, decision: &Decision, facts: &Facts) -> bool {
        let now = Instant::now();
        let spent = if matches!(facts.subject, Ok(Some(_))) || decision.grant().is_some() {
            let kind = (&check.resolved.project, check.operation(), decision.reason());
            self.budgets.known_subjects.spend((&actor.subject, actor.key_id()), kind, now)
        } else {
            let issuer = actor.subject.id().split(':').next().unwrap_or_default();
            self.budgets.unknown_subjects.spend(issuer.to_owned(), now)
        };
        spent.is_ok()
    }
}

/// A budget for each caller, with no total, so that none can use up another's. Once it is spent, a caller has as
/// many rows again for refusals unlike its earlier ones.
struct RepeatBudget {
    per_caller: u32,
    hasher: RandomState,
    window: Mutex<Option<Repeats>>,
}

struct Repeats {
    ends: Instant,
    /// A caller is added only with a kind, so [`MAX_KINDS`] bounds this table too.
    spent_by: HashMap<u64, u32>,
    kinds: HashSet<u64>,
}

impl RepeatBudget {
    fn new(per_caller: u32) -> Self {
        Self { per_caller, hasher: RandomState::new(), window: Mutex::new(None) }
    }

    fn spend(&self, caller: impl Hash, kind: impl Hash, now: Instant) -> Result<(), Duration> {
        let caller = self.hasher.hash_one(caller);
        let kind = self.hasher.hash_one((caller, kind));
        let mut window = self.window.lock().unwrap_or_else(PoisonError::into_inner);
        window.take_if(|window| window.ends <= now || window.kinds.len() >= MAX_KINDS);
        let window = window.get_or_insert_with(|| Repeats {
            ends: now + WINDOW,
            spent_by: HashMap::new(),
            kinds: HashSet::new(),
        });
        let spent = window.spent_by.entry(caller).or_default();
        if *spent >= self.per_caller * if window.kinds.contains(&kind) { 1 } else { 2 } {
            return Err(window.ends - now);
        }
        *spent += 1;
        window.kinds.insert(kind);
        Ok(())
    }
}

struct FailureBudget<Source> {
    per_source: u32,
    total: u32,
    window: Mutex<Option<Window<Source>>>,
}

/// Begins with the first failure after the last one ended.
struct Window<Source> {
    ends: Instant,
    spent: u32,
    /// A source is added only by spending, so `total` bounds this table too.
    spent_by: HashMap<Source, u32>,
}

impl<Source: Hash + Eq> FailureBudget<Source> {
    fn new(per_source: u32, total: u32) -> Self {
        Self { per_source, total, window: Mutex::new(None) }
    }

    /// Takes one row from the budget, or says how long it is until there is more.
    fn spend(&self, source: Source, now: Instant) -> Result<(), Duration> {
        let mut window = self.window.lock().unwrap_or_else(PoisonError::into_inner);
        window.take_if(|window| window.ends <= now);
        let window = window.get_or_insert_with(|| Window { ends: now + WINDOW, spent: 0, spent_by: HashMap::new() });
        if window.spent < self.total {
            let spent_by_source = window.spent_by.entry(source).or_default();
            if *spent_by_source < self.per_source {
                *spent_by_source += 1;
                window.spent += 1;
                return Ok(());
            }
        }
        Err(window.ends - now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(number: u32) -> Option<IpAddr> {
        Some(IpAddr::from(number.to_be_bytes()))
    }

    #[test]
    fn a_spent_source_waits_out_the_minute_and_costs_the_others_nothing() {
        let (budget, start) = (FailureBudget::new(2, 3), Instant::now());
        let later = start + Duration::from_secs(45);
        assert_eq!([budget.spend(source(1), start), budget.spend(source(1), start)], [Ok(()), Ok(())]);
        for _ in 0..10 {
            assert_eq!(budget.spend(source(1), later), Err(Duration::from_secs(15)));
        }
        assert_eq!(budget.spend(source(2), later), Ok(()));
        assert_eq!(budget.spend(source(1), start + WINDOW), Ok(()));
    }

    #[test]
    fn a_callers_repeats_stop_first_and_then_its_new_kinds_and_nobody_elses() {
        let (budget, now) = (RepeatBudget::new(3), Instant::now());
        let rows = |caller, kinds: &[u32]| kinds.iter().filter(|kind| budget.spend(caller, kind, now).is_ok()).count();
        assert_eq!([rows("noisy", &[0; 10]), rows("noisy", &[1, 1, 0]), rows("noisy", &[2, 3, 4, 5])], [3, 1, 2]);
        assert_eq!(rows("quiet", &[0]), 1);
        assert_eq!(budget.spend("noisy", 0, now + WINDOW), Ok(()));

        assert!((0..2 * MAX_KINDS).all(|caller| budget.spend(caller, 0, now).is_ok()));
        assert!(budget.window.lock().unwrap().as_ref().unwrap().spent_by.len() <= MAX_KINDS);
    }

    #[test]
    fn many_sources_share_the_total_and_cannot_grow_the_table() {
        let (budget, now) = (FailureBudget::new(300, 1_200), Instant::now());
        assert_eq!((0..100_000).filter(|&number| budget.spend(source(number), now).is_ok()).count(), 1_200);
        assert_eq!(budget.window.lock().unwrap().as_ref().unwrap().spent_by.len(), 1_200);
    }
}
