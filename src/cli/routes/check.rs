//! `tollbook routes check`

use super::Source;
use crate::cli::{Failure, output};
use crate::config;
use crate::domain::requirement::Access;
use crate::support::plural::counted;
use crate::support::terminal;
use crate::tools::diagnose::{examples, stricter};

/// Report a registry's mistakes, with line and column, and run its tests
///
/// Exits with 3 for a mistake or a failed test. `serve` makes the same checks when it starts, but runs no test.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tollbook routes check routes.yaml")]
pub struct Args {
    #[command(flatten)]
    source: Source,
}

impl Args {
    pub fn run(self) -> Result<(), Failure> {
        // A wrong list of groups must hide neither another, nor what is said of the routes.
        let wrong_lists: Vec<_> = config::groups::errors().iter().map(ToString::to_string).collect();
        wrong_lists.iter().for_each(output::say);
        let (registry, path) =
            if wrong_lists.is_empty() { self.source.load_as_served()? } else { self.source.load()? };
        config::registry::check_against_env(&registry).map_err(|error| Failure::Refused(error.to_string()))?;

        let routes = registry.routes();
        for route in routes.iter().filter(|route| route.shadow) {
            output::say(format!("warning: {} is in shadow mode: every request for it passes", route.operation));
        }
        for clash in registry.case_clashes() {
            output::say(format!("note: {clash}; {}", clash.mend()));
        }
        let notes = [stricter::bare_ids, stricter::services, stricter::assumed_agents];
        for (found, mend) in notes.into_iter().filter_map(|note| note(&registry)) {
            output::say(format!("note: {found}; {mend}"));
        }
        if !wrong_lists.is_empty() {
            return Err(Failure::Refused("serve will not start with these lists of groups".to_owned()));
        }
        let failures = examples::failures(&registry);
        if !failures.is_empty() {
            let count = format!("{} of {} failed:", failures.len(), counted(registry.examples().len(), "test"));
            return Err(Failure::Refused([count].into_iter().chain(failures).collect::<Vec<_>>().join("\n")));
        }
        let tests = match registry.examples().len() {
            0 => String::new(),
            count => format!(" Tests passed: {count}."),
        };
        let services = match registry.services().len() {
            0 => String::new(),
            count => format!(" Services: {count}."),
        };
        Ok(output::line(format!(
            "{} has no mistakes. Routes: {}, of which public: {}. Further issuers: {}.{services}{tests}",
            path.map_or("The built-in registry".to_owned(), |path| terminal::safe(&path.to_string_lossy())),
            routes.len(),
            routes.iter().filter(|route| route.access == Access::Public).count(),
            registry.issuers().len(),
        ))?)
    }
}
