//! `tollbook serve`

use super::Failure;
use crate::config::serve::ServeSettings;
use crate::logging;
use crate::serve;

/// Answer Envoy's authorization checks
///
/// Needs TOLLBOOK_DATABASE_URL, logged in under tollbook_runtime, and at least one of
/// TOLLBOOK_PEPPER, TOLLBOOK_TOKEN and the TOLLBOOK_OIDC_* variables. It listens on TOLLBOOK_LISTEN
/// (gRPC, 127.0.0.1:9191) and TOLLBOOK_OPS_LISTEN (probes and metrics, 127.0.0.1:9192).
///
/// SIGHUP reloads the registry in TOLLBOOK_ROUTES. With TOLLBOOK_ROUTES_WATCH=true, so does a change
/// to its files.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  TOLLBOOK_DATABASE_URL=postgres://gate@db/tollbook TOLLBOOK_PEPPER_FILE=pepper tollbook serve"
)]
pub struct Args {}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        logging::init()?;
        Ok(serve::serve(ServeSettings::from_env()?).await?)
    }
}
