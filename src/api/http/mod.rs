//! `tollbook portal`: the JSON API behind the portal's page.
//!
//! The gate has decided and audited each request already. The portal can make keys, so it trusts
//! none of that: it resolves the route, verifies the bearer and decides again, with the gate's code.

mod call;
mod description;
mod lanes;
mod problem;
mod reads;
mod searches;
mod server;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::Request;
use axum::response::Response;
use http::StatusCode;
use http::request::Parts;
use tokio::time::timeout;

use self::call::{Call, Fields};
use self::description::Description;
use self::lanes::Lanes;
use self::problem::Problem;
pub use self::server::serve;
use crate::authn::Authenticator;
use crate::config;
use crate::config::serve::ServeSettings;
use crate::domain::circle::Administrators;
use crate::domain::facts::{FactQuery, Facts};
use crate::domain::headers::Headers;
use crate::domain::pepper::Peppers;
use crate::domain::reason::Reason;
use crate::gate::{self, evaluate::evaluate};
use crate::registry::portal::{self as routes, Endpoint};
use crate::registry::{Registry, RequestLine, Resolved, Unrouted};
use crate::store::lookup::FactLookup;
use crate::store::metrics::StoreMetrics;
use crate::store::pg::connect::{Connector, Target};
use crate::store::pg::database::Database;

const MAX_BODY_BYTES: usize = 16 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(5);
const VERIFY_TIMEOUT: Duration = Duration::from_secs(5);

type Reply = Result<Response, Problem>;

struct Portal {
    routes: Registry,
    description: Description,
    administrators: Administrators,
    authenticator: Authenticator,
    lookup: FactLookup,
    connector: Connector,
    peppers: Peppers,
    lanes: Lanes,
}

impl Portal {
    /// Waits for no connection.
    fn new(settings: &ServeSettings) -> anyhow::Result<Self> {
        let administrators = config::portal::administrators()?;
        let authenticator = Authenticator::new(&settings.credentials, &[])?;
        if let Some(oidc) = authenticator.oidc() {
            oidc.keep_keys_fresh();
        }
        let connector = || Connector::new(settings.database.clone(), Target::Primary);
        let database = Database::unchecked(connector()?)?.following_promotions();
        Ok(Self {
            routes: Registry::default().with_portal(&administrators)?,
            description: Description::load()?,
            administrators,
            authenticator,
            lookup: FactLookup::start(database, &StoreMetrics::register(&mut Default::default())),
            connector: connector()?,
            peppers: settings.credentials.peppers.clone(),
            lanes: Lanes::new(),
        })
    }

    async fn answer(self: Arc<Self>, request: Request) -> Reply {
        let (head, body) = request.into_parts();
        let resolved = self.resolve(&head)?;
        let endpoint = routes::endpoint(&resolved.route).ok_or_else(Problem::no_route)?;
        if resolved.requirement().is_none() {
            return if endpoint == Endpoint::Description {
                Ok(description::response())
            } else {
                Err(Problem::no_route())
            };
        }
        let verifying = timeout(VERIFY_TIMEOUT, self.admit(&head, &resolved));
        let (caller, decision, now) = verifying.await.unwrap_or(Err(Reason::Cancelled))?;

        let body = timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await.ok().and_then(Result::ok);
        let body = body.ok_or_else(|| {
            Problem::new(StatusCode::BAD_REQUEST, "invalid_request", "send a body of at most 16 KiB, within 5 seconds")
        })?;
        let fields = Fields::read(&head, &body, self.description.names(&resolved.route.operation))?;
        let is_administrator = decision.reason() == Reason::PortalAdministrator;
        let call = Call { resolved, caller, is_administrator, decision, now, fields };

        let turn = self.lanes.enter(endpoint, &call.caller.actor.subject).await?;
        // A client that hangs up ends no statement, so the turn must last as long as the work does.
        let work = tokio::spawn(async move {
            let _turn = turn;
            match endpoint {
                Endpoint::Search(search) => searches::answer(&self, search, &call).await,
                Endpoint::Read(read) => reads::answer(&self, read, &call).await,
                Endpoint::Write(write) => {
                    writes::answer(&self, write, &call).await.inspect_err(|problem| problem.log_if_forbidden(&call))
                }
                Endpoint::Page | Endpoint::Description => Err(Problem::no_route()),
            }
        });
        work.await.map_err(Problem::failed)?
    }

    fn resolve(&self, head: &Parts) -> Result<Resolved, Problem> {
        let target = head.uri.path_and_query().map_or("", |target| target.as_str());
        let line = RequestLine { method: head.method.as_str(), target, ..RequestLine::default() };
        self.routes.resolve(&line).map_err(|unrouted| match unrouted {
            Unrouted::NotFound => Problem::no_route(),
            Unrouted::Invalid(why) => Problem::new(StatusCode::BAD_REQUEST, "invalid_request", why),
        })
    }

    /// Of the request's headers, only `Authorization` says anything about the caller.
    async fn admit(&self, head: &Parts, resolved: &Resolved) -> Result<call::Admitted, Reason> {
        let sent = head.headers.get_all(http::header::AUTHORIZATION).iter();
        let headers: Headers = sent.map(|value| ("authorization".to_owned(), value.as_bytes().to_vec())).collect();
        let request = gate::Request::new(
            resolved.clone(),
            &RequestLine::default(),
            gate::Call::direct(headers, Default::default()),
        );
        let evaluated = evaluate(&request, &self.authenticator, &mut &self.lookup).await;
        let gate::evaluate::Evaluated { principal, decision, facts } =
            evaluated.map_err(|rejection| rejection.reason)?;
        if !decision.allows() {
            return Err(decision.reason());
        }
        Ok((principal.identity().clone(), decision, facts.read_at))
    }

    async fn facts(&self, query: FactQuery) -> Result<Facts, Reason> {
        Ok(self.lookup.facts(query).await.map_err(|_| Reason::DatabaseUnavailable)?.0)
    }
}
