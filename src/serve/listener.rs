//! Accepting connections on any of our ports, so that silent ones cannot crowd out the rest.
//!
//! A connection reaches a server only once it has completed a handshake. Until then it is cheap,
//! has a few seconds, and makes way for newer ones. So a proxy or a probe, which speaks at once,
//! gets in during a flood.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::socket::Socket;
use crate::support::throttle::Throttle;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_HANDSHAKES: usize = 512;
/// Past this the kernel drops a connection, whose client tries again only after a second. A burst
/// soon fills the usual 128, and a second is all that a probe has.
const BACKLOG: u32 = 4_096;
/// Out of file descriptors, `accept` fails at once and would spin.
const PAUSE_AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(100);

/// File descriptors kept for the database, the issuers, files and the runtime.
const RESERVED_DESCRIPTORS: usize = 40;

#[derive(Clone, Copy)]
pub struct Limits {
    connections: usize,
    lifetime: Option<Duration>,
}

impl Limits {
    /// Each worker thread of each proxy keeps a connection.
    pub fn long_lived() -> Self {
        Self { connections: (spare_descriptors() / 4 * 3).clamp(4, 16_384), lifetime: None }
    }

    pub fn at_most(self, connections: usize) -> Self {
        Self { connections: self.connections.min(connections), ..self }
    }

    /// A probe or a scrape is one short request.
    pub fn short_lived() -> Self {
        Self { connections: (spare_descriptors() / 8).clamp(4, 128), lifetime: Some(Duration::from_secs(10)) }
    }
}

fn spare_descriptors() -> usize {
    let limits = std::fs::read_to_string("/proc/self/limits").unwrap_or_default();
    let soft_limit = limits.lines().find_map(|line| line.strip_prefix("Max open files")?.split_whitespace().next());
    soft_limit.and_then(|limit| limit.parse().ok()).unwrap_or(1_024_usize).saturating_sub(RESERVED_DESCRIPTORS)
}

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// The connections that completed `handshake`, which the log calls `protocol`. Dropping the receiver
/// closes the port.
pub fn accept<T, F>(
    listener: TcpListener,
    limits: Limits,
    protocol: &'static str,
    mut handshake: impl FnMut(Socket) -> F + Send + 'static,
) -> mpsc::Receiver<T>
where
    T: Send + 'static,
    F: Future<Output = io::Result<T>> + Send + 'static,
{
    let (ready, connections) = mpsc::channel(1);
    let mut port = Port::new(listener, limits);
    let closing = ready.clone();
    let serve = async move {
        loop {
            let socket = port.next().await;
            let (attempt, ready) = (timeout(HANDSHAKE_TIMEOUT, handshake(socket)), ready.clone());
            let (log, number) = (port.handshake_log.clone(), port.number);
            port.handshakes.push_back(tokio::spawn(async move {
                match attempt.await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                    // In a task of its own, since this one may be aborted to make room.
                    Ok(connection) => drop(tokio::spawn(async move { ready.send(connection).await.is_ok() })),
                    // A TCP health check connects and hangs up.
                    Err(error) if error.kind() != io::ErrorKind::UnexpectedEof && log.is_due() => {
                        tracing::warn!(port = number, %error, "a {protocol} connection could not be set up");
                    }
                    Err(_) => {}
                }
            }));
            // A client that has spoken already gets through before the next can displace it.
            tokio::task::yield_now().await;
        }
    };
    tokio::spawn(async move {
        tokio::select! {
            () = serve => {}
            () = closing.closed() => {}
        }
    });
    connections
}

pub fn accept_plain(listener: TcpListener, limits: Limits) -> mpsc::Receiver<Socket> {
    accept(listener, limits, "plain", await_request)
}

/// For axum.
pub struct Accepted(pub mpsc::Receiver<Socket>);

impl axum::serve::Listener for Accepted {
    type Io = Socket;
    type Addr = ();

    async fn accept(&mut self) -> (Socket, ()) {
        match self.0.recv().await {
            Some(socket) => (socket, ()),
            None => std::future::pending().await,
        }
    }

    fn local_addr(&self) -> io::Result<()> {
        Ok(())
    }
}

/// The handshake of a port without TLS: the head of an HTTP/1 request, or HTTP/2's preface, has
/// arrived. It is left in the socket.
async fn await_request(socket: Socket) -> io::Result<Socket> {
    const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    loop {
        socket.stream().readable().await?;
        let mut buffer = vec![0; 2_048];
        let length = socket.stream().peek(&mut buffer).await?;
        let is_full = length == buffer.len();
        buffer.truncate(length);
        if buffer.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let has_empty_line = buffer.windows(3).any(|it| it == b"\n\r\n") || buffer.windows(2).any(|it| it == b"\n\n");
        let is_part_of_preface = length < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(&buffer);
        if is_full || (has_empty_line && !is_part_of_preface) {
            return Ok(socket);
        }
        // What has been peeked at stays readable, so there is no event to wait for.
        sleep(Duration::from_millis(50)).await;
    }
}

struct Port {
    listener: TcpListener,
    number: u16,
    limits: Limits,
    slots: Arc<Semaphore>,
    /// Oldest first.
    handshakes: VecDeque<JoinHandle<()>>,
    handshake_log: Arc<Throttle>,
    limit_log: Throttle,
    error_log: Throttle,
}

impl Port {
    fn new(listener: TcpListener, limits: Limits) -> Self {
        let log = || Throttle::every(Duration::from_secs(10));
        Self {
            number: listener.local_addr().map_or(0, |address| address.port()),
            listener,
            limits,
            slots: Arc::new(Semaphore::new(limits.connections)),
            handshakes: VecDeque::new(),
            handshake_log: Arc::new(log()),
            limit_log: log(),
            error_log: log(),
        }
    }

    async fn next(&mut self) -> Socket {
        loop {
            let stream = self.next_stream().await;
            if let Some(slot) = self.make_room().await {
                drop(stream.set_nodelay(true));
                return Socket::new(stream, slot, self.limits.connections, self.limits.lifetime);
            }
        }
    }

    async fn next_stream(&mut self) -> TcpStream {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => return stream,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if self.error_log.is_due() {
                        tracing::error!(port = self.number, %error, "cannot accept connections; check ulimit -n");
                    }
                    if !self.close_oldest_handshake().await {
                        sleep(PAUSE_AFTER_ACCEPT_ERROR).await;
                    }
                }
            }
        }
    }

    /// `None` if every slot is held by a connection that is past its handshake.
    async fn make_room(&mut self) -> Option<OwnedSemaphorePermit> {
        self.handshakes.retain(|handshake| !handshake.is_finished());
        if self.handshakes.len() >= MAX_HANDSHAKES || self.slots.available_permits() == 0 {
            let closing = if self.close_oldest_handshake().await { "the oldest silent one" } else { "the new one" };
            if self.limit_log.is_due() {
                tracing::warn!(port = self.number, limit = self.limits.connections, closing, "too many connections");
            }
        }
        self.slots.clone().try_acquire_owned().ok()
    }

    async fn close_oldest_handshake(&mut self) -> bool {
        while let Some(oldest) = self.handshakes.pop_front() {
            oldest.abort();
            if oldest.await.is_err() {
                return true;
            }
        }
        false
    }
}
