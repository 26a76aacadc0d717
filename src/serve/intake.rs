//! Receives a Check message within a bound on memory, before tonic decodes it.
//!
//! A message that has arrived whole takes no room, since it is decoded at once. One that has to be waited for takes
//! its whole length, and short ones have room of their own, so that a flood of long ones cannot shut them out.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tonic::body::Body;
use tonic::codegen::Service;
use tonic::server::NamedService;

use crate::gate::Refusal;
use crate::registry::fields::max_body::MaxBody;

/// Ample for a check, whose headers Envoy limits to 60 KiB by default.
pub const MAX_MESSAGE_BYTES: usize = MaxBody::LARGEST.bytes() + 1024 * 1024;
const SHORT_MESSAGE_BYTES: usize = 16 * 1024;
/// Only a body makes a message longer than this.
pub const LONG_MESSAGE_BYTES: usize = 1024 * 1024;
const ROOM_FOR_SHORT: usize = 6_000_000;
const ROOM_FOR_LONG: usize = 10_000_000;
const ROOM_FOR_BODIES: usize = 40_000_000;
/// What a waiting stream holds beside its message.
const STREAM_BYTES: usize = 3_000;
const RECEIVE_TIMEOUT: Duration = Duration::from_secs(10);

/// A header of 2 bytes takes 96 once it is decoded. Envoy lets 100 through by default.
const MAX_FIELDS: usize = 2_048;

/// gRPC's flag for compression, and the message's length.
const PREFIX_BYTES: usize = 5;

/// Marks a request whose message was left unread, and says how to answer it.
#[derive(Clone, Copy)]
pub struct Unread(pub Refusal);

#[derive(Clone)]
pub struct Intake<S> {
    inner: S,
    rooms: Arc<[Semaphore; 3]>,
}

impl<S> Intake<S> {
    pub fn new(inner: S) -> Self {
        Self { inner, rooms: Arc::new([ROOM_FOR_SHORT, ROOM_FOR_LONG, ROOM_FOR_BODIES].map(Semaphore::new)) }
    }
}

impl<S: NamedService> NamedService for Intake<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<http::Request<Body>> for Intake<S>
where
    S: Service<http::Request<axum::body::Body>, Error = Infallible, Future: Send> + Clone + Send + 'static,
{
    type Response = S::Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<S::Response, Infallible>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let Self { mut inner, rooms } = self.clone();
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            let message = receive(body, &rooms).await.and_then(check_fields).unwrap_or_else(|refusal| {
                head.extensions.insert(Unread(refusal));
                Bytes::from_static(&[0; PREFIX_BYTES])
            });
            inner.call(http::Request::from_parts(head, message.into())).await
        })
    }
}

/// The first message, with its prefix. One that is cut short or too long is left for tonic to refuse.
async fn receive(body: Body, [short, long, bodies]: &[Semaphore; 3]) -> Result<Bytes, Refusal> {
    let mut chunks = axum::body::Body::new(body).into_data_stream();
    let (mut received, mut room, mut deadline) = (BytesMut::new(), None, None);
    loop {
        // The runtime's own pauses must not count as the proxy's.
        let chunk = match tokio::task::unconstrained(chunks.next()).now_or_never() {
            Some(chunk) => chunk,
            None => {
                let length = wanted(&received);
                if room.as_ref().is_none_or(|(taken, _)| *taken != length) {
                    let pool = match length {
                        ..=SHORT_MESSAGE_BYTES => short,
                        _ if length <= LONG_MESSAGE_BYTES => long,
                        _ => bodies,
                    };
                    let permit = pool.try_acquire_many((STREAM_BYTES + length) as u32);
                    room = Some((length, permit.map_err(|_| Refusal::Overloaded)?));
                }
                let deadline = *deadline.get_or_insert_with(|| Instant::now() + RECEIVE_TIMEOUT);
                timeout_at(deadline, chunks.next()).await.map_err(|_| Refusal::Overloaded)?
            }
        };
        let Some(Ok(chunk)) = chunk else { return Ok(received.freeze()) };
        if received.is_empty() {
            if chunk.len() >= wanted(&chunk) {
                return Ok(chunk.slice(..wanted(&chunk)));
            }
            received.reserve(wanted(&chunk));
        }
        // Copied, because a chunk of one byte would keep the connection's whole buffer.
        received.extend_from_slice(&chunk);
        if received.len() >= wanted(&received) {
            received.truncate(wanted(&received));
            return Ok(received.freeze());
        }
    }
}

/// How many bytes to receive in all, as far as `start` tells.
fn wanted(start: &[u8]) -> usize {
    let length = start.get(1..PREFIX_BYTES).map(|mut length| length.get_u32() as usize);
    PREFIX_BYTES + length.filter(|length| *length <= MAX_MESSAGE_BYTES).unwrap_or_default()
}

/// Refuses a message that decoding would blow up. A short one cannot be.
pub fn check_fields(message: Bytes) -> Result<Bytes, Refusal> {
    // CheckRequest.attributes, .request, .http and .header_map: the way to every repeated field.
    const NESTED: [u32; 4] = [1, 4, 2, 13];
    match message.get(PREFIX_BYTES..).filter(|fields| fields.len() > 2 * MAX_FIELDS) {
        Some(fields) if take_fields(fields, &NESTED, &mut { MAX_FIELDS }).is_none() => Err(Refusal::InvalidRequest),
        _ => Ok(message),
    }
}

/// `None` if a field is broken, or there are more than are `left`.
fn take_fields(mut message: &[u8], nested: &[u32], left: &mut usize) -> Option<()> {
    while !message.is_empty() {
        *left = left.checked_sub(1)?;
        match (decode_key(&mut message).ok()?, nested.split_first()) {
            ((tag, WireType::LengthDelimited), Some((next, deeper))) if tag == *next => {
                let length = usize::try_from(decode_varint(&mut message).ok()?).ok()?;
                take_fields(message.split_off(..length)?, deeper, left)?;
            }
            ((tag, kind), _) => skip_field(kind, tag, &mut message, DecodeContext::default()).ok()?,
        }
    }
    Some(())
}
