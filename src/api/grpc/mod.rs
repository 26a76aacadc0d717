//! The gRPC admin API. It only translates: the commands and listings are the command line's.

mod access;
mod approvals;
pub mod clients;
mod requests;
mod responses;
mod service;

pub mod proto {
    tonic::include_proto!("tollbook.admin.v1");

    /// For reflection.
    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("admin_descriptors");
}

use tonic::{Request, Response, Status};

use self::clients::Client;
use crate::admin::authority::Caller;
use crate::admin::change::{Change, Order, Outcome};
use crate::admin::session::{self, Session};
use crate::admin::{AdminError, people};
use crate::domain::pepper::Peppers;
use crate::gate::turns::{Busy, Size, Turn, Turns};
use crate::store::pg::connect::Connector;

type Reply<T> = Result<Response<T>, Status>;

pub struct AdminApi {
    connector: Connector,
    peppers: Peppers,
    calls: Turns,
    /// A review can take minutes, so it has turns of its own and never keeps a revocation waiting.
    reviews: Turns,
}

impl AdminApi {
    pub fn new(connector: Connector, peppers: Peppers) -> Self {
        let turns = |all, each| Turns::new(Size { turns: all, places: 1_024 }, Size { turns: each, places: 264 });
        Self { connector, peppers, calls: turns(8, 6), reviews: turns(3, 2) }
    }

    async fn apply<C: Change>(
        &self,
        Client(client): Client,
        conditions: Option<proto::Conditions>,
        change: C,
    ) -> Result<Outcome<C::Record>, Status> {
        let (conditions, pepper) = (requests::conditions(conditions)?, self.peppers.current().cloned());
        let _turn = self.calls.join(&client)?.turn().await?;
        Ok(change
            .carry_out(Order { connector: &self.connector, caller: Caller::Api(client), conditions, pepper })
            .await?)
    }

    async fn read<T>(
        &self,
        Client(client): Client,
        reading: impl AsyncFnOnce(&Session) -> Result<T, AdminError>,
    ) -> Result<T, Status> {
        let _turn = self.calls.join(&client)?.turn().await?;
        let checked = async move |session: &Session| {
            people::check_enabled(session, &client).await?;
            reading(session).await
        };
        Ok(session::read(&self.connector, checked).await?)
    }

    async fn review_turn(&self, Client(client): Client) -> Result<Turn, Status> {
        let turn = self.reviews.join(&client)?.turn().await?;
        session::read(&self.connector, async move |session| people::check_enabled(session, &client).await).await?;
        Ok(turn)
    }
}

impl From<Busy> for Status {
    fn from(Busy: Busy) -> Self {
        Self::resource_exhausted("too many calls at once; nothing was changed, so try again")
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
