//! A TCP relay that makes PostgreSQL seem a millisecond away in each direction.
//!
//! It uses threads, because tokio's timers round up to whole milliseconds.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

const DELAY: Duration = Duration::from_millis(1);

/// Holds the largest statement whole, so that it is delayed once.
const BUFFER_BYTES: usize = 256 * 1024;

/// Relays until the process ends.
pub fn relay_to(server: SocketAddr) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || listener.incoming().try_for_each(|client| join(client?, TcpStream::connect(server)?)));
    Ok(address)
}

fn join(client: TcpStream, server: TcpStream) -> io::Result<()> {
    for (from, to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
        thread::spawn(move || forward(from, to));
    }
    Ok(())
}

fn forward(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let length = from.read(&mut buffer)?;
        if length == 0 {
            return to.shutdown(Shutdown::Write);
        }
        thread::sleep(DELAY);
        to.write_all(buffer.split_at(length).0)?;
    }
}
