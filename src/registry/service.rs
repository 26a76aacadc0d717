//! `service:` and `destinations:`, which keep a file's routes to the checks for one service.

use std::collections::HashMap;

use serde::Serialize;

use super::RequestLine;
use super::file::{RegistryFile, items};
use super::mistake::Mistakes;
use super::table::Table;
use crate::domain::identifier::is_token;

const MAX_NAME_BYTES: usize = 128;
/// SPIFFE's limit.
const MAX_DESTINATION_BYTES: usize = 2048;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Service {
    pub name: String,
    /// The values of `destination.principal` that mean this service.
    pub destinations: Vec<String>,
}

#[derive(Default)]
pub(super) struct Services {
    pub list: Vec<Service>,
    tables: HashMap<String, Table>,
    by_destination: HashMap<String, String>,
    /// For every file that names no service.
    unnamed: Table,
    /// For a check that names an unknown service. It has no routes, and every service's mapped headers.
    closed: Table,
}

impl Services {
    /// Both of a check's ways to name a service come from the proxy's configuration, never from the client.
    pub fn select(&self, request: &RequestLine<'_>) -> (Option<&str>, &Table) {
        if self.unknown(request).is_some() {
            return (None, &self.closed);
        }
        let named = |name: &str| self.tables.get_key_value(name);
        let found = request.service.and_then(named).or_else(|| named(self.by_destination.get(request.destination?)?));
        found.map_or((None, &self.unnamed), |(name, table)| (Some(name), table))
    }

    pub fn unknown<'a>(&self, request: &RequestLine<'a>) -> Option<&'a str> {
        request.service.filter(|name| !self.list.is_empty() && !self.tables.contains_key(*name))
    }

    pub fn add_mapped_header(&mut self, service: Option<&str>, name: &str) {
        self.table_mut(service).mapped_headers.insert(name.to_owned());
        self.closed.mapped_headers.insert(name.to_owned());
    }

    pub fn table_mut(&mut self, service: Option<&str>) -> &mut Table {
        match service {
            Some(name) => self.tables.entry(name.to_owned()).or_default(),
            None => &mut self.unnamed,
        }
    }

    /// Adds the service that `file` names, if it names one.
    pub fn declare(&mut self, file: &RegistryFile, mistakes: &mut Mistakes) -> Option<String> {
        let Some(written) = &file.service else {
            let at = file.destinations.as_ref()?.referenced;
            return mistakes.instead(at, "`destinations` needs a `service`, which names what runs there");
        };
        mistakes.check(written, |name| match name {
            _ if !is_token(name, MAX_NAME_BYTES) => {
                Err(format!("a service's name is 1 to {MAX_NAME_BYTES} ASCII letters, digits, '.', '_', ':' or '-'"))
            }
            _ if self.tables.contains_key(name) => Err("another file has this service; keep it in one".to_owned()),
            _ => Ok(()),
        });
        let name = &written.value;
        let mut destinations = Vec::new();
        for text in items(&file.destinations) {
            destinations.extend(mistakes.check(text, |destination| {
                check_destination(destination)?;
                match self.by_destination.insert(destination.to_owned(), name.clone()) {
                    Some(other) => Err(format!("this is already a destination of the service `{other}`")),
                    None => Ok(destination.to_owned()),
                }
            }));
        }
        self.table_mut(Some(name));
        self.list.push(Service { name: name.clone(), destinations });
        Some(name.clone())
    }
}

fn check_destination(text: &str) -> Result<(), &'static str> {
    let is_exact = text.trim() == text && !text.contains(|c: char| c == '*' || c.is_control());
    // Istio's policies leave the scheme out, and its proxies send it.
    let lacks_scheme = text.contains("/ns/") && !text.contains("://");
    if is_exact && !lacks_scheme && (1..=MAX_DESTINATION_BYTES).contains(&text.len()) {
        Ok(())
    } else {
        Err("a destination is one whole principal with no wildcard, such as spiffe://cluster.local/ns/shop/sa/orders")
    }
}
