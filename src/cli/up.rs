//! `tollbook up`

use super::Failure;
use crate::local::{InUse, up};

/// Protect a service with the whole product, on this machine
///
/// Runs Envoy, the gate, the portal, the sealer and a private PostgreSQL until Ctrl-C, and keeps their
/// data in --dir. The first run writes routes.yaml there, and prints an owner's key. Edits to the routes
/// apply as it runs, and other commands find the installation by themselves.
///
/// With no --backend or --mcp, it goes on with the flags of the last run, all but --shadow. The gate's
/// TOLLBOOK_* variables apply. Envoy and PostgreSQL must be installed: to choose them, set TOLLBOOK_ENVOY
/// to the binary and TOLLBOOK_POSTGRES_BIN to the directory that holds initdb.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook up --backend http://127.0.0.1:8888
  tollbook up --mcp http://127.0.0.1:8000/mcp
  tollbook up --mcp a=http://127.0.0.1:8001/mcp --mcp b=http://127.0.0.1:8002/mcp --prefix a=/a --prefix b=/b")]
pub struct Args {
    #[command(flatten)]
    options: up::Options,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        up::run(self.options).await.map_err(|error| match error.downcast_ref::<InUse>() {
            Some(in_use) => Failure::Refused(in_use.to_string()),
            None => error.into(),
        })
    }
}
