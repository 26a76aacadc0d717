//! `tollbook routes check`

use super::Source;
use crate::cli::{Failure, output};
use crate::config;
use crate::domain::requirement::Access;
use crate::support::terminal;

/// Report a registry's mistakes, with line and column
///
/// Exits with 3 if there are any. `serve` makes the same checks when it starts.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tollbook routes check routes.yaml")]
pub struct Args {
    #[command(flatten)]
    source: Source,
}

impl Args {
    pub fn run(self) -> Result<(), Failure> {
        let (registry, path) = self.source.load_as_served()?;
        config::registry::check_against_env(&registry).map_err(|error| Failure::Refused(error.to_string()))?;

        let routes = registry.routes();
        for route in routes.iter().filter(|route| route.shadow) {
            output::say(format!("warning: {} is in shadow mode: every request for it passes", route.operation));
        }
        let services = match registry.services().len() {
            0 => String::new(),
            count => format!(" Services: {count}."),
        };
        Ok(output::line(format!(
            "{} has no mistakes. Routes: {}, of which public: {}. Further issuers: {}.{services}",
            path.map_or("The built-in registry".to_owned(), |path| terminal::safe(&path.to_string_lossy())),
            routes.len(),
            routes.iter().filter(|route| route.access == Access::Public).count(),
            registry.issuers().len(),
        ))?)
    }
}
