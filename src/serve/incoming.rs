//! From Envoy's `CheckRequest`, in either of its header modes, to the gate's own types.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;
use tonic::metadata::MetadataMap;

use super::intake::LONG_MESSAGE_BYTES;
use super::proto::{CheckRequest, HttpRequest, Peer};
use crate::domain::audit::RequestId;
use crate::domain::client_address;
use crate::domain::content::Body;
use crate::domain::headers::Headers;
use crate::gate::Call;
use crate::registry::{Method, RequestLine};

/// What is kept of a `CheckRequest` while it is decided. Only a long body keeps the whole message.
pub struct Incoming {
    /// `None` for a check with no HTTP attributes, as Istio sends for a TCP port.
    http: Option<Http>,
    service: Option<String>,
    destination: Option<String>,
    address: Option<IpAddr>,
    peer: Option<String>,
    body: Body,
    pub headers: Arc<Headers>,
}

struct Http {
    method: String,
    host: String,
    target: String,
    preflight_for: Option<String>,
}

impl Incoming {
    pub fn parse(request: CheckRequest) -> Self {
        let mut attributes = request.attributes.unwrap_or_default();
        let (http, source) =
            (attributes.request.and_then(|request| request.http), attributes.source.unwrap_or_default());
        let is_buffered = attributes.context_extensions.get("body").is_some_and(|value| value == "buffered");
        let body = http.as_ref().map(|http| read_body(http, is_buffered)).unwrap_or_default();
        let (http, headers) = http.and_then(read_http).unzip();
        Self {
            http,
            body,
            service: attributes.context_extensions.remove("service"),
            destination: attributes.destination.map(|peer| peer.principal),
            address: peer_address(&source),
            peer: Some(source.principal).filter(|name| !name.is_empty()),
            headers: Arc::new(headers.unwrap_or_default()),
        }
    }

    pub fn take_call(&mut self, metadata: &MetadataMap, arrived: Instant, trusted_hops: u32) -> Call {
        Call {
            headers: self.headers.clone(),
            body: std::mem::take(&mut self.body),
            peer: self.peer.take(),
            request_id: self.headers.text("x-request-id").and_then(RequestId::accept),
            source: client_address::find(self.address, &self.headers, trusted_hops),
            arrived,
            proxy_timeout: metadata.get("grpc-timeout").and_then(|value| grpc_timeout(value.to_str().ok()?)),
        }
    }

    pub fn line(&self) -> Option<RequestLine<'_>> {
        self.http.as_ref().map(|http| RequestLine {
            method: &http.method,
            host: &http.host,
            target: &http.target,
            preflight_for: http.preflight_for.as_deref(),
            service: self.service.as_deref(),
            destination: self.destination.as_deref(),
        })
    }
}

fn read_body(http: &HttpRequest, is_buffered: bool) -> Body {
    let came_as_text = http.raw_body.is_empty();
    let sent = if came_as_text { &http.body } else { &http.raw_body };
    // A long body is nearly all of its message, and copying it would hold up the other checks.
    let bytes = if sent.len() > LONG_MESSAGE_BYTES { sent.clone() } else { Bytes::copy_from_slice(sent) };
    Body { bytes, came_as_text, is_buffered, is_past_limit: false }
}

/// `None` if a header's name is not text, which Envoy never lets through.
fn read_http(http: HttpRequest) -> Option<(Http, Headers)> {
    let raw = http.header_map.unwrap_or_default().headers;
    let mut sent = Vec::with_capacity(http.headers.len() + raw.len());
    for header in http.headers.iter().chain(&raw) {
        let value = if header.raw_value.is_empty() { &header.value } else { &header.raw_value };
        sent.push((str::from_utf8(&header.key).ok()?, &**value));
    }
    let headers = Headers::copy_of(&sent);
    // In `path`, Envoy has put `!` for bytes that are not UTF-8; the backend gets the bytes.
    let exact = headers.all(":path").find(|path| !path.is_ascii());
    let target = exact.map_or(http.path, |path| String::from_utf8_lossy(path).into_owned());
    let is_preflight = http.method == "OPTIONS" && headers.all("origin").next().is_some();
    let preflight_for =
        is_preflight.then(|| headers.text("access-control-request-method")).flatten().map(str::to_owned);
    let method = Method::of_request(http.method, headers.all("upgrade"))?;
    Some((Http { method, host: http.host, target, preflight_for }, headers))
}

fn peer_address(peer: &Peer) -> Option<IpAddr> {
    let address = str::from_utf8(&peer.address.as_ref()?.socket_address.as_ref()?.address).ok()?;
    address.parse().ok().map(|address: IpAddr| address.to_canonical())
}

/// tonic enforces this header but does not tell the handler, which has to answer before it does.
fn grpc_timeout(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3_600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}
