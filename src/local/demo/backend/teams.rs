//! Stands in for every service of the sample teams, their MCP server included.

use axum::Json;
use axum::body::Bytes;
use serde_json::{Value, json};

pub async fn answer(body: Bytes) -> Json<Value> {
    let message: Value = serde_json::from_slice(&body).unwrap_or_default();
    Json(match message.get("jsonrpc") {
        Some(version) => {
            let result = json!({ "content": [{ "type": "text", "text": "Done." }] });
            json!({ "jsonrpc": version, "id": message.get("id"), "result": result })
        }
        None => json!({ "done": true }),
    })
}
