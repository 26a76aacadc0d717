//! Which requests are followed, and as what.

use serde::{Deserialize, Serialize};

use crate::domain::headers::Headers;
use crate::gate::Request;
use crate::registry::Route;

/// Parts of the media types that come piece by piece, such as `application/x-ndjson` and `application/octet-stream`.
const PIECEMEAL: [&[u8]; 5] = [b"stream", b"ndjson", b"jsonl", b"json-seq", b"multipart"];

/// What becomes of a request that nobody can watch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    /// It runs on.
    Call,
    /// A call until its answer begins, and then a stream.
    Either,
    /// It is closed.
    Stream,
}

impl Kind {
    /// `None` for a request that is not followed.
    pub(in crate::gate) fn of(request: &Request, is_approved: bool) -> Option<Self> {
        let (route, headers) = (&*request.resolved.route, &*request.call.headers);
        match request.intent().and_then(|intent| intent.mcp.as_ref()).map(|mcp| mcp.method.as_str()) {
            Some("GET" | "subscriptions/listen") => Some(Self::Stream),
            // The gate answers that itself.
            Some("tools/list") if route.mcp.as_ref().is_some_and(|it| it.catalog.is_some()) => None,
            Some(_) => Some(Self::Call),
            None if !is_approved => Self::of_head(Some(route), headers),
            // An approved GET of a stream has no end, as a call has.
            None if request.line().is_some_and(|line| line.method == "GET") => {
                Self::of_head(Some(route), headers).or(Some(Self::Call))
            }
            None => Some(Self::Call),
        }
    }

    /// For one that passes only because of shadow mode, and whose body may be a stranger's. A call is not followed.
    pub(super) fn of_refused(route: Option<&Route>, method: &str, headers: &Headers) -> Option<Self> {
        let is_mcp_post = route.is_some_and(|route| route.mcp.is_some()) && method == "POST";
        let is_call = is_mcp_post && headers.text("mcp-method") != Some("subscriptions/listen");
        Self::of_head(route, headers).filter(|_| !is_call)
    }

    fn of_head(route: Option<&Route>, headers: &Headers) -> Option<Self> {
        let by_route = route.is_some_and(|route| route.follow.0).then_some(Self::Either);
        let kind = headers.iter().filter_map(Self::announced_by).chain(by_route).max()?;
        // A body of unknown length may never end.
        Some(if headers.all("transfer-encoding").next().is_some() { Self::Stream } else { kind })
    }

    /// Every request's headers come through here.
    fn announced_by((name, value): (&str, &[u8])) -> Option<Self> {
        match name {
            "upgrade" => Some(Self::Stream),
            "content-type" if is_rpc(value) => Some(Self::Stream),
            "accept" if matches!(value, b"*/*" | b"application/json") => None,
            "accept" if has(value, b"event-stream") => Some(Self::Stream),
            "accept" if PIECEMEAL.iter().any(|part| has(value, part)) => Some(Self::Either),
            // A download, by a program or by a link in a browser.
            "range" => Some(Self::Either),
            "sec-fetch-mode" if value == b"navigate" => Some(Self::Either),
            // OpenAI's and Anthropic's clients accept JSON alone, and ask for a stream in the body.
            "x-stainless-lang" => Some(Self::Either),
            _ => None,
        }
    }
}

/// Whether a route for this request would want `follow: true`.
pub fn may_stream(headers: &Headers) -> bool {
    headers.iter().any(|header| header.0 != "upgrade" && Kind::announced_by(header) == Some(Kind::Stream))
}

/// gRPC, gRPC-Web, or a stream of Connect. Their status comes at the answer's end, and not in its head.
pub(super) fn is_rpc(content_type: &[u8]) -> bool {
    let starts = |start: &[u8]| content_type.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start));
    starts(b"application/grpc") || starts(b"application/connect+")
}

fn has(text: &[u8], part: &[u8]) -> bool {
    text.windows(part.len()).any(|it| it.eq_ignore_ascii_case(part))
}
