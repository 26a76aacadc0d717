//! Ports for servers that must be told their port before they start.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use anyhow::{Result, anyhow, bail};
use tokio::net::TcpSocket;

/// Below the range that the kernel gives to outgoing connections, which could take a port while
/// its server restarts.
const FIRST: u16 = 10_000;
const COUNT: u16 = 20_000;

/// A TCP port that was free, and that `Port::free` gives to no process while this one lives.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number is the lock: it needs no file, and ends with the process.
    _claim: Option<UdpSocket>,
}

impl Port {
    pub fn free() -> Result<Self> {
        for _ in 0..1000 {
            let offset = u16::try_from(getrandom::u32()? % u32::from(COUNT))?;
            if let Ok(port @ Self { _claim: Some(_), .. }) = Self::claim((Ipv4Addr::LOCALHOST, FIRST + offset).into()) {
                return Ok(port);
            }
        }
        bail!("found no free port on 127.0.0.1")
    }

    /// The address that `setting` asks for, where port 0 is any free one.
    pub fn chosen(mut address: SocketAddr, setting: &str) -> Result<Self> {
        if address.port() == 0 {
            address.set_port(Self::free()?.address.port());
        }
        Self::claim(address).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => anyhow!(
                "port {} is already in use; choose another with {setting}, where port 0 is any free one",
                address.port()
            ),
            _ => anyhow!("cannot listen on {address} ({error}); choose another with {setting}"),
        })
    }

    fn claim(address: SocketAddr) -> io::Result<Self> {
        let claim = UdpSocket::bind(address).ok();
        let probe = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        probe.set_reuseaddr(true)?;
        probe.bind(address)?;
        Ok(Self { address, _claim: claim })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
