//! `tollbook audit seal`

use super::lines::Lines;
use crate::audit::query::uses;
use crate::audit::seal::chain;
use crate::audit::seal::hash::Seal;
use crate::audit::{Audit, clock};
use crate::cli::manage::failure;
use crate::cli::{Failure, output};

/// Seal every row committed so far, and print the seal
///
/// Keep what it prints where the database's administrators cannot change it. Log in as a member of
/// tollbook_archivist.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tollbook audit seal >> seals.txt")]
pub struct Args {
    /// Print all of the seal's fields as JSON, instead of NUMBER:HASH
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        let audit = super::open_to_keep().await?;
        let seal = seal(&audit).await?;
        output::say(format_args!(
            "Every row before {} is sealed. Keep this seal outside the database.",
            seal.covers_until
        ));
        let text = if self.json { serde_json::to_string_pretty(&seal)? } else { seal.to_keep().to_string() };
        Lines::stdout()?.write(format!("{text}\n").as_bytes())?;
        note_uses(&audit).await
    }
}

/// Keeps the search for a key's last use short where no portal runs, and lets that use outlive its row.
pub async fn note_uses(audit: &Audit) -> Result<(), Failure> {
    while uses::note(audit).await.map_err(failure)? {}
    Ok(())
}

pub async fn seal(audit: &Audit) -> Result<Seal, Failure> {
    if let Some(warning) = clock::warning(audit).await.map_err(failure)? {
        output::say(format_args!("warning: {warning}"));
    }
    let bar = super::progress("Sealing")?;
    chain::extend(audit, &|rows| bar.inc(rows as u64)).await.map_err(failure)
}
