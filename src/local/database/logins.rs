//! An installation's database logins, as its directory keeps them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::private;
use crate::config::env::Variables;
use crate::config::{credentials, database};
use crate::local::directory::Directory;
use crate::local::variables;
use crate::store::bootstrap::{Address, Login};

pub const FILE: &str = "logins.json";
pub const PEPPER_FILE: &str = "pepper";

#[derive(Serialize, Deserialize)]
pub struct Stored {
    pub name: String,
    /// The hosts and the query of the server's URL, unless it is reached by the socket in the directory.
    pub server: Option<(String, Option<String>)>,
    pub passwords: BTreeMap<String, String>,
}

pub struct Logins {
    stored: Stored,
    address: Address,
    pepper_file: String,
}

impl Logins {
    pub fn new(directory: &Directory, stored: Stored) -> Result<Self> {
        let (hosts, query) = match stored.server.clone() {
            Some(given) => given,
            None => (private::socket(directory, None)?, Some("sslmode=disable".to_owned())),
        };
        let pepper_file = directory.file(PEPPER_FILE).display().to_string();
        Ok(Self { stored, address: Address { hosts, query }, pepper_file })
    }

    pub fn read(directory: &Directory) -> Result<Option<Self>> {
        directory.read_json(FILE)?.map(|stored| Self::new(directory, stored)).transpose()
    }

    pub fn is_private(&self) -> bool {
        self.stored.server.is_none()
    }

    pub fn hosts(&self) -> &str {
        &self.address.hosts
    }

    pub fn url(&self, login: Login) -> Result<String> {
        let password = self.stored.passwords.get(login.as_str());
        let password = password.with_context(|| format!("{FILE} has no password for the {login} login"))?;
        Ok(self.address.url(&self.stored.name.parse()?, login, &password.as_str().into()).expose().to_owned())
    }

    /// `others`, with this login and the pepper.
    pub fn variables(&self, login: Login, others: &Variables) -> Result<Variables> {
        let mut all = others.clone();
        variables::set(&mut all, database::URL, self.url(login)?);
        variables::set(&mut all, &format!("{}_FILE", credentials::PEPPER), &self.pepper_file);
        Ok(all)
    }
}
