//! What makes a key less than its subject: a role that caps it, and the addresses from which it works.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Invalid;
use super::access::Role;
use super::text::written_as_text;

const MAX_NETWORKS: usize = 32;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KeyBounds {
    /// The key has only those of its subject's permissions that this role has too.
    pub role: Option<Role>,
    /// The key works only from these addresses. Empty: from anywhere.
    #[serde(default)]
    pub from: Vec<Network>,
}

impl KeyBounds {
    pub fn is_none(&self) -> bool {
        self.role.is_none() && self.from.is_empty()
    }

    /// As they are stored: in order, and none twice.
    pub fn checked(mut self) -> Result<Self, Invalid> {
        self.from.sort_unstable();
        self.from.dedup();
        if self.from.len() > MAX_NETWORKS {
            return Err(Invalid(format!("a key is bound to at most {MAX_NETWORKS} address ranges; use wider ones")));
        }
        Ok(self)
    }

    /// The lower of the two. A custom role is below every built-in one.
    pub fn cap(&self, held: Role) -> Role {
        self.role.map_or(held, |cap| cap.min(held))
    }

    /// An address that is not known is in no range.
    pub fn admits(&self, source: Option<IpAddr>) -> bool {
        self.from.is_empty() || source.is_some_and(|source| self.from.iter().any(|range| range.0.contains(&source)))
    }

    /// Whether a key with the `other` bounds can do nothing that one with these cannot.
    pub fn include(&self, other: &Self) -> bool {
        let is_inside = |theirs: &Network| self.from.iter().any(|ours| ours.0.contains(&theirs.0));
        self.role.is_none_or(|ours| ours.includes(other.role.unwrap_or(Role::Owner)))
            && (self.from.is_empty() || (!other.from.is_empty() && other.from.iter().all(is_inside)))
    }

    /// With `other`'s bound wherever these have none.
    pub fn or(self, other: &Self) -> Self {
        Self { role: self.role.or(other.role), from: if self.from.is_empty() { other.from.clone() } else { self.from } }
    }

    /// `None` for anywhere.
    pub fn addresses(&self) -> Option<Vec<String>> {
        (!self.from.is_empty()).then(|| self.from.iter().map(Network::to_string).collect())
    }
}

/// Such as `at most viewer, only from 203.0.113.0/24`.
impl fmt::Display for KeyBounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let role = self.role.map(|role| format!("at most {role}"));
        let from = self.addresses().map(|ranges| format!("only from {}", ranges.join(" or ")));
        f.pad(&role.into_iter().chain(from).collect::<Vec<_>>().join(", "))
    }
}

/// A range of addresses, or a single one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Network(IpNet);

written_as_text!(Network, "An address or a range, such as `203.0.113.0/24` or `2001:db8::/32`.");

impl FromStr for Network {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let unreadable = || Invalid::new("write an address or a range, such as 203.0.113.0/24 or 2001:db8::/32");
        let (address, bits) = text.trim().split_once('/').map_or((text.trim(), None), |(it, bits)| (it, Some(bits)));
        // The standard library's parser, since it refuses 010.0.0.1, which some read as octal.
        let address: IpAddr = address.parse().map_err(|_| unreadable())?;
        let range = match bits {
            None => IpNet::from(address),
            Some(bits) => bits.parse().ok().and_then(|bits| IpNet::new(address, bits).ok()).ok_or_else(unreadable)?,
        };
        if address.to_canonical() != address {
            return Err(Invalid(format!("write an IPv4 address as one: {}", address.to_canonical())));
        }
        if range.trunc() != range {
            return Err(Invalid(format!("write {} for the whole range, or {address} for one address", range.trunc())));
        }
        Ok(Self(range))
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Network {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
