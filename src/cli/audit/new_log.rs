//! `tollbook audit new-log`

use super::evidence;
use crate::audit::log::key::Origin;
use crate::audit::log::replace::replace;
use crate::audit::seal::acknowledgement::Reference;
use crate::audit::storage::Location;
use crate::cli::manage::failure;
use crate::cli::{Failure, output, progress};
use crate::support::plural::counted;

/// Start a new signed log, when the old one has lost rows or its signer's store
///
/// It writes an audit row that names the old log's last checkpoint, so the break stays on record. Then seal with a key
/// for the new origin. Log in as the database's owner.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  tollbook audit new-log example.com/audit-2 --after last.checkpoint --reference INC-1234")]
pub struct Args {
    /// The new log's name, which no log has had
    origin: Origin,
    /// The old log's last checkpoint. The sealer names its file when it stops
    #[arg(long, value_name = "FILE")]
    after: Location,
    /// The ticket or incident in which the loss was looked into
    #[arg(long, value_name = "ID")]
    reference: Reference,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        let (end, audit) = (evidence::checkpoint(&self.after)?, super::open_to_keep().await?);
        let bar = progress::counting("Checking the stored tree", "entries");
        let kept = replace(&audit, &self.origin, &end, &self.reference, &|leaves| bar.inc(leaves as u64)).await;
        bar.finish_and_clear();
        let (origin, kept) = (self.origin.as_str(), counted(kept.map_err(failure)?, "row"));
        output::say(format_args!(
            "Started {origin}, which takes over {kept} of the {} that {} signed. \
             Now seal with a key from `tollbook audit keygen {origin}`.",
            end.size, end.origin
        ));
        Ok(())
    }
}
