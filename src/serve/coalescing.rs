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
