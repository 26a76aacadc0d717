//! Open streams whose keys are revoked during a fault, and the checker's promise that none outlives its right.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::{RUNS, Rig};
use crate::support::*;

/// Enough that each gate watches some.
const AT_ONCE: usize = 4;

#[derive(Clone, Debug)]
#[allow(dead_code, reason = "the name is for the failure's message")]
pub struct Outlived {
    pub key: String,
    /// From the revocation to the last byte that its client got.
    pub by: Duration,
    bound: Duration,
}

pub struct Streams<'r> {
    rig: &'r Rig,
    envoy: Envoy,
    _backend: Backend,
    seen: Mutex<Vec<Outlived>>,
}

impl<'r> Streams<'r> {
    pub async fn start(rig: &'r Rig) -> Self {
        rig.stack.grant("default", "api_app:streamer", "viewer").await;
        let backend = Backend::serving(axum::Router::new().fallback(endless_events)).await;
        let envoy = rig.gates().iter().fold(Envoy::builder(), |envoy, gate| envoy.authz(gate.address));
        let envoy = envoy.variables(&rig.stack.variables).start(backend.address, backend.address).await;
        Self { rig, envoy, _backend: backend, seen: Mutex::default() }
    }

    /// Opens some, begins the fault, revokes their key, and reads each until it ends or is well past `bound`.
    pub async fn revoke_during(&self, key: &str, accept: &str, bound: Duration, fault: impl AsyncFnOnce()) {
        let token = self.rig.stack.issue_key_with_id("api_app:streamer", key).await;
        let open = async || {
            let request = self.envoy.request("GET", RUNS).bearer_auth(&token).header("accept", accept);
            request.timeout(Duration::from_secs(300)).send().await.ok().filter(|it| it.status() == 200)
        };
        let streams = join_all([(); AT_ONCE].map(|()| eventually_some("a stream opens", open))).await;
        fault().await;
        self.rig.stack.admin(&["key", "revoke", key]).await;
        let revoked = Instant::now();
        let read = async |mut stream: reqwest::Response| {
            let mut by = Duration::ZERO;
            while by <= bound && matches!(stream.chunk().await, Ok(Some(_))) {
                by = revoked.elapsed();
            }
            Outlived { key: key.to_owned(), by, bound }
        };
        let ended = join_all(streams.into_iter().map(read)).await;
        println!("{key}: the last byte came after {:?}", ended.iter().map(|it| it.by).max());
        self.seen.lock().unwrap().extend(ended);
    }

    pub fn violations(&self) -> Vec<Outlived> {
        self.seen.lock().unwrap().iter().filter(|it| it.by > it.bound).cloned().collect()
    }
}
