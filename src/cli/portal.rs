//! `tollbook portal`

use super::{Failure, admin_api};
use crate::api::http;
use crate::config::serve::ServeSettings;
use crate::logging;
use crate::store::pg::connect::{Connector, Target};

/// Serve the API behind the portal's page
///
/// Needs TOLLBOOK_DATABASE_URL, logged in under tollbook_admin, and the gate's TOLLBOOK_PEPPER and
/// TOLLBOOK_OIDC_* variables. It listens on TOLLBOOK_PORTAL_LISTEN (127.0.0.1:9194). Set that for
/// `serve` and `envoy-config` too, which turns the portal on. The members of
/// TOLLBOOK_PORTAL_ADMIN_GROUPS, also set for `serve`, may do everything.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  TOLLBOOK_DATABASE_URL=postgres://portal@db/tollbook TOLLBOOK_PEPPER_FILE=pepper \\
  TOLLBOOK_PORTAL_LISTEN=127.0.0.1:9194 tollbook portal")]
pub struct Args {}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        logging::init()?;
        let settings = ServeSettings::from_env()?;
        admin_api::check_database(&Connector::new(settings.database.clone(), Target::Primary)?).await?;
        Ok(http::serve(settings).await?)
    }
}
