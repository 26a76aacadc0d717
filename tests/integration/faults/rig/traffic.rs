//! Requests through Envoy, and what each client saw.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::callers::{Caller, Standing};
use crate::support::*;

/// Ties what the backend saw to what the client did. No approval binds this header.
pub const NUMBER_HEADER: &str = "x-correlation-id";

/// Bounds the open files, while requests wait for a database that hangs.
const MAX_OPEN_REQUESTS: u32 = 400;

#[derive(Clone, Debug)]
pub struct Exchange {
    pub number: u64,
    pub caller: Caller,
    pub began: Instant,
    pub ended: Instant,
    pub outcome: Outcome,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Answered {
        status: u16,
        body: String,
        request_id: String,
        approval_id: Option<String>,
    },
    /// The client hung up, as it meant to.
    HungUp,
    Broken(#[allow(dead_code, reason = "shown with a violation")] String),
}

pub struct Traffic {
    client: reqwest::Client,
    envoy_url: String,
    next_number: AtomicU64,
    open_requests: Arc<Semaphore>,
    exchanges: Mutex<BTreeMap<u64, Exchange>>,
}

impl Traffic {
    pub fn through(envoy: &Envoy) -> Arc<Self> {
        Arc::new(Self {
            client: http_client().build().unwrap(),
            envoy_url: envoy.url(""),
            next_number: AtomicU64::new(0),
            open_requests: Arc::new(Semaphore::new(MAX_OPEN_REQUESTS as usize)),
            exchanges: Mutex::default(),
        })
    }

    /// The request goes on, and is noted, even if nobody waits for it. It gives up after `patience`.
    pub async fn begin(self: &Arc<Self>, caller: Caller, patience: Option<Duration>) -> JoinHandle<Exchange> {
        let (traffic, slot) = (self.clone(), self.open_requests.clone().acquire_owned().await.unwrap());
        tokio::spawn(async move {
            let (number, began) = (traffic.next_number.fetch_add(1, Relaxed), Instant::now());
            let outcome = match timeout(patience.unwrap_or(Duration::MAX), traffic.send(&caller, number)).await {
                Ok(answer) => answer.unwrap_or_else(|error| Outcome::Broken(format!("{error:?}"))),
                Err(_) => Outcome::HungUp,
            };
            let exchange = Exchange { number, caller, began, ended: Instant::now(), outcome };
            traffic.exchanges.lock().unwrap().insert(number, exchange.clone());
            drop(slot);
            exchange
        })
    }

    /// Envoy shares requests that come at once among the gates.
    pub async fn at_once(self: &Arc<Self>, callers: Vec<Caller>) -> Vec<Exchange> {
        let mut requests = Vec::new();
        for caller in callers {
            requests.push(self.begin(caller, None).await);
        }
        join_all(requests).await.into_iter().flatten().collect()
    }

    pub fn any(&self, is_wanted: impl Fn(&Exchange) -> bool) -> bool {
        self.exchanges.lock().unwrap().values().rev().any(is_wanted)
    }

    /// Those that have ended, in the order in which they began.
    pub fn exchanges(&self, is_wanted: impl Fn(&Exchange) -> bool) -> Vec<Exchange> {
        self.exchanges.lock().unwrap().values().filter(|it| is_wanted(it)).cloned().collect()
    }

    /// Waits for the open requests, and lets no other begin.
    pub async fn stop(&self) {
        self.open_requests.acquire_many(MAX_OPEN_REQUESTS).await.unwrap().forget();
    }

    async fn send(&self, caller: &Caller, number: u64) -> reqwest::Result<Outcome> {
        let url = format!("{}{}", self.envoy_url, caller.path);
        let request = match &caller.body {
            Some(body) => self.client.post(url).header("content-type", "application/json").body(body.clone()),
            None => self.client.get(url),
        };
        let response = request.bearer_auth(&caller.bearer).header(NUMBER_HEADER, number).send().await?;
        let header = |name: &str| response.headers().get(name).map(|value| value.to_str().unwrap().to_owned());
        let (request_id, approval_id) = (header("x-request-id").unwrap_or_default(), header("x-tollbook-approval-id"));
        let status = response.status().as_u16();
        Ok(Outcome::Answered { status, request_id, approval_id, body: response.text().await?.trim_end().to_owned() })
    }
}

impl Exchange {
    pub fn is_good(&self) -> bool {
        self.caller.standing == Standing::Good && !matches!(self.outcome, Outcome::HungUp)
    }

    pub fn is_success(&self) -> bool {
        self.status() == Some(200)
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self.status(), Some(400..500))
    }

    pub fn is_503(&self, error: &str) -> bool {
        matches!(&self.outcome, Outcome::Answered { status: 503, body, .. } if *body == format!(r#"{{"error":"{error}"}}"#))
    }

    pub fn status(&self) -> Option<u16> {
        match self.outcome {
            Outcome::Answered { status, .. } => Some(status),
            Outcome::HungUp | Outcome::Broken(_) => None,
        }
    }

    /// Envoy's, which an audit row repeats. Empty where no answer came.
    pub fn request_id(&self) -> &str {
        match &self.outcome {
            Outcome::Answered { request_id, .. } => request_id,
            Outcome::HungUp | Outcome::Broken(_) => "",
        }
    }

    /// The approval that the caller was told to wait for.
    pub fn held_for(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Answered { status: 403, approval_id, .. } => approval_id.as_deref(),
            _ => None,
        }
    }

    pub fn duration(&self) -> Duration {
        self.ended - self.began
    }
}

pub fn median(durations: impl IntoIterator<Item = Duration>) -> Duration {
    let mut durations: Vec<_> = durations.into_iter().collect();
    durations.sort();
    durations[durations.len() / 2]
}
