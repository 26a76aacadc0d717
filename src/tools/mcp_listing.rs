//! Asks an MCP server what it offers, over the Streamable HTTP transport.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use reqwest::{Certificate, Client, RequestBuilder, Response, redirect};
use serde_json::{Value, json};

use super::import::mcp::Offer;
use crate::mcp::catalog::Catalog;
use crate::support::pem_file;
use crate::support::terminal::quoted;

const WITH_SESSIONS: &str = "2025-11-25";
const WITHOUT_SESSIONS: &str = "2026-07-28";
const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 16 * 1024 * 1024;
const MAX_QUESTIONS: usize = 16;
const MAX_PAGES: usize = 100;

/// How to reach a server.
#[derive(Default)]
pub struct Reach<'a> {
    /// Without it, an https server is checked by the system's roots.
    pub ca: Option<&'a Path>,
    pub authorization: Option<&'a str>,
}

/// It offers every capability of a client's, since a server may list a tool only to those who could use it.
pub async fn ask(url: &str, Reach { ca, authorization }: Reach<'_>) -> Result<Offer> {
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
    if let Some(value) = authorization {
        let mut value: HeaderValue = value.parse().context("the authorization is not one line of ASCII text")?;
        value.set_sensitive(true);
        server.headers.insert(AUTHORIZATION, value);
    }
    let us = json!({ "name": "tollbook", "version": env!("CARGO_PKG_VERSION") });
    let mut ours = json!({
        "roots": { "listChanged": true },
        "sampling": { "context": {}, "tools": {} },
        "elicitation": { "form": {}, "url": {} },
        "extensions": {
            "io.modelcontextprotocol/tasks": {},
            "io.modelcontextprotocol/ui": { "mimeTypes": ["text/html;profile=mcp-app"] },
        },
    });
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": WITHOUT_SESSIONS,
        "io.modelcontextprotocol/clientInfo": us,
        "io.modelcontextprotocol/clientCapabilities": ours,
    });
    let tasks = json!({ "requests": { "sampling": { "createMessage": {} }, "elicitation": { "create": {} } } });
    ours.as_object_mut().map(|ours| ours.insert("tasks".to_owned(), tasks));
    let without_session = Server { headers: server.headers.clone(), client: server.client.clone(), url };

    let with_session = server.offer_in_session(&us, &ours).await;
    if server.headers.contains_key(SESSION) {
        drop(server.client.delete(url).headers(server.headers).send().await);
    }
    match with_session {
        Err(error) if error.is::<reqwest::Error>() => Err(error),
        Err(error) => without_session.offer_without_session(&meta).await.map_err(|_| error),
        Ok(mut offer) => {
            // A server may speak both revisions, and have tasks only in the later.
            let later = without_session.discover(&meta).await.ok().and_then(|(_, it)| it.get("extensions").cloned());
            let known = offer.capabilities.as_mut().and_then(Value::as_object_mut);
            known.zip(later).map(|(known, extensions)| known.insert("extensions".to_owned(), extensions));
            Ok(offer)
        }
    }
}

struct Server<'a> {
    client: Client,
    url: &'a str,
    headers: HeaderMap,
}

impl Server<'_> {
    async fn offer_in_session(&mut self, us: &Value, ours: &Value) -> Result<Offer> {
        let params = json!({ "protocolVersion": WITH_SESSIONS, "capabilities": ours, "clientInfo": us });
        let response = self.send("initialize", Some(0), &params).await?;
        self.headers
            .extend(response.headers().get(SESSION).map(|id| (http::HeaderName::from_static(SESSION), id.clone())));
        let result = self.result_of(response, 0).await?;
        let version = result.get("protocolVersion").and_then(Value::as_str).unwrap_or(WITH_SESSIONS);
        self.headers.insert(VERSION, version.parse()?);
        self.send("notifications/initialized", None, &json!({})).await?;
        self.offer(result.get("capabilities").cloned().unwrap_or_default(), json!({})).await
    }

    async fn discover(mut self, meta: &Value) -> Result<(Self, Value)> {
        self.headers.insert(VERSION, WITHOUT_SESSIONS.parse()?);
        let result = self.result_of(self.send("server/discover", Some(0), &json!({ "_meta": meta })).await?, 0).await?;
        Ok((self, result.get("capabilities").cloned().unwrap_or_default()))
    }

    async fn offer_without_session(self, meta: &Value) -> Result<Offer> {
        let (server, capabilities) = self.discover(meta).await?;
        server.offer(capabilities, json!({ "_meta": meta })).await
    }

    async fn offer(&self, capabilities: Value, params: Value) -> Result<Offer> {
        let catalog = match self.pages(params).await {
            Err(_) if capabilities.as_object().is_some_and(|all| !all.is_empty() && !all.contains_key("tools")) => {
                Catalog::default()
            }
            pages => Catalog::parse(&pages?).map_err(|why| anyhow!("its list of tools cannot be used: {why}"))?,
        };
        Ok(Offer { catalog, capabilities: Some(capabilities) })
    }

    async fn pages(&self, mut params: Value) -> Result<String> {
        let mut pages = String::new();
        for id in 1..=MAX_PAGES {
            let page = self.result_of(self.send("tools/list", Some(id), &params).await?, id).await?;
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
        let response =
            self.post(&message).header("mcp-method", method).send().await.map_err(reqwest::Error::without_url)?;
        if let Some(location) = response.headers().get("location").and_then(|value| value.to_str().ok()) {
            bail!("it redirects to {}; give that URL", quoted(location));
        }
        ensure!(response.status().is_success(), "it answered {method} with {}", response.status());
        Ok(response)
    }

    fn post(&self, message: &Value) -> RequestBuilder {
        let request = self.client.post(self.url).headers(self.headers.clone());
        request.header("accept", "application/json, text/event-stream").json(message)
    }

    /// From a JSON body, or from an event stream, which may hold other messages and stay open.
    async fn result_of(&self, mut response: Response, id: usize) -> Result<Value> {
        let (mut body, mut declined) = (Vec::new(), 0);
        let answer = loop {
            let chunk = response.chunk().await.map_err(reqwest::Error::without_url)?;
            body.extend(chunk.iter().flatten().filter(|byte| **byte != b'\r'));
            ensure!(body.len() <= MAX_ANSWER_BYTES, "its answer is over {MAX_ANSWER_BYTES} bytes");
            if chunk.as_ref().is_some_and(|chunk| !chunk.ends_with(b"\n")) {
                continue;
            }
            let (questions, answers): (Vec<_>, Vec<_>) =
                messages_in(&String::from_utf8_lossy(&body)).into_iter().partition(|it| it.get("method").is_some());
            if let Some(answer) = answers.into_iter().find(|answer| answer.get("id") == Some(&id.into())) {
                break answer;
            }
            ensure!(chunk.is_some(), "its answer is not MCP");
            // The server may be waiting to hear of a capability that was offered only to see its tools.
            for id in questions.iter().filter_map(|question| question.get("id")).take(MAX_QUESTIONS).skip(declined) {
                let error = json!({ "code": -32_601, "message": "this client only lists tools" });
                drop(self.post(&json!({ "jsonrpc": "2.0", "id": id, "error": error })).send().await);
                declined += 1;
            }
        };
        let error = || format!("it answered {}", quoted(&answer.get("error").unwrap_or(&answer).to_string()));
        answer.get("result").cloned().with_context(error)
    }
}

fn messages_in(body: &str) -> Vec<Value> {
    let data = |event: &str| event.lines().filter_map(|line| line.strip_prefix("data:")).collect::<Vec<_>>().join("\n");
    let texts = std::iter::once(body.to_owned()).chain(body.split("\n\n").map(data));
    texts.filter_map(|text| serde_json::from_str(&text).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_found_among_a_streams_other_events() {
        let stream =
            ": ping\n\nid: 1\ndata:\n\ndata: {\"method\":\"ping\"}\n\nevent: message\ndata: {\"id\":\ndata: 1}\n\n";
        assert_eq!(messages_in(stream), [json!({ "method": "ping" }), json!({ "id": 1 })]);
    }
}
