//! A socket on which answers that are ready together leave in one write.
//!
//! Where vectored writes are on offer, h2 gives each message of over 256 bytes a write of its own, and an allow with its
//! identity headers is three times that. Where they are not, it copies messages of up to 1,024 bytes into one buffer.
//! It flushes after each longer one, such as an allow with a ticket or an assertion, so that flush is put off.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};
use tonic::transport::server::Connected;

const LONG_MESSAGE_BYTES: usize = 1_024;

pub struct Coalescing<Socket> {
    socket: BufWriter<Socket>,
    is_flush_due: bool,
}

impl<Socket: AsyncWrite> Coalescing<Socket> {
    pub fn new(socket: Socket) -> Self {
        Self { socket: BufWriter::new(socket), is_flush_due: false }
    }
}

impl<Socket: AsyncRead + AsyncWrite + Unpin> AsyncRead for Coalescing<Socket> {
    /// h2 reads whenever it is woken, having written all that was ready the time before.
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.is_flush_due {
            self.is_flush_due = Pin::new(&mut self.socket).poll_flush(cx)?.is_pending();
        }
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl<Socket: AsyncWrite + Unpin> AsyncWrite for Coalescing<Socket> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.socket.buffer().len() < LONG_MESSAGE_BYTES {
            return Pin::new(&mut self.socket).poll_flush(cx);
        }
        // A flush that is under way wakes the task itself.
        if !std::mem::replace(&mut self.is_flush_due, true) {
            cx.waker().wake_by_ref();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}

impl<Socket: AsyncWrite + Connected> Connected for Coalescing<Socket> {
    type ConnectInfo = Socket::ConnectInfo;

    fn connect_info(&self) -> Self::ConnectInfo {
        self.socket.get_ref().connect_info()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn a_short_message_leaves_at_once_and_long_ones_together_before_the_next_read() {
        let ((ours, mut theirs), mut arrived) = (duplex(8_192), [0; 8_192]);
        let mut socket = Coalescing::new(ours);
        let mut has_arrived = || theirs.read(&mut arrived).now_or_never().map(Result::unwrap);

        for (length, expected) in [(800, Some(800)), (1_100, None), (1_100, None)] {
            socket.write_all(&vec![7; length]).await.unwrap();
            socket.flush().await.unwrap();
            assert_eq!(has_arrived(), expected);
        }

        assert!(socket.read_u8().now_or_never().is_none());
        assert_eq!(has_arrived(), Some(2_200));
    }
}
