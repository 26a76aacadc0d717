//! How the gate tells the portal where a request came from.
//!
//! The portal checks every credential again and believes no header, but only the gate knows which of a request's
//! forwarding headers a proxy wrote. So the gate vouches for the address under the pepper, which both hold.

use std::net::IpAddr;

use jiff::Timestamp;

use super::carrier::Offered;
use super::pepper::{Digest, Pepper, Peppers};

pub const HEADER: &str = "x-tollbook-source";

/// It has to cover the difference between two machines' clocks.
const LIFETIME_SECONDS: i64 = 120;

/// `ADDRESS END DIGEST`. It is good only beside the same credential.
pub fn write(pepper: &Pepper, offered: &Offered, source: IpAddr, now: Timestamp) -> Option<String> {
    let claim = format!("{source} {}", now.as_second() + LIFETIME_SECONDS);
    Some(format!("{claim} {}", digest(pepper, &claim, offered)?.to_hex()))
}

pub fn read(peppers: &Peppers, offered: &Offered, voucher: &str, now: Timestamp) -> Option<IpAddr> {
    let (claim, sent) = voucher.rsplit_once(' ')?;
    let (sent, (source, end)) = (sent.parse::<Digest>().ok()?, claim.split_once(' ')?);
    let is_ours = peppers.iter().filter_map(|pepper| digest(pepper, claim, offered)).any(|ours| ours.matches(&sent));
    (is_ours && now.as_second() < end.parse().ok()?).then(|| source.parse().ok())?
}

fn digest(pepper: &Pepper, claim: &str, offered: &Offered) -> Option<Digest> {
    let Offered::Token(token) = offered else { return None };
    Some(pepper.digest(&[b"tollbook-address-voucher-v1\0", claim.as_bytes(), b"\0", token.expose().as_bytes()]))
}
