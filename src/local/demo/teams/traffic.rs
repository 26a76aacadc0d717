//! The sample teams' requests, which go through Envoy and the gate like anyone's.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use reqwest::{Client, RequestBuilder, Response};
use serde_json::json;

use super::cast::{Call, Cast};

const ASK_AGAIN_SECONDS: u64 = 20;

pub struct Traffic {
    pub client: Client,
    pub origin: String,
    /// By a key's id or a person's name.
    pub tokens: HashMap<String, String>,
    pub cast: Cast,
}

impl Traffic {
    /// Leaves some approvals decided, some waiting, and a role that will end.
    pub async fn begin(&self) -> Result<()> {
        let contractor = self.request("ada", Method::PUT, "/tollbook/v1/projects/payments/roles/user:sso:kenji");
        let grant = json!({ "role": "operator", "expires": "5d", "reason": "Contractor, for the refunds migration" });
        contractor.json(&grant).send().await?.error_for_status()?;

        for ask in &self.cast.asks {
            let held = self.send(ask).await?;
            let id = held.headers().get("x-tollbook-approval-id").context("a sample agent was not held")?.to_str()?;
            let Some((decision, reason)) = &ask.decision else { continue };
            let path = format!("/tollbook/v1/projects/{}/approvals/{id}/{decision}", ask.project()?);
            let decide = self.request("grace", Method::POST, &path).json(&json!({ "reason": reason }));
            decide.send().await?.error_for_status()?;
            self.send(ask).await?;
        }
        Ok(())
    }

    /// Whatever the answers are: the user is invited to revoke keys and to kill servers.
    pub async fn go_on(self) {
        for second in 1_u64.. {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let habits = self.cast.habits.iter().filter(|call| call.goes_on() && second.is_multiple_of(call.every));
            let is_time_to_ask = second.is_multiple_of(ASK_AGAIN_SECONDS);
            let asks = self.cast.asks.iter().filter(|ask| is_time_to_ask && ask.decision.is_none());
            let due: Vec<_> = habits.chain(asks).collect();
            for call in due {
                self.send(call).await.ok();
            }
        }
    }

    async fn send(&self, call: &Call) -> Result<Response> {
        let (method, path) = call.method_and_path()?;
        let mut request = self.request(&call.by, method, path);
        if let Some(body) = call.body() {
            request = request.json(&body);
        }
        Ok(request.send().await?)
    }

    fn request(&self, by: &str, method: Method, path: &str) -> RequestBuilder {
        let token = self.tokens.get(by).map_or("wrong", String::as_str);
        self.client.request(method, format!("{}{path}", self.origin)).bearer_auth(token)
    }
}
