//! Sending an answer. A large one keeps its caller's turn until it has left, which bounds the memory of them all.

use std::io;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::response::{AppendHeaders, IntoResponse, Response};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;

use crate::gate::turns::Turn;

const PIECE_BYTES: usize = 64 * 1024;
const LONGEST_STALL: Duration = Duration::from_secs(10);
const LONGEST_SENDING: Duration = Duration::from_mins(5);

pub struct Content {
    pub kind: &'static str,
    pub header: Option<(&'static str, String)>,
    pub parts: Vec<Vec<u8>>,
}

/// A reader that stalls is cut off, and can tell by the length that it lacks the rest.
pub fn send(Content { kind, header, parts }: Content, turn: Turn) -> Response {
    let length: usize = parts.iter().map(Vec::len).sum();
    let headers = (([(CONTENT_TYPE, kind)], AppendHeaders(header)), [(CONTENT_LENGTH, length)]);
    if length <= PIECE_BYTES {
        return (headers.0, parts.concat()).into_response();
    }
    let (sender, pieces) = mpsc::channel::<io::Result<Bytes>>(1);
    tokio::spawn(timeout(LONGEST_SENDING, async move {
        let _turn = turn;
        for part in parts {
            // Copied, since a slice would keep the whole part for as long as the connection lasts.
            for piece in part.chunks(PIECE_BYTES) {
                if sender.send_timeout(Ok(Bytes::copy_from_slice(piece)), LONGEST_STALL).await.is_err() {
                    return;
                }
            }
        }
    }));
    (headers.0, headers.1, Body::from_stream(ReceiverStream::new(pieces))).into_response()
}
