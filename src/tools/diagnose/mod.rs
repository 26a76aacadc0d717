//! Answers for an operator: why one request gets its verdict, what is wrong with a deployment, and what a
//! new registry would change. Nothing here writes to the database.

pub mod diff;
pub mod doctor;
pub mod examples;
pub mod explain;
pub mod stricter;
mod token;

use std::time::Duration;

use serde::Serialize;

use crate::config::oidc::OidcSettings;
use crate::domain::issuer::{CONSOLE_ISSUER_NAME, Issuer};
use crate::registry::Registry;
use crate::store;
use crate::support::shell;

const DATABASE_TIMEOUT: Duration = Duration::from_secs(10);

/// What to do about something.
#[derive(Debug, Serialize)]
pub struct Fix {
    pub advice: String,
    /// In order, and safe to paste.
    pub commands: Vec<String>,
}

impl Fix {
    fn new(advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), commands: Vec::new() }
    }

    /// Adds `tollbook` with these arguments.
    fn run(mut self, arguments: &[&str]) -> Self {
        let words: Vec<_> = arguments.iter().copied().map(shell::quoted).collect();
        self.commands.push(format!("tollbook {}", words.join(" ")));
        self
    }
}

fn all_issuers(oidc: Option<&OidcSettings>, registry: Option<&Registry>) -> Vec<Issuer> {
    crate::config::oidc::all_issuers(oidc, registry.map_or(&[], Registry::issuers))
}

/// Where this issuer's `field`, as a registry calls it, is set.
fn setting_of(issuer: &Issuer, field: &str) -> String {
    match (issuer.name.as_str(), field) {
        (CONSOLE_ISSUER_NAME, "url") => "TOLLBOOK_OIDC_ISSUER".to_owned(),
        (CONSOLE_ISSUER_NAME, "audiences") => "TOLLBOOK_OIDC_CLIENT_ID".to_owned(),
        (CONSOLE_ISSUER_NAME, _) => format!("TOLLBOOK_OIDC_{}", field.to_ascii_uppercase()),
        (name, _) => format!("`{field}` of the registry's issuer {name}"),
    }
}

/// The database's answer, or why there is none.
async fn ask<T>(question: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, String> {
    match tokio::time::timeout(DATABASE_TIMEOUT, question).await {
        Ok(answer) => answer.map_err(|error| store::describe(&error)),
        Err(_) => Err(format!("no answer in {DATABASE_TIMEOUT:?}")),
    }
}
