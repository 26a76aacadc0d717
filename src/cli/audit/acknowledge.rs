//! `tollbook audit acknowledge`

use crate::audit::seal::acknowledgement::{self, Reference};
use crate::audit::seal::mismatches::Seals;
use crate::cli::manage::failure;
use crate::cli::{Failure, output, progress};

/// Let retention archive spans that no longer match their seals
///
/// For each, it writes an audit row with the hash of the rows that are there now, and seals it. `verify` goes on
/// reporting the finding, unless it is given what this prints with --accept. Log in as the database's owner.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook audit acknowledge 92 --reference INC-1234
  tollbook audit acknowledge 92-991 --reference INC-1234")]
pub struct Args {
    /// The number of the seal that `verify` names, or FIRST-LAST for a run of them
    seal: Seals,
    /// The ticket or incident in which the finding was looked into
    #[arg(long, value_name = "ID")]
    reference: Reference,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        let audit = super::open_to_keep().await?;
        let bar = progress::counting("Reading", "rows");
        let found = acknowledgement::record(&audit, self.seal, &self.reference, &|rows| bar.inc(rows as u64)).await;
        bar.finish_and_clear();
        let found = found.map_err(failure)?;
        let seal = super::seal::seal(&audit).await?.to_keep();
        output::say(format_args!("Acknowledged and sealed. Keep this seal outside the database: {seal}"));
        if found.is_empty() {
            output::say("Retention will archive the rows as they are. `verify` goes on reporting them.");
            return Ok(());
        }
        output::say(
            "Retention will archive the rows as they are. `verify` reports them unless given this with --accept:",
        );
        Ok(found.into_iter().try_for_each(output::line)?)
    }
}
