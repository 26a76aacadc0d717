//! Asks an MCP server for its tools, over the Streamable HTTP transport.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::HeaderMap;
use reqwest::{Certificate, Client, Response, redirect};
use serde_json::{Value, json};

use crate::support::pem_file;
use crate::support::terminal::quoted;

const WITH_SESSIONS: &str = "2025-11-25";
const WITHOUT_SESSIONS: &str = "2026-07-28";
const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 16 * 1024 * 1024;
const MAX_PAGES: usize = 100;

/// The results of `tools/list`, one page on each line. Without `ca`, an https server is checked by the system's.
pub async fn list_tools(url: &str, ca: Option<&Path>) -> Result<String> {
    // As Envoy will reach it: directly, and at this very address.
    let client = Client::builder().no_proxy().redirect(redirect::Policy::none()).timeout(TIMEOUT);
    let client = match ca {
        Some(ca) => {
            let roots = pem_file::certificates(ca).map_err(anyhow::Error::msg)?;
            client.tls_certs_only(roots.iter().map(|der| Certificate::from_der(der)).collect::<Result<Vec<_>, _>>()?)
        }
        None if url.starts_with("http:") => client.tls_certs_only([]),
        None => client,
    };
    let mut server = Server { client: client.build()?, url, headers: HeaderMap::new() };
    let us = json!({ "name": "tollbook", "version": env!("CARGO_PKG_VERSION") });
    match server.initialize(&us).await {
        Ok(()) => {
            let pages = server.pages(json!({})).await;
            if server.headers.contains_key(SESSION) {
                drop(server.client.delete(url).headers(server.headers).send().await);
            }
            pages
        }
        Err(error) if error.is::<reqwest::Error>() => Err(error),
        Err(error) => {
            server.headers.insert(VERSION, WITHOUT_SESSIONS.parse()?);
            let meta = json!({
                "io.modelcontextprotocol/protocolVersion": WITHOUT_SESSIONS,
                "io.modelcontextprotocol/clientInfo": us,
                "io.modelcontextprotocol/clientCapabilities": {},
            });
            server.pages(json!({ "_meta": meta })).await.map_err(|_| error)
        }
    }
}

struct Server<'a> {
    client: Client,
    url: &'a str,
    headers: HeaderMap,
}

impl Server<'_> {
    async fn initialize(&mut self, us: &Value) -> Result<()> {
        let params = json!({ "protocolVersion": WITH_SESSIONS, "capabilities": {}, "clientInfo": us });
        let response = self.send("initialize", Some(0), &params).await?;
        self.headers
            .extend(response.headers().get(SESSION).map(|id| (http::HeaderName::from_static(SESSION), id.clone())));
        let result = result_of(response, 0).await?;
        let version = result.get("protocolVersion").and_then(Value::as_str).unwrap_or(WITH_SESSIONS);
        self.headers.insert(VERSION, version.parse()?);
        self.send("notifications/initialized", None, &json!({})).await.map(drop)
    }

    async fn pages(&self, mut params: Value) -> Result<String> {
        let mut pages = String::new();
        for id in 1..=MAX_PAGES {
            let page = result_of(self.send("tools/list", Some(id), &params).await?, id).await?;
            pages += &format!("{page}\n");
            ensure!(pages.len() <= MAX_ANSWER_BYTES, "its list of tools is over {MAX_ANSWER_BYTES} bytes");
            let cursor = page.get("nextCursor").filter(|cursor| !cursor.is_null());
            let Some((cursor, params)) = cursor.zip(params.as_object_mut()) else { return Ok(pages) };
            params.insert("cursor".to_owned(), cursor.clone());
        }
        bail!("its list of tools has over {MAX_PAGES} pages")
    }

    async fn send(&self, method: &str, id: Option<usize>, params: &Value) -> Result<Response> {
        let message = match id {
            Some(id) => json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }),
            None => json!({ "jsonrpc": "2.0", "method": method }),
        };
        let request = self.client.post(self.url).headers(self.headers.clone()).header("mcp-method", method);
        let request = request.header("accept", "application/json, text/event-stream").json(&message);
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        if let Some(location) = response.headers().get("location").and_then(|value| value.to_str().ok()) {
            bail!("it redirects to {}; give that URL", quoted(location));
        }
        ensure!(response.status().is_success(), "it answered {method} with {}", response.status());
        Ok(response)
    }
}

/// From a JSON body, or from an event stream, which may hold other messages and stay open.
async fn result_of(mut response: Response, id: usize) -> Result<Value> {
    let mut body = Vec::new();
    let answer = loop {
        let chunk = response.chunk().await.map_err(reqwest::Error::without_url)?;
        body.extend(chunk.iter().flatten().filter(|byte| **byte != b'\r'));
        ensure!(body.len() <= MAX_ANSWER_BYTES, "its answer is over {MAX_ANSWER_BYTES} bytes");
        match chunk {
            Some(chunk) if !chunk.ends_with(b"\n") => {}
            Some(_) => match answer_in(&String::from_utf8_lossy(&body), id) {
                Some(answer) => break answer,
                None => continue,
            },
            None => break answer_in(&String::from_utf8_lossy(&body), id).context("its answer is not MCP")?,
        }
    };
    let error = || format!("it answered {}", quoted(&answer.get("error").unwrap_or(&answer).to_string()));
    answer.get("result").cloned().with_context(error)
}

fn answer_in(body: &str, id: usize) -> Option<Value> {
    let data = |event: &str| event.lines().filter_map(|line| line.strip_prefix("data:")).collect::<Vec<_>>().join("\n");
    let texts = std::iter::once(body.to_owned()).chain(body.split("\n\n").map(data));
    let mut messages = texts.filter_map(|text| serde_json::from_str::<Value>(&text).ok());
    messages.find(|message| message.get("id") == Some(&id.into()) && message.get("method").is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_is_found_among_a_streams_other_events() {
        let others = ": ping\n\nid: 1\ndata:\n\ndata: {\"id\":1,\"method\":\"ping\"}\n\n";
        assert_eq!(answer_in(others, 1), None);
        let stream = format!("{others}event: message\ndata: {{\"id\":1,\ndata: \"result\":{{}}}}\n\n");
        assert_eq!(answer_in(&stream, 1), Some(json!({ "id": 1, "result": {} })));
    }
}
