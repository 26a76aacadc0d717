//! `tollbook demo`

use super::Failure;
use crate::local::demo::{self, PortNumbers, Then};

/// Run the whole system on this machine, with a short tour
///
/// Runs what `up` does in a temporary directory, with a sample backend and issuer, all on 127.0.0.1.
/// It shows an allow, a deny, a revocation and an approval. It then opens the portal on sample teams,
/// and stays up until Ctrl-C, which removes everything. A port of 0 is any free one.
///
/// Envoy and PostgreSQL must be installed. To choose them, set TOLLBOOK_ENVOY to the binary and
/// TOLLBOOK_POSTGRES_BIN to the directory that holds initdb.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tollbook demo --port 9000")]
pub struct Args {
    /// Stop after the tour
    #[arg(long)]
    once: bool,
    /// Leave out the portal, and its sample teams and their traffic
    #[arg(long)]
    no_portal: bool,
    #[command(flatten)]
    ports: PortNumbers,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        let then = match (self.once, self.no_portal) {
            (true, _) => Then::Stop,
            (false, true) => Then::StayUp,
            (false, false) => Then::StayUpWithTeams,
        };
        Ok(demo::run(self.ports, then).await?)
    }
}
