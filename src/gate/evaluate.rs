//! Authenticate, look up, decide. The gate, the portal, a change's transaction and `explain` all do that here,
//! and differ only in where the facts come from.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;

use super::aside::{Aside, Work};
use super::request::Request;
use crate::authn::{Authenticator, PresentedCredential, Principal, Rejection};
use crate::domain::facts::{FactQuery, Facts};
use crate::domain::policy::Decision;
use crate::domain::reason::Reason;
use crate::store::lookup::FactLookup;

pub trait FactSource: Send {
    fn facts(
        &mut self,
        query: FactQuery,
        credential: &PresentedCredential,
    ) -> impl Future<Output = Result<Facts, Reason>> + Send;

    /// Where to decide what could take long. With none, that is done on the spot.
    fn aside(&self) -> Option<Arc<Aside>> {
        None
    }
}

/// A good credential, and what the policy made of it. Nothing is admitted until its row has committed.
pub struct Evaluated {
    pub principal: Principal,
    pub decision: Decision,
    pub facts: Facts,
}

pub async fn evaluate(
    request: &Request,
    authenticator: &Authenticator,
    source: &mut impl FactSource,
) -> Result<Evaluated, Rejection> {
    let (principal, facts) = identify(request, authenticator, source).await?;
    if let Some(work) = request.work()
        && let Some(aside) = source.aside()
    {
        return Box::pin(evaluate_aside(request, authenticator, source, (principal, facts), (aside, work))).await;
    }
    let decision = request.decide(principal.identity(), &facts);
    Ok(Evaluated { principal, decision, facts })
}

async fn identify(
    request: &Request,
    authenticator: &Authenticator,
    source: &mut impl FactSource,
) -> Result<(Principal, Facts), Rejection> {
    let credential = authenticator.present(&request.offered, request.call.source).await?;
    let facts = source.facts(credential.query(request.resolved.project.as_ref()), &credential).await?;
    let principal = authenticator
        .confirm(&credential, &facts, request.call.source)?
        .for_resource(request.resolved.route.mcp_resource())?;
    Ok((principal, facts))
}

async fn evaluate_aside(
    request: &Request,
    authenticator: &Authenticator,
    source: &mut impl FactSource,
    known: (Principal, Facts),
    (aside, work): (Arc<Aside>, Work),
) -> Result<Evaluated, Rejection> {
    let subject = known.0.identity().actor.subject.clone();
    let mut waiting = pin!(aside.turn(work, &subject));
    let (turn, (principal, facts)) = match waiting.as_mut().now_or_never() {
        Some(turn) => (turn?, known),
        // A revocation may have come during the wait.
        None => (waiting.await?, identify(request, authenticator, source).await?),
    };
    let decision = request.decide_aside(principal.identity(), &facts, turn).await?;
    Ok(Evaluated { principal, decision, facts })
}

impl FactSource for &FactLookup {
    async fn facts(&mut self, query: FactQuery, _: &PresentedCredential) -> Result<Facts, Reason> {
        Ok(FactLookup::facts(self, query).await.map_err(|_| Reason::DatabaseUnavailable)?.0)
    }
}
