//! Authenticate, look up, decide. The gate, the portal, a change's transaction and `explain` all do that here,
//! and differ only in where the facts come from.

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
    let credential = authenticator.present(&request.offered, request.call.source).await?;
    let facts = source.facts(credential.query(request.resolved.project.as_ref()), &credential).await?;
    let principal = authenticator
        .confirm(&credential, &facts, request.call.source)?
        .for_resource(request.resolved.route.mcp_resource())?;
    let decision = request.decide(principal.identity(), &facts);
    Ok(Evaluated { principal, decision, facts })
}

impl FactSource for &FactLookup {
    async fn facts(&mut self, query: FactQuery, _: &PresentedCredential) -> Result<Facts, Reason> {
        Ok(FactLookup::facts(self, query).await.map_err(|_| Reason::DatabaseUnavailable)?.0)
    }
}
