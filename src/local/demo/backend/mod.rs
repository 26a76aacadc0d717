//! The sample backend: a small LLM control plane and task API, in memory.
//!
//! It has no authentication or authorization code. That is the point of the demo: whatever reaches
//! it has been admitted, and recorded, by the gate.

mod api;
mod dataplanes;
mod ledger;
mod policies;
mod policy_document;
mod projects;
mod sample_usage;
mod teams;
mod usage;

use std::sync::Arc;

use axum::Router;
use axum::routing::{any, get, put};
use jiff::Timestamp;
use tokio::sync::RwLock;

use self::api::ApiError;

/// Every call makes a backend of its own, filled with sample data up to the present.
pub fn router() -> Router {
    let now = Timestamp::now();
    let ledger = Arc::new(RwLock::new(sample_usage::ledger(now)));
    let store = Arc::new(RwLock::new(policies::Store::sample(now)));
    Router::new()
        .route("/v1alpha1/usage", get(usage::summary).post(usage::push))
        .route("/v1alpha1/usage/export", get(usage::export))
        .with_state(ledger)
        .route("/v1alpha1/dataplanes", get(dataplanes::list))
        .route("/v1alpha1/policies", get(policies::list))
        .route("/v1alpha1/policies/{name}", put(policies::save).delete(policies::delete))
        .with_state(store)
        .nest("/api/v3/projects/{project}", projects::router())
        .route("/teams/{*rest}", any(teams::answer))
        .fallback(async || ApiError::not_found("the sample backend has no such API"))
}
