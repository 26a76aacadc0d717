//! `/v1alpha1/dataplanes`: a simulated fleet that syncs every few seconds.

use axum::Json;
use axum::extract::State;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

use super::api::Shared;
use super::policies::Store;
use super::policy_document::API_VERSION;

pub struct Node {
    pub id: &'static str,
    sync_seconds: i64,
    /// An outdated node rejects a rule, and stays on the last generation that it could apply.
    outdated: bool,
}

pub const NODES: [Node; 4] = [
    Node { id: "gateway-us-east-1a", sync_seconds: 11, outdated: false },
    Node { id: "gateway-us-east-1b", sync_seconds: 13, outdated: false },
    Node { id: "gateway-eu-west-1a", sync_seconds: 17, outdated: false },
    Node { id: "gateway-ap-south-1a", sync_seconds: 29, outdated: true },
];

pub async fn list(State(store): State<Shared<Store>>) -> Json<Value> {
    let store = store.read().await;
    let now = Timestamp::now();
    let nodes: Map<_, _> = NODES.iter().map(|node| (node.id.to_owned(), node.report(&store, now))).collect();
    Json(json!({
        "generation": store.generation_at(now),
        "apiVersions": [API_VERSION],
        "dataplanes": nodes,
    }))
}

impl Node {
    fn report(&self, store: &Store, now: Timestamp) -> Value {
        let last_sync = now.as_second() - now.as_second() % self.sync_seconds;
        let last_seen = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(last_sync);
        if !self.outdated {
            return json!({
                "apiVersions": [API_VERSION],
                "generation": store.generation_at(last_seen),
                "lastSeen": last_seen,
            });
        }
        json!({
            "apiVersions": [API_VERSION],
            "generation": "5be1c07a93d4",
            "lastSeen": last_seen,
            "rejections": [{
                "policy": "support",
                "rule": "mask-customer-data",
                "reason": "this gateway version does not support sensitiveData rules",
            }],
        })
    }
}
