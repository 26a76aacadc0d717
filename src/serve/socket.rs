//! An accepted connection, which counts against its port's limit and may have a time to live.
//!
//! It is read in turns. What one turn brought is dealt with before more is read, so a flood waits in the kernel and
//! not in our memory, and a quiet connection, such as that of a health check, never waits for long.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::{JoinHandle, yield_now};
use tokio::time::{Sleep, sleep};
use tonic::transport::server::{Connected, TcpConnectInfo};

/// A port's connections share this in each round, within these bounds for one.
const ROUND_BYTES: usize = 4 * 1024 * 1024;
const TURN_BYTES: (usize, usize) = (4 * 1024, 64 * 1024);

pub struct Socket {
    stream: TcpStream,
    end: Option<Pin<Box<Sleep>>>,
    slot: OwnedSemaphorePermit,
    slots: usize,
    read_in_turn: usize,
    /// Ends when all that was ready has run, and the other sockets, such as the database's, have been looked at.
    next_turn: Option<JoinHandle<()>>,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, slot: OwnedSemaphorePermit, slots: usize, lifetime: Option<Duration>) -> Self {
        Self {
            stream,
            end: lifetime.map(|lifetime| Box::pin(sleep(lifetime))),
            slot,
            slots,
            read_in_turn: 0,
            next_turn: None,
        }
    }

    pub(super) fn stream(&self) -> &TcpStream {
        &self.stream
    }

    /// The stream, unless its time is up.
    fn live(&mut self, cx: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        match self.end.as_mut().is_some_and(|end| end.as_mut().poll(cx).is_ready()) {
            true => Err(io::ErrorKind::TimedOut.into()),
            false => Ok(Pin::new(&mut self.stream)),
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if let Some(next_turn) = &mut self.next_turn {
            drop(ready!(Pin::new(next_turn).poll(cx)));
            (self.next_turn, self.read_in_turn) = (None, 0);
        }
        let before = buffer.filled().len();
        ready!(self.live(cx)?.poll_read(cx, buffer))?;
        self.read_in_turn += buffer.filled().len() - before;
        let open = self.slots.saturating_sub(self.slot.semaphore().available_permits()).max(1);
        if self.read_in_turn >= (ROUND_BYTES / open).clamp(TURN_BYTES.0, TURN_BYTES.1) {
            self.next_turn = Some(tokio::spawn(yield_now()));
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.live(cx)?.poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.live(cx)?.poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl Connected for Socket {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        self.stream.connect_info()
    }
}
