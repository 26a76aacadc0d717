//! `tollbook migrate`

use super::Failure;
use crate::store::connect::{Connector, Target};
use crate::store::migrate::{MigrateError, migrate};
use crate::store::version_warning;

/// Create or upgrade the schema and the group roles
///
/// Log in as the database's owner. It needs CREATEROLE unless the four tollbook_* roles exist, and
/// need not be a superuser. Running it twice, or twice at once, is safe.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  TOLLBOOK_DATABASE_URL=postgres://owner@db/tollbook tollbook migrate")]
pub struct Args {}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        let mut connection = Connector::from_env(Target::Primary)?.connect().await?;
        let version = connection.query_typed_one("SELECT current_setting('server_version_num')::int", &[]).await?;
        if let Some(warning) = version_warning(version.try_get(0)?) {
            eprintln!("warning: {warning}");
        }
        match migrate(&mut connection).await {
            Ok([]) => eprintln!("The schema is up to date."),
            Ok(applied) => applied.iter().for_each(|m| eprintln!("Applied migration {} ({}).", m.version, m.name)),
            Err(MigrateError::Refused(why)) => return Err(Failure::Refused(why)),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
