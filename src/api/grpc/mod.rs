//! The gRPC admin API. It only translates: the changes and listings are the command line's.

mod access;
mod approvals;
pub mod clients;
mod requests;
mod responses;
mod service;
mod turns;

pub mod proto {
    tonic::include_proto!("tollbook.admin.v1");

    /// For reflection.
    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("admin_descriptors");
}

use tokio::sync::SemaphorePermit;
use tonic::{Request, Response, Status};

use self::clients::Client;
use self::turns::Turns;
use crate::admin::change::{self, Caller, Change, Outcome};
use crate::domain::pepper::{Pepper, Peppers};
use crate::store::pg::connect::Connector;

/// Each call has a database connection to itself.
const MAX_RUNNING_CALLS: usize = 8;
/// A review can take minutes, so it has turns of its own and never keeps a revocation waiting.
const MAX_RUNNING_REVIEWS: usize = 2;

type Reply<T> = Result<Response<T>, Status>;

pub struct AdminApi {
    connector: Connector,
    peppers: Peppers,
    running: Turns,
    reviewing: Turns,
}

impl AdminApi {
    pub fn new(connector: Connector, peppers: Peppers) -> Self {
        Self { connector, peppers, running: Turns::new(MAX_RUNNING_CALLS), reviewing: Turns::new(MAX_RUNNING_REVIEWS) }
    }

    async fn apply<C: Change>(
        &self,
        Client(client): Client,
        conditions: Option<proto::Conditions>,
        change: C,
    ) -> Result<Outcome<C::Record>, Status> {
        let conditions = requests::conditions(conditions)?;
        let _turn = self.turn().await?;
        Ok(change::apply(&self.connector, Caller::Api(client), conditions, change).await?)
    }

    async fn turn(&self) -> Result<SemaphorePermit<'_>, Status> {
        self.running.take().await
    }

    async fn review_turn(&self) -> Result<SemaphorePermit<'_>, Status> {
        self.reviewing.take().await
    }

    fn pepper(&self) -> Result<Pepper, Status> {
        let unset = || Status::failed_precondition("the server has no TOLLBOOK_PEPPER, so it cannot make a token");
        self.peppers.current().cloned().ok_or_else(unset)
    }
}

fn reply<T>(message: impl Into<T>) -> Reply<T> {
    Ok(Response::new(message.into()))
}

/// Who is asking, as [`clients::AllowedClients`] found, and what.
fn open<T>(mut request: Request<T>) -> Result<(Client, T), Status> {
    let client = request.extensions_mut().remove().ok_or_else(|| Status::unauthenticated("the caller is not known"))?;
    Ok((client, request.into_inner()))
}
