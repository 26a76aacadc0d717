//! `/v1alpha1/policies`. A document is kept as the text that was sent, so unknown fields and
//! integers of any size come back as they went in.

use std::collections::BTreeMap;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::api::{ApiError, Shared};
use super::policy_document;

const MOST_POLICIES: usize = 500;
const LARGEST_DOCUMENT: usize = 64 * 1024;
const SAMPLES: &str = include_str!("sample_policies.json");

#[derive(Default)]
pub struct Store {
    policies: BTreeMap<String, Stored>,
    generation: String,
    previous_generation: String,
    changed_at: Timestamp,
}

#[derive(Serialize)]
struct Stored {
    name: String,
    policy: Box<RawValue>,
    updated_at: Timestamp,
}

#[derive(Serialize)]
struct Listing<'a> {
    generation: &'a str,
    writable: bool,
    policies: Vec<&'a Stored>,
}

pub async fn list(State(store): State<Shared<Store>>) -> Response {
    let store = store.read().await;
    let listing =
        Listing { generation: &store.generation, writable: true, policies: store.policies.values().collect() };
    Json(listing).into_response()
}

pub async fn save(
    State(store): State<Shared<Store>>,
    Path(name): Path<String>,
    body: Bytes,
) -> Result<StatusCode, ApiError> {
    if body.len() > LARGEST_DOCUMENT {
        return Err(ApiError::invalid(format!("a policy may have at most {LARGEST_DOCUMENT} bytes")));
    }
    let policy: Box<RawValue> = serde_json::from_slice(&body).map_err(ApiError::invalid)?;
    policy_document::check(&name, &policy).map_err(|error| ApiError::invalid(format!("{error:#}")))?;
    let mut store = store.write().await;
    if store.policies.len() >= MOST_POLICIES && !store.policies.contains_key(&name) {
        return Err(ApiError::invalid(format!(
            "the sample backend holds at most {MOST_POLICIES} policies; delete one first"
        )));
    }
    store.put(name, policy, Timestamp::now());
    Ok(StatusCode::NO_CONTENT)
}

pub async fn delete(State(store): State<Shared<Store>>, Path(name): Path<String>) -> Result<StatusCode, ApiError> {
    let mut store = store.write().await;
    if store.policies.remove(&name).is_none() {
        return Err(ApiError::not_found(format!("there is no policy named {name}")));
    }
    store.advance(Timestamp::now());
    Ok(StatusCode::NO_CONTENT)
}

impl Store {
    #[expect(clippy::expect_used, reason = "the samples are compiled in, and a test reads them")]
    pub fn sample(now: Timestamp) -> Self {
        let samples: BTreeMap<String, Box<RawValue>> =
            serde_json::from_str(SAMPLES).expect("the sample policies are JSON");
        let mut store = Self::default();
        for ((name, policy), hours) in samples.into_iter().zip([410, 216, 97, 52, 26, 3]) {
            store.put(name, policy, now - SignedDuration::from_hours(hours));
        }
        store
    }

    /// What a node that synced at `time` was given. Only the last change is remembered.
    pub fn generation_at(&self, time: Timestamp) -> &str {
        if time < self.changed_at { &self.previous_generation } else { &self.generation }
    }

    fn put(&mut self, name: String, policy: Box<RawValue>, updated_at: Timestamp) {
        self.policies.insert(name.clone(), Stored { name, policy, updated_at });
        self.advance(updated_at);
    }

    fn advance(&mut self, now: Timestamp) {
        let mut digest = Sha256::new();
        for stored in self.policies.values() {
            digest.update(stored.policy.get());
        }
        let mut generation = hex::encode(digest.finalize());
        generation.truncate(12);
        self.previous_generation = std::mem::replace(&mut self.generation, generation);
        self.changed_at = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sample_is_stored_and_would_be_accepted() {
        let samples: BTreeMap<String, &RawValue> = serde_json::from_str(SAMPLES).unwrap();
        assert_eq!(Store::sample(Timestamp::now()).policies.len(), samples.len());
        for (name, policy) in samples {
            policy_document::check(&name, policy).unwrap();
        }
    }
}
