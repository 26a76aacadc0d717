//! An MCP client in a session, down to its HTTP requests.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;

use super::*;

pub struct Session<'s> {
    pub stack: &'s Stack,
    pub key: &'s str,
    /// Empty for a client that has none.
    pub id: &'s str,
}

impl<'s> Session<'s> {
    /// Goes through all that a client does before its first call.
    pub async fn open(stack: &'s Stack, key: &'s str, id: &'s str) -> Self {
        let session = Self { stack, key, id };
        let ready = json!({"method": "notifications/initialized"});
        let replies = [
            session.request("GET").reply().await,
            session.send(ready).await,
            session.send(json!({"id": 0, "method": "tools/list"})).await,
        ];
        replies.iter().for_each(assert_ran);
        session
    }

    pub fn request(&self, method: &str) -> reqwest::RequestBuilder {
        let request = self.stack.request(method, "/mcp").bearer_auth(self.key);
        if self.id.is_empty() { request } else { request.header("mcp-session-id", self.id) }
    }

    pub async fn send(&self, mut message: Value) -> Reply {
        message["jsonrpc"] = "2.0".into();
        self.request("POST").json(&message).reply().await
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.call_with(json!({"name": tool, "arguments": arguments})).await
    }

    pub async fn call_with(&self, params: Value) -> Reply {
        static IDS: AtomicU32 = AtomicU32::new(1_000);
        self.send(json!({"id": IDS.fetch_add(1, Ordering::Relaxed), "method": "tools/call", "params": params})).await
    }
}

#[track_caller]
pub fn assert_ran(reply: &Reply) {
    assert_eq!(reply.body, BACKEND_BODY, "{reply:?}");
}

/// What the model reads of a refused call.
pub fn told(reply: &Reply) -> String {
    reply.json()["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply:?}")).to_owned()
}

/// Waits until the gates keep exactly this many requests open.
pub async fn waiters(stack: &Stack, count: u32) {
    eventually(&format!("{count} requests wait"), async || {
        let mut waiting = 0.0;
        for gate in stack.other_gates.iter().chain([&stack.gate]) {
            waiting += gate.metric("tollbook_waiting_requests", &[]).await;
        }
        waiting == f64::from(count)
    })
    .await;
}

/// The approval that the one open request waits for.
pub async fn awaited(stack: &Stack) -> String {
    waiters(stack, 1).await;
    let sql = "SELECT details -> 'approval' ->> 'id' FROM ql3.security_audit_events \
               WHERE outcome = 'approval_required' ORDER BY event_id DESC LIMIT 1";
    stack.postgres.value(sql, &[]).await
}

/// Runs `approval VERB ID …` once `request` waits. Returns its reply and the approval's id.
pub async fn decided(stack: &Stack, request: impl Future<Output = Reply>, verb: &[&str]) -> (Reply, String) {
    tokio::join!(request, async {
        let id = awaited(stack).await;
        stack.admin(&[&["approval"], verb, &[&id]].concat()).await;
        id
    })
}
