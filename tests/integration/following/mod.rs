//! Requests that the gate follows to their end, through a real Envoy.

mod clients;
mod closing;
mod results;
mod shadow;
mod unwatched;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::routing::{any, get, post};
use futures_util::stream;
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use uuid::Uuid;

use crate::support::*;

const ROUTES: &str = "
version: 1
permissions:
  read: {role: viewer, read_only: true}
  write: {role: operator}
  drop: {role: operator, approval: everyone}
defaults: {project: default}
routes:
  - {operation: events, method: GET, path: /events, permission: read}
  - {operation: tail, method: GET, path: /tail, permission: write, follow: true}
  - {operation: brief, method: GET, path: /brief, permission: read, close_at_token_expiry: true}
  - {operation: trial, method: GET, path: /trial, permission: read, mode: shadow}
  - {operation: status, method: DELETE, path: '/status/{code}', permission: write, follow: true, backend: {metadata: false}}
  - {operation: slow, method: POST, path: /slow, permission: write, follow: true}
  - {operation: silent, method: GET, path: /silent, permission: write, follow: true}
  - {operation: drop, method: POST, path: /drop, permission: drop}
  - {operation: secrets, method: GET, path: /secrets, permission: drop}
  - {operation: tools, path: /mcp, permission: read, mcp: {tools: {'*': read}}}
";

/// `/slow`, `/drop` and the tool `slow` answer when they are given a permit, and `/silent` never. Any other GET
/// streams for ever.
fn backend(answers: Arc<Semaphore>) -> Router {
    let wait = move || {
        let answers = answers.clone();
        async move { answers.acquire().await.unwrap().forget() }
    };
    let slow = wait.clone();
    let tool = async move |body: String| {
        let call: Value = serde_json::from_str(&body).unwrap();
        if call["params"]["name"] == "slow" {
            slow().await;
        }
        axum::Json(json!({"jsonrpc": "2.0", "id": call["id"], "result": call["params"]["arguments"]}))
    };
    Router::new()
        .route("/status/{code}", any(async |Path(code)| StatusCode::from_u16(code).unwrap()))
        .route("/slow", post(wait.clone()))
        .route("/silent", get(std::future::pending::<()>))
        .route("/drop", post(wait))
        .route("/mcp", post(tool).get(endless_events))
        .fallback(get(endless_events))
}

struct Site {
    stack: Stack,
    answers: Arc<Semaphore>,
}

impl Site {
    async fn start(builder: StackBuilder) -> Self {
        let answers = Arc::new(Semaphore::new(0));
        Self { stack: builder.routes(ROUTES).backend(backend(answers.clone())).start().await, answers }
    }

    /// The key's id is the name.
    async fn operator(&self, name: &str) -> String {
        self.stack.grant("default", &format!("api_app:{name}"), "operator").await;
        self.stack.issue_key_with_id(&format!("api_app:{name}"), name).await
    }

    async fn admin(&self, words: &str) -> String {
        self.stack.admin(&words.split(' ').collect::<Vec<_>>()).await
    }

    async fn open(&self, path: &str, bearer: &str) -> Flow {
        let request = self.stack.request("GET", path).bearer_auth(bearer);
        Flow::of(if path == "/tail" { request } else { request.header("accept", "text/event-stream") }).await
    }

    /// Returns once the backend has the request.
    async fn begin(&self, request: reqwest::RequestBuilder) -> tokio::task::JoinHandle<Reply> {
        let before = self.stack.backend.request_count();
        let reply = tokio::spawn(request.reply());
        eventually("the backend has the request", async || self.stack.backend.request_count() > before).await;
        reply
    }

    fn tool_call(&self, bearer: &str, name: &str, result: Value) -> reqwest::RequestBuilder {
        let call =
            json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": name, "arguments": result}});
        self.stack.request("POST", "/mcp").bearer_auth(bearer).json(&call)
    }
}

async fn shown(stack: &Stack, event_id: Uuid) -> Value {
    serde_json::from_str(&stack.admin(&["audit", "show", &event_id.to_string(), "--json"]).await).unwrap()
}

/// Waits for the result's row.
async fn result_of(stack: &Stack, event_id: Uuid) -> Value {
    let sql = "SELECT count(*) FROM ql3.security_audit_events WHERE details #>> '{result,event_id}' = $1";
    eventually("the result is written", async || stack.postgres.value::<i64>(sql, &[&event_id.to_string()]).await == 1)
        .await;
    shown(stack, event_id).await["result"].take()
}

/// An event stream that is being read.
struct Flow {
    event_id: Uuid,
    reader: tokio::task::JoinHandle<()>,
    chunks: tokio::sync::watch::Receiver<usize>,
}

impl Flow {
    async fn of(request: reqwest::RequestBuilder) -> Self {
        let mut response = request.timeout(Duration::from_secs(300)).send().await.unwrap();
        assert_eq!(response.status(), 200);
        let event_id = response.headers()["x-tollbook-event-id"].to_str().unwrap().parse().unwrap();
        let (count, chunks) = tokio::sync::watch::channel(0);
        let reader = tokio::spawn(async move {
            while let Ok(Some(_)) = response.chunk().await {
                count.send_modify(|count| *count += 1);
            }
        });
        Self { event_id, reader, chunks }
    }

    async fn flows(&self) -> bool {
        let (mut chunks, so_far) = (self.chunks.clone(), *self.chunks.borrow());
        chunks.wait_for(|count| *count > so_far + 2).await.is_ok()
    }

    async fn is_closed_because(&self, stack: &Stack, cause: &str) {
        eventually(&format!("the stream is closed for {cause}"), async || self.reader.is_finished()).await;
        let result = result_of(stack, self.event_id).await;
        assert_eq!([&result["outcome"], &result["closed_because"]], ["closed", cause], "{result}");
    }
}

impl Drop for Flow {
    fn drop(&mut self) {
        self.reader.abort();
    }
}
