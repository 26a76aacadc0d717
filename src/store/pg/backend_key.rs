//! The process id that the other end gave at login.
//!
//! PostgreSQL gives its backend's real id, and a pooler makes one up, so this shows whether a
//! session is ours alone. The driver reveals it only in a cancel request, which we have it write to
//! memory. Nothing is sent.

use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::Client;
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

pub async fn process_id(client: &Client) -> Option<i32> {
    let mut written = Vec::new();
    client.cancel_token().cancel_query_raw(CapturingStream(&mut written), NoEncryption).await.ok()?;
    // The request ends with the process id and a secret, of four bytes each.
    let [a, b, c, d, ..] = *written.last_chunk::<8>()?;
    Some(i32::from_be_bytes([a, b, c, d]))
}

struct CapturingStream<'a>(&'a mut Vec<u8>);

impl AsyncRead for CapturingStream<'_> {
    /// The driver reads one byte, the server's yes to TLS.
    fn poll_read(self: Pin<&mut Self>, _: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if buffer.remaining() == 1 {
            buffer.put_slice(b"S");
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for CapturingStream<'_> {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.0.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl TlsStream for CapturingStream<'_> {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

struct NoEncryption;

impl<'a> TlsConnect<CapturingStream<'a>> for NoEncryption {
    type Stream = CapturingStream<'a>;
    type Error = io::Error;
    type Future = Ready<io::Result<CapturingStream<'a>>>;

    fn connect(self, stream: CapturingStream<'a>) -> Self::Future {
        ready(Ok(stream))
    }
}
