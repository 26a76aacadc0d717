//! A request's body as the proxy showed it, and whether that is all that the backend will get.

use bytes::Bytes;

use super::headers::Headers;

/// Envoy drops a client's own copy of this.
pub const PARTIAL_BODY: &str = "x-envoy-auth-partial-body";

/// A longer body is parsed off the request thread, and has a room of its own in memory.
pub const SHORT_BODY_BYTES: usize = 32 * 1024;
/// What is kept of the end of a body that is too long.
pub const END_BYTES: usize = 512;

#[derive(Default, Clone)]
pub struct Body {
    pub bytes: Bytes,
    /// It came as text, in which Envoy puts `!` for each byte that is not UTF-8.
    pub came_as_text: bool,
    /// The proxy is known to send this route's bodies. A request with no body looks the same as
    /// one whose body was not sent, so only the proxy's configuration can tell them apart.
    pub is_buffered: bool,
    /// It was longer than the route reads, and `bytes` may lack its middle.
    pub is_past_limit: bool,
}

impl Body {
    /// Byte for byte, from a proxy that sends bodies.
    pub fn buffered(bytes: Vec<u8>) -> Self {
        Self { bytes: bytes.into(), is_buffered: true, ..Self::default() }
    }

    /// The proxy must send at least one byte more, because Envoy calls a body complete when exactly its own limit has
    /// arrived.
    pub fn limit_to(&mut self, max_bytes: usize) {
        if self.bytes.len() > max_bytes {
            // An MCP message's id is at one of its ends.
            let (start, rest) = self.bytes.split_at(self.bytes.len().min(SHORT_BODY_BYTES - END_BYTES));
            self.bytes = [start, rest.split_at(rest.len().saturating_sub(END_BYTES)).1].concat().into();
            self.is_past_limit = true;
        }
    }
}

/// A body, with the headers that say how to read it.
#[derive(Clone, Copy)]
pub struct Content<'a> {
    pub body: &'a Body,
    pub headers: &'a Headers,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NotShownWhole {
    #[error("the proxy does not send this route's bodies to the gate; turn its body buffering on")]
    NotBuffered,
    #[error("the body is longer than the route's `max_body`, or than the proxy buffers")]
    CutShort,
    #[error("the body's content-type is not application/json in UTF-8")]
    NotJson,
    #[error("the body has a content-encoding")]
    Encoded,
    #[error("the request upgrades its connection, and the gate sees nothing of what follows")]
    Upgrade,
    #[error("the body came as text, where a `!` may stand for any byte; set the proxy's pack_as_bytes")]
    MaybeAltered,
    #[error("the path or query has bytes that are not UTF-8; percent-encode them")]
    TargetNotText,
    #[error("the request's path, query and headers are too long or too many to keep")]
    HeadTooLong,
    #[error("the body is longer than 1 MiB, which is the most that is kept for an approver")]
    TooLongToKeep,
}

impl<'a> Content<'a> {
    /// Envoy shows the gate nothing that is sent after an upgrade.
    pub fn refuse_upgrade(self) -> Result<(), NotShownWhole> {
        let is_upgrade = self.headers.all("upgrade").chain(self.headers.all(":protocol")).next().is_some();
        if is_upgrade { Err(NotShownWhole::Upgrade) } else { Ok(()) }
    }

    /// The whole body, though perhaps with `!` for bytes that are not UTF-8.
    pub fn whole(self) -> Result<&'a [u8], NotShownWhole> {
        let Self { body: Body { bytes, is_buffered, .. }, headers } = self;
        self.refuse_upgrade()?;
        if headers.all("content-encoding").any(|encoding| !encoding.eq_ignore_ascii_case(b"identity")) {
            return Err(NotShownWhole::Encoded);
        }
        let has_its_length = headers.all("content-length").all(|length| length == bytes.len().to_string().as_bytes());
        if bytes.is_empty() {
            let is_known_empty = *is_buffered || headers.all("content-length").next().is_some();
            return if is_known_empty && has_its_length { Ok(bytes) } else { Err(NotShownWhole::NotBuffered) };
        }
        match headers.all(PARTIAL_BODY).eq([b"false"]) && has_its_length && !self.body.is_past_limit {
            true => Ok(bytes),
            false => Err(NotShownWhole::CutShort),
        }
    }

    /// The whole body, if no backend would read it as anything but JSON. It may be empty.
    pub fn json(self) -> Result<&'a [u8], NotShownWhole> {
        let (bytes, mut kinds) = (self.whole()?, self.headers.all("content-type"));
        let kind = kinds.next().filter(|_| kinds.next().is_none()).unwrap_or_default();
        let kind = String::from_utf8_lossy(kind).to_ascii_lowercase().replace([' ', '"'], "");
        let subtype = kind.strip_suffix(";charset=utf-8").unwrap_or(&kind).strip_prefix("application/");
        // Some backends look for these words anywhere in the header.
        let is_plain =
            |it: &str| !it.contains([';', ',', '/']) && !it.contains("urlencoded") && !it.starts_with("grpc");
        let is_json = subtype.is_some_and(|it| it == "json" || (it.ends_with("+json") && is_plain(it)));
        if is_json || bytes.is_empty() { Ok(bytes) } else { Err(NotShownWhole::NotJson) }
    }

    /// By the headers alone. Rack takes a body with no type for a form too.
    pub fn may_be_form(self) -> bool {
        let length = self.headers.text("content-length");
        let is_form = |kind: &[u8]| {
            let kind = String::from_utf8_lossy(kind).to_ascii_lowercase();
            kind.contains("urlencoded") || kind.contains("multipart")
        };
        let has_no_type = self.headers.all("content-type").all(<[u8]>::is_empty);
        length != Some("0") && (self.headers.all("content-type").any(is_form) || (has_no_type && length.is_some()))
    }

    /// The whole body, byte for byte.
    pub fn exact(self) -> Result<&'a [u8], NotShownWhole> {
        let bytes = self.whole()?;
        if self.body.came_as_text && bytes.contains(&b'!') { Err(NotShownWhole::MaybeAltered) } else { Ok(bytes) }
    }
}
