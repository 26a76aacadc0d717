//! The portal's API from the other side, for commands that have no database login.
//!
//! It knows no command. Each says which endpoint carries it, and the portal's own table of routes does the rest.

mod addressing;
mod answers;
mod browser;
mod origin;
mod provider;
pub mod sign_in;
pub mod stored;

use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::answers::Answer;
pub use self::origin::{Origin, Trust};
use self::stored::Store;
use crate::admin::AdminError;
use crate::admin::api_request::ApiRequest;
use crate::admin::change::{Conditions, Effect, IdempotencyKey, Outcome};
use crate::domain::secret::Secret;

/// Longer than the portal lets a request wait and then run.
const TIMEOUT: Duration = Duration::from_secs(90);

pub enum Credential {
    /// An API key, or a CI job's token.
    Given(Secret),
    /// What `tollbook login` left.
    Stored(Store),
}

pub struct Client {
    origin: Origin,
    http: reqwest::Client,
    credential: Credential,
    /// Is told what the user might not expect.
    note: fn(&str),
}

impl Client {
    pub fn new(origin: Origin, trust: &Trust, credential: Credential, note: fn(&str)) -> anyhow::Result<Self> {
        Ok(Self { http: trust.client(origin.url(), TIMEOUT)?, origin, credential, note })
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub async fn ask<T: DeserializeOwned>(&self, request: ApiRequest) -> Result<T, AdminError> {
        answers::parse(&self.download(request).await?)
    }

    pub async fn download(&self, request: ApiRequest) -> Result<Answer, AdminError> {
        self.send(&self.address(request).await?, None).await
    }

    pub async fn change<T: DeserializeOwned>(
        &self,
        request: ApiRequest,
        conditions: &Conditions,
    ) -> Result<Outcome<T>, AdminError> {
        #[derive(Deserialize)]
        struct Besides {
            effect: Effect,
            notes: Vec<String>,
            token: Option<String>,
        }
        let addressed = self.address(request.and(conditions)).await?;
        let answer = self.send(&addressed, conditions.idempotency_key.as_ref()).await?;
        let unconfirmed = |error: AdminError| AdminError::Unconfirmed(error.to_string());
        let Besides { effect, notes, token } = answers::parse(&answer).map_err(unconfirmed)?;
        let record = answers::parse(&answer).map_err(unconfirmed)?;
        Ok(Outcome { effect, record, token: token.map(Secret::from), notes })
    }

    async fn send(
        &self,
        request: &addressing::Addressed,
        idempotency_key: Option<&IdempotencyKey>,
    ) -> Result<Answer, AdminError> {
        let send = async |token: &Secret| {
            let url = format!("{}{}", self.origin, request.target);
            let mut sending = self.http.request(request.method.clone(), url).bearer_auth(token.expose());
            if request.method != Method::GET {
                sending = sending.json(&request.body);
            }
            if let Some(key) = idempotency_key {
                sending = sending.header("idempotency-key", key.as_str());
            }
            sending.send().await.map_err(|error| answers::lost(self, request, error))
        };
        let response = match &self.credential {
            Credential::Given(token) => send(token).await?,
            Credential::Stored(store) => {
                let expired = |error: anyhow::Error| AdminError::Failed(format!("{error:#}"));
                let token = store.token_for(&self.origin, None).await.map_err(expired)?;
                let response = send(&token).await?;
                // Nothing was done. A token that was signed out, or that only our clock takes for good, can be renewed.
                match response.status() {
                    http::StatusCode::UNAUTHORIZED => {
                        send(&store.token_for(&self.origin, Some(&token)).await.map_err(expired)?).await?
                    }
                    _ => response,
                }
            }
        };
        answers::read(self, request, response).await
    }
}
