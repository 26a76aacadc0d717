//! One request to the portal, from its route to its answer.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, to_bytes};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Parts;
use http::{Method, StatusCode};
use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use super::call::Call;
use super::callers::Believed;
use super::description::{Api, Operation};
use super::fields::Fields;
use super::handler::Reply;
use super::problem::Problem;
use super::searches;
use super::sending::{self, Content};
use crate::admin::authority::{self, Caller};
use crate::admin::roles::Terms;
use crate::audit::Audit;
use crate::config::serve::ServeSettings;
use crate::domain::audit::RequestId;
use crate::domain::circle::Administrators;
use crate::domain::identifier::ProjectId;
use crate::domain::imported_key::ImportedKeyPattern;
use crate::domain::pepper::Peppers;
use crate::domain::reason::Reason;
use crate::domain::{Invalid, address_voucher};
use crate::gate::evaluate::{Evaluated, evaluate};
use crate::gate::turns::{Busy, Size, Turns};
use crate::gate::{self, Request};
use crate::registry::portal::{self as routes, Endpoint};
use crate::registry::{Registry, RequestLine, Resolved, Unrouted};
use crate::store::lookup::FactLookup;
use crate::store::metrics::StoreMetrics;
use crate::store::pg::connect::{Connector, Target};
use crate::store::pg::database::Database;

const MAX_BODY_BYTES: usize = 16 * 1024;
const MAX_FILE_BYTES: usize = 256 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(5);
const VERIFY_TIMEOUT: Duration = Duration::from_secs(5);
/// Requests whose caller is not known yet. None of them waits for its client.
const MAX_VERIFYING: usize = 512;

pub struct Portal {
    routes: Registry,
    believed: Arc<Believed>,
    api: Api,
    pub lookup: FactLookup,
    pub connector: Arc<Connector>,
    peppers: Peppers,
    imported_keys: Option<Arc<ImportedKeyPattern>>,
    verifying: Semaphore,
    /// Each kind of work queues apart, so that no search delays a revocation.
    searches: Turns,
    reads: Turns,
    writes: Turns,
}

impl Portal {
    /// Waits for no connection.
    pub fn new(
        settings: &ServeSettings,
        administrators: &Administrators,
        believed: Arc<Believed>,
    ) -> anyhow::Result<Self> {
        let connector = || Connector::new(settings.database.clone(), Target::Primary);
        let database = Database::unchecked(connector()?)?.following_promotions();
        let routes = Registry::default().with_portal(administrators)?;
        let turns = || Turns::new(Size { turns: 4, places: 512 }, Size { turns: 2, places: 32 });
        Ok(Self {
            api: Api::new(&routes),
            routes,
            believed,
            lookup: FactLookup::start(database, &StoreMetrics::register(&mut Default::default())),
            connector: Arc::new(connector()?),
            peppers: settings.credentials.peppers.clone(),
            imported_keys: settings.credentials.imported_keys.clone().map(Arc::new),
            verifying: Semaphore::new(MAX_VERIFYING),
            searches: turns(),
            reads: turns(),
            writes: turns(),
        })
    }

    pub async fn answer(self: Arc<Self>, head: Parts, body: Body) -> Reply<Response> {
        let request = Arc::new(self.resolve(&head)?);
        if routes::endpoint(&request.resolved.route) == Some(Endpoint::Description) {
            return Ok(([(CONTENT_TYPE, "application/json")], self.api.document.clone()).into_response());
        }
        let Operation { endpoint, fields, .. } = self.operation(&request.resolved)?;
        let admitted = self.admit(&request).await?;
        let turns = match endpoint {
            Endpoint::Search(_) => &self.searches,
            Endpoint::Write(_) => &self.writes,
            _ => &self.reads,
        };
        let place = turns.join(&admitted.principal.identity().actor.subject)?;
        let fields = Fields::read(fields, &request.resolved, &head, &read_body(*endpoint, &head, body).await?)?;
        let mut waiting = pin!(place.turn());
        // The caller may be revoked during a wait.
        let (turn, Evaluated { principal, decision, facts }) = match waiting.as_mut().now_or_never() {
            Some(turn) => (turn?, admitted),
            None => (waiting.await?, self.admit(&request).await?),
        };
        let call = Call {
            connector: self.connector.clone(),
            peppers: self.peppers.clone(),
            imported_keys: self.imported_keys.clone(),
            asking: Caller::Portal(request.clone(), self.believed.now()),
            idempotency_key: head
                .headers
                .get("idempotency-key")
                .map(|key| String::from_utf8_lossy(key.as_bytes()).into()),
            caller: principal.identity().clone(),
            held: Terms::deciding(&decision),
            is_administrator: decision.reason() == Reason::PortalAdministrator,
            is_in_project: request.resolved.project.is_some(),
            now: facts.read_at,
            deadline: Instant::now() + searches::DEADLINE,
            session: Default::default(),
            audit: Default::default(),
        };
        let request_id = head.headers.get("x-request-id").and_then(|id| RequestId::accept(id.to_str().ok()?));
        // A client that hangs up ends no statement, so the turn must last as long as the work does.
        let work = async move { Ok(sending::send(self.run(&request, request_id, call, fields).await?, turn)) };
        tokio::spawn(work).await.map_err(Problem::failed)?
    }

    /// Of the request's headers, only `Authorization` and the gate's voucher say anything about the caller.
    fn resolve(&self, head: &Parts) -> Reply<Request> {
        let target = head.uri.path_and_query().map_or("", |target| target.as_str());
        let line = RequestLine { method: head.method.as_str(), target, ..RequestLine::default() };
        let resolved = self.routes.resolve(&line).map_err(|unrouted| match unrouted {
            Unrouted::Invalid(why) => Invalid::new(why).into(),
            _ => Problem::no_route(),
        })?;
        let sent = head.headers.get_all(AUTHORIZATION).iter();
        let headers = sent.map(|value| ("authorization".to_owned(), value.as_bytes().to_vec())).collect();
        let mut request = Request::new(resolved, &line, gate::Call::direct(headers, Default::default()));
        let voucher = head.headers.get(address_voucher::HEADER).and_then(|value| value.to_str().ok());
        request.call.source =
            voucher.and_then(|it| address_voucher::read(&self.peppers, &request.offered, it, Timestamp::now()));
        Ok(request)
    }

    fn operation(&self, resolved: &Resolved) -> Reply<&Operation> {
        self.api.operations.get(&resolved.route.operation).ok_or_else(Problem::no_route)
    }

    async fn admit(&self, request: &Request) -> Reply<Evaluated> {
        let _slot = self.verifying.try_acquire().map_err(|_| Busy)?;
        let authenticator = self.believed.now();
        let evaluated = timeout(VERIFY_TIMEOUT, evaluate(request, &authenticator, &mut &self.lookup)).await;
        let evaluated = evaluated.map_err(|_| Reason::Cancelled)?.map_err(|rejection| rejection.reason)?;
        if evaluated.decision.allows() { Ok(evaluated) } else { Err(evaluated.decision.reason().into()) }
    }

    async fn run(
        &self,
        request: &Request,
        request_id: Option<RequestId>,
        call: Call,
        fields: Fields,
    ) -> Reply<Content> {
        let (Operation { endpoint, handler, .. }, call) = (self.operation(&request.resolved)?, Arc::new(call));
        let running = (handler.run)(call.clone(), fields);
        let answer = match endpoint {
            Endpoint::Search(_) => match timeout_at(
                call.deadline + Duration::from_secs(1),
                Audit::all_finishing_by(call.deadline, running),
            )
            .await
            {
                Ok(answer) if answer.is_ok() || Instant::now() < call.deadline => answer,
                _ => {
                    let message = "the search took too long; narrow it to a shorter period";
                    Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too_slow", message))
                }
            },
            _ => running.await,
        };
        if let (Endpoint::Write(_), Some(why)) = (endpoint, answer.as_ref().err().and_then(Problem::refusal)) {
            let (actor, resolved) = (&call.caller.actor, &request.resolved);
            let (subject, operation) = (actor.subject.to_string(), resolved.route.operation.as_str());
            // The rule's words may quote the caller, so the audit does not have them.
            let project = resolved.project.as_ref().map(ProjectId::as_str);
            tracing::warn!(subject, operation, project, why, "a change was forbidden");
            if let Err(error) = authority::record_refusal(&self.connector, actor, resolved, request_id).await {
                tracing::error!(%error, subject, operation, "a refused change has no audit row");
            }
        }
        if let Some(call) = Arc::into_inner(call) {
            call.close().await;
        }
        answer
    }
}

/// Nothing waits for a body that a read has promised.
async fn read_body(endpoint: Endpoint, head: &Parts, body: Body) -> Result<Bytes, Invalid> {
    if matches!(head.method, Method::GET | Method::HEAD) {
        return Ok(Bytes::new());
    }
    let most = if endpoint.takes_a_file() { MAX_FILE_BYTES } else { MAX_BODY_BYTES };
    let body = timeout(BODY_TIMEOUT, to_bytes(body, most)).await.ok().and_then(Result::ok);
    let advice = if endpoint.takes_a_file() { "; a larger access file needs a database login" } else { "" };
    body.ok_or_else(|| Invalid(format!("send a body of at most {} KiB, within 5 seconds{advice}", most / 1024)))
}
