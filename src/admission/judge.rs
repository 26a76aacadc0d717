//! Authenticate, then authorize. This records nothing and so admits nothing; `explain` runs it too.

use tokio::time::Instant;

use super::memory::Memory;
use super::metrics::{AdmissionMetrics, Stage};
use crate::authn::{self, Authenticator, Authorization, Claim, Principal};
use crate::domain::access::{CredentialKind, Requirement};
use crate::domain::audit::{Actor, Fence, Outcome};
use crate::domain::facts::{FactQuery, Facts, Premise};
use crate::domain::identifier::ProjectId;
use crate::domain::policy::{self, Decision};
use crate::domain::reason::Reason;
use crate::domain::subject::Subject;
use crate::store::lookup::FactLookup;

pub enum Verdict {
    Unauthenticated(Reason),
    Decided(Principal, Decision),
}

impl Verdict {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Unauthenticated(reason) => *reason,
            Self::Decided(_, decision) => decision.reason,
        }
    }

    pub fn actor(&self) -> Option<&Actor> {
        match self {
            Self::Unauthenticated(_) => None,
            Self::Decided(principal, _) => Some(principal.actor()),
        }
    }

    pub fn fence(&self) -> Fence {
        match self {
            Self::Unauthenticated(_) => Fence::default(),
            Self::Decided(_, decision) => decision.fence,
        }
    }

    fn allows(&self) -> bool {
        self.reason().outcome() == Outcome::Allowed
    }
}

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub authorization: &'a Authorization,
    pub requirement: &'a Requirement,
    pub project: Option<&'a ProjectId>,
}

/// Where the facts may come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    MemoryFirst,
    Database,
}

pub struct Judge {
    authenticator: Authenticator,
    memory: Memory,
    lookup: FactLookup,
    metrics: AdmissionMetrics,
}

impl Judge {
    pub fn new(authenticator: Authenticator, lookup: FactLookup, metrics: AdmissionMetrics) -> Self {
        Self { authenticator, memory: Memory::new(), lookup, metrics }
    }

    /// A verdict from memory is always an allow, and comes with the premise on which it stands.
    /// `watch` is shown the facts that were looked up, if it comes to that.
    pub async fn judge(
        &self,
        question: Question<'_>,
        source: Source,
        watch: impl FnOnce(&Claim, &Facts),
    ) -> (Verdict, Option<Premise>) {
        let claim = match self.present(question.authorization).await {
            Ok(claim) => claim,
            Err(reason) => return (Verdict::Unauthenticated(reason), None),
        };
        let place = self.memory.place(&claim, question.project);
        if source == Source::MemoryFirst
            && let Some((facts, premise)) = self.memory.recall(place)
            && let verdict = self.weigh(&claim, question.requirement, &facts)
            && verdict.allows()
        {
            return (verdict, Some(premise));
        }

        let Some(facts) = self.look_up(&claim, question.project).await else {
            return (Verdict::Unauthenticated(Reason::DatabaseUnavailable), None);
        };
        watch(&claim, &facts);
        let verdict = self.weigh(&claim, question.requirement, &facts);
        if verdict.allows() {
            self.memory.remember(place, facts);
        } else {
            self.memory.forget(place);
        }
        (verdict, None)
    }

    fn weigh(&self, claim: &Claim, requirement: &Requirement, facts: &Facts) -> Verdict {
        match self.authenticator.confirm(claim, facts) {
            Err(reason) => Verdict::Unauthenticated(reason),
            Ok(principal) => {
                let kind = principal.actor().subject.kind();
                let decision = policy::decide(requirement, principal.credential(), kind, facts);
                Verdict::Decided(principal, decision)
            }
        }
    }

    async fn present(&self, authorization: &Authorization) -> Result<Claim, Reason> {
        let started = Instant::now();
        let claim = self.authenticator.present(authorization).await;
        self.metrics.time(Stage::Credential, started);
        claim
    }

    async fn look_up(&self, claim: &Claim, project: Option<&ProjectId>) -> Option<Facts> {
        let started = Instant::now();
        let facts = self.lookup.facts(FactQuery { caller: claim.caller(), project: project.cloned() }).await;
        self.metrics.time(Stage::Lookup, started);
        facts.ok()
    }
}

/// What the judge would decide if `subject`, whose `facts` these are, showed a good credential of this kind.
pub fn suppose(
    subject: &Subject,
    credential: CredentialKind,
    requirement: &Requirement,
    facts: &Facts,
) -> Result<Decision, Reason> {
    authn::check_subject(facts)?;
    Ok(policy::decide(requirement, credential, subject.kind(), facts))
}
