//! Authenticate, then authorize. This records nothing and so admits nothing; `explain` runs it too.

use tokio::time::Instant;

use super::metrics::{AdmissionMetrics, Stage};
use crate::authn::{self, Authenticator, Authorization, Claim, Principal};
use crate::domain::access::{CredentialKind, Requirement};
use crate::domain::audit::{Actor, Fence};
use crate::domain::facts::{Caller, FactQuery, Facts};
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
}

pub struct Judge {
    authenticator: Authenticator,
    lookup: FactLookup,
    metrics: AdmissionMetrics,
}

impl Judge {
    pub fn new(authenticator: Authenticator, lookup: FactLookup, metrics: AdmissionMetrics) -> Self {
        Self { authenticator, lookup, metrics }
    }

    pub async fn judge(
        &self,
        authorization: &Authorization,
        requirement: &Requirement,
        project: Option<&ProjectId>,
    ) -> Verdict {
        self.judge_watched(authorization, requirement, project, |_, _| {}).await
    }

    /// `watch` is shown the facts that were looked up, if it comes to that.
    pub async fn judge_watched(
        &self,
        authorization: &Authorization,
        requirement: &Requirement,
        project: Option<&ProjectId>,
        watch: impl FnOnce(&Claim, &Facts),
    ) -> Verdict {
        match self.authenticate(authorization, project, watch).await {
            Err(reason) => Verdict::Unauthenticated(reason),
            Ok((principal, facts)) => {
                let decision =
                    policy::decide(requirement, principal.credential(), principal.actor().subject.kind(), &facts);
                Verdict::Decided(principal, decision)
            }
        }
    }

    async fn authenticate(
        &self,
        authorization: &Authorization,
        project: Option<&ProjectId>,
        watch: impl FnOnce(&Claim, &Facts),
    ) -> Result<(Principal, Facts), Reason> {
        let started = Instant::now();
        let claim = self.authenticator.present(authorization).await;
        self.metrics.time(Stage::Credential, started);
        let claim = claim?;
        let facts = self.look_up(claim.caller(), project).await?;
        watch(&claim, &facts);
        Ok((self.authenticator.confirm(claim, &facts)?, facts))
    }

    async fn look_up(&self, caller: Caller, project: Option<&ProjectId>) -> Result<Facts, Reason> {
        let started = Instant::now();
        let facts = self.lookup.facts(FactQuery { caller, project: project.cloned() }).await;
        self.metrics.time(Stage::Lookup, started);
        facts.map_err(|_| Reason::DatabaseUnavailable)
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
