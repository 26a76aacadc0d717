//! Who asks for a change, and whether they may.
//!
//! This is settled inside the change's transaction, under the lock that every revocation takes too. So however
//! long a request has waited, it is never carried out on a right that has been taken away.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::timeout;
use uuid::Uuid;

use super::roles::Terms;
use super::session::Session;
use super::{AdminError, people};
use crate::authn::{Authenticator, PresentedCredential, Recalled};
use crate::domain::audit::{Actor, RequestId};
use crate::domain::facts::{FactQuery, Facts};
use crate::domain::identifier::ProjectId;
use crate::domain::identity::Identity;
use crate::domain::reason::Reason;
use crate::domain::subject::{Subject, SubjectType};
use crate::gate::Request;
use crate::gate::evaluate::{Evaluated, FactSource, evaluate};
use crate::registry::Resolved;
use crate::store::lookup;
use crate::store::pg::connect::Connector;

/// Other changes wait meanwhile, and a token's issuer may be slow.
const EVALUATION_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub enum Caller {
    /// Known by the database login, whose rights decide.
    CommandLine,
    /// Known by the identity in a client certificate that the server allows.
    Api(Subject),
    /// Whoever sent this request, if its route lets them pass.
    Portal(Arc<Request>, Arc<Authenticator>),
}

/// Somebody whom the portal's policy has let make this change. Only [`Caller::authorize`] makes one.
#[derive(Clone)]
pub(super) struct Delegate {
    identity: Identity,
    pub recalled: Recalled,
    held: Option<Terms>,
    is_administrator: bool,
}

impl Delegate {
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn is_administrator(&self) -> bool {
        self.is_administrator
    }

    /// Their role in the project. `None` for an administrator of the portal, whom nothing outranks, and on the few
    /// routes that take anyone who is signed in, where the command itself says who may.
    pub fn held(&self) -> Option<Terms> {
        self.held
    }

    pub fn reach(&self) -> Reach<'_> {
        Reach { identity: &self.identity, held: self.held }
    }
}

/// What bounds all that somebody hands out. It allows nothing, so a read can have one, to tell what would be refused.
#[derive(Clone, Copy)]
pub struct Reach<'a> {
    pub identity: &'a Identity,
    pub held: Option<Terms>,
}

impl Reach<'_> {
    /// The end of their role, or of a program's key, which may have been handed out for one shift.
    pub fn ends_at(&self) -> Option<Timestamp> {
        let key = self.identity.key_expires_at.filter(|_| self.identity.actor.subject.kind() != SubjectType::User);
        self.held?.expires_at.into_iter().chain(key).min()
    }
}

/// The gate's row says only that the request was admitted, so a change that is refused after that gets one of its own.
pub async fn record_refusal(
    connector: &Connector,
    Actor { subject, authentication_id }: &Actor,
    Resolved { route, project, .. }: &Resolved,
    request_id: Option<RequestId>,
) -> Result<(), AdminError> {
    let (request_id, project) = (request_id.as_ref().map(RequestId::as_str), project.as_ref().map(ProjectId::as_str));
    let (operation, kind, authentication) = (route.operation.as_str(), subject.kind().as_str(), &**authentication_id);
    let sql = "SELECT ql3.record_refused_change($1, $2, $3, $4, $5, $6, $7)";
    Session::commit_alone(
        connector,
        sql,
        &[&Uuid::now_v7(), &request_id, &operation, &project, &kind, &subject.id(), &authentication],
    )
    .await
}

impl Caller {
    /// Returns the actor, and the name of its way in.
    pub(super) async fn authorize(
        self,
        mut session: &Session,
        on_behalf_of: Option<&Subject>,
    ) -> Result<(Subject, &'static str, Option<Delegate>), AdminError> {
        match self {
            Self::CommandLine => {
                let id: String = session.row("SELECT 'db:' || session_user", &[]).await?.try_get(0)?;
                Ok((Subject::new(SubjectType::System, &id)?, "admin:cli", None))
            }
            Self::Api(client) => {
                for subject in on_behalf_of.into_iter().chain([&client]) {
                    people::check_enabled(session, subject).await?;
                }
                Ok((client, "admin:api", None))
            }
            Self::Portal(request, authenticator) => {
                let evaluated = timeout(EVALUATION_TIMEOUT, evaluate(&request, &authenticator, &mut session)).await;
                let evaluated = evaluated.unwrap_or(Err(Reason::Cancelled.into()));
                let Evaluated { principal, decision, .. } = evaluated.map_err(|it| AdminError::Denied(it.reason))?;
                if !decision.allows() {
                    return Err(AdminError::Denied(decision.reason()));
                }
                let identity = principal.identity().clone();
                let held = Terms::deciding(&decision);
                let is_administrator = decision.reason() == Reason::PortalAdministrator;
                let (subject, recalled) = (identity.actor.subject.clone(), principal.to_recall(request.call.source));
                Ok((subject, "admin:portal", Some(Delegate { identity, recalled, held, is_administrator })))
            }
        }
    }
}

impl FactSource for &Session {
    async fn facts(&mut self, query: FactQuery, _: &PresentedCredential) -> Result<Facts, Reason> {
        self.facts_for(query).await.map_err(|_| Reason::DatabaseUnavailable)
    }
}

impl Session {
    pub(super) async fn facts_for(&self, query: FactQuery) -> Result<Facts, AdminError> {
        let found = self.bounded(lookup::in_transaction(self.client(), query)).await?;
        found.ok_or_else(|| AdminError::Failed("the lookup gave no row".into()))
    }
}
