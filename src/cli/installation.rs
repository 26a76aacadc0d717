//! Which of a local installation's logins each command uses.

use clap::ArgMatches;

use super::Failure;
use crate::local::discovery::{self, Adopted};
use crate::store::bootstrap::Login;

pub fn adopt_for(arguments: &ArgMatches) -> Result<Option<Adopted>, Failure> {
    let Some((command, rest)) = arguments.subcommand() else { return Ok(None) };
    let login = match (command, rest.subcommand_name().unwrap_or_default()) {
        // What runs or sets up a server is told everything.
        ("up" | "demo" | "serve" | "portal" | "admin-api" | "envoy-config" | "bootstrap", _) => return Ok(None),
        ("completions", _) | ("pepper", "generate") | ("routes", "built-in" | "from-openapi" | "from-mcp") => {
            return Ok(None);
        }
        ("migrate", _) | ("audit", "acknowledge") => Login::Owner,
        ("doctor", _) => Login::Runtime,
        ("audit", "seal" | "maintain") => Login::Archivist,
        ("audit" | "routes" | "usage" | "history", _) => Login::Auditor,
        _ => Login::Admin,
    };
    Ok(discovery::adopt(login)?)
}
