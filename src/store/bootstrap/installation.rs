//! The names of one installation's database and logins, which keep it apart from others on its server.

use std::fmt;
use std::str::FromStr;

use crate::domain::{Invalid, vocabulary};

const MAX_NAME_BYTES: usize = 40;

vocabulary!(Login, "a login" {
    Owner = "owner",
    Runtime = "runtime",
    Admin = "admin",
    Auditor = "auditor",
    Archivist = "archivist",
});

impl Login {
    /// The role that holds its rights, which every installation on the server shares.
    pub fn group(self) -> Option<String> {
        (self != Self::Owner).then(|| format!("tollbook_{self}"))
    }
}

/// A name that Kubernetes takes as it is, and PostgreSQL with `_` for `-`.
#[derive(Debug, Clone)]
pub struct Installation(String);

impl Installation {
    pub fn database(&self) -> String {
        self.0.replace('-', "_")
    }

    pub fn login(&self, login: Login) -> String {
        format!("{}_{login}_login", self.database())
    }
}

impl FromStr for Installation {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        let is_valid = name.len() <= MAX_NAME_BYTES
            && name.starts_with(|first: char| first.is_ascii_lowercase())
            && !name.ends_with('-')
            && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        is_valid.then(|| Self(name.to_owned())).ok_or_else(|| {
            Invalid(format!("write up to {MAX_NAME_BYTES} lower-case letters, digits and inner hyphens, from a letter"))
        })
    }
}

impl fmt::Display for Installation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
