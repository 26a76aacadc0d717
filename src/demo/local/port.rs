//! Loopback ports for servers that must be told their port before they start.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use anyhow::{Result, bail};
use tokio::net::TcpSocket;

/// Below the range that the kernel gives to outgoing connections, which could take a port while
/// its server restarts.
const FIRST: u16 = 10_000;
const COUNT: u16 = 20_000;

/// A TCP port that was free, and that no other `Port` in any process has while this one lives.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number is the lock: it needs no file, and ends with the process.
    _claim: UdpSocket,
}

impl Port {
    pub fn free() -> Result<Self> {
        for _ in 0..1000 {
            let offset = u16::try_from(getrandom::u32()? % u32::from(COUNT))?;
            if let Ok(port) = Self::claim(FIRST + offset) {
                return Ok(port);
            }
        }
        bail!("found no free port on 127.0.0.1")
    }

    pub fn claim(number: u16) -> io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let claim = UdpSocket::bind(address)?;
        let probe = TcpSocket::new_v4()?;
        probe.set_reuseaddr(true)?;
        probe.bind(address)?;
        Ok(Self { address, _claim: claim })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
