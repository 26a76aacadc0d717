//! The built-in project routes: fixed tasks and runs, and the identity that the gate passed on.

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use http::{HeaderMap, StatusCode};
use serde_json::{Map, Value, json};

pub fn router() -> Router {
    Router::new()
        .route("/tasks", get(tasks))
        .route("/tasks/{task}", get(task))
        .route("/tasks/{task}/runs", post(start))
        .route("/runs", get(runs))
        .route("/runs/{run}", get(run))
        .route("/runs/{run}/events", get(events))
        .route("/runs/{run}/attempts/{attempt}/log", get(log))
        .route("/runs/{run}/cancellation", post(cancel))
}

/// A project's id, and that of a task or run in it.
type Ids = Path<(String, String)>;

async fn tasks(headers: HeaderMap) -> Json<Value> {
    answer(&headers, "tasks", ["nightly-report", "sync-invoices"].map(task_named).into())
}

async fn task(headers: HeaderMap, Path((_, id)): Ids) -> Json<Value> {
    answer(&headers, "task", task_named(&id))
}

async fn start(headers: HeaderMap, Path((_, task)): Ids) -> (StatusCode, Json<Value>) {
    let run = run_of("run-1043", &task, "queued");
    (StatusCode::ACCEPTED, answer(&headers, "run", run))
}

async fn runs(headers: HeaderMap) -> Json<Value> {
    let runs = [run_of("run-1042", "sync-invoices", "running"), run_of("run-1041", "nightly-report", "succeeded")];
    answer(&headers, "runs", runs.into())
}

async fn run(headers: HeaderMap, Path((_, id)): Ids) -> Json<Value> {
    answer(&headers, "run", run_of(&id, "sync-invoices", "running"))
}

async fn events(headers: HeaderMap) -> Json<Value> {
    let events = json!([{ "sequence": 1, "type": "queued" }, { "sequence": 2, "type": "started" }]);
    answer(&headers, "events", events)
}

async fn log(headers: HeaderMap) -> Json<Value> {
    answer(&headers, "log", json!("fetched 214 invoices\nposted 120 of 214\n"))
}

async fn cancel(headers: HeaderMap, Path((_, id)): Ids) -> (StatusCode, Json<Value>) {
    let run = run_of(&id, "sync-invoices", "cancelling");
    (StatusCode::ACCEPTED, answer(&headers, "run", run))
}

fn task_named(id: &str) -> Value {
    json!({ "id": id, "schedule": "0 2 * * *" })
}

fn run_of(id: &str, task: &str, state: &str) -> Value {
    json!({ "id": id, "task": task, "state": state })
}

fn answer(headers: &HeaderMap, name: &str, content: Value) -> Json<Value> {
    let identity: Map<_, _> = headers
        .iter()
        .filter(|(header, _)| header.as_str().starts_with("x-tollbook-"))
        .map(|(header, value)| (header.to_string(), json!(value.to_str().ok())))
        .collect();
    Json(json!({ name: content, "identity": identity }))
}
