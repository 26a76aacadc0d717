//! Keeping the audit's partitions made and its rows sealed, as the chart's two jobs do in a cluster.

use std::convert::Infallible;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::commands;
use super::notice::notice;
use crate::config::env::Variables;

const INTERVAL: Duration = Duration::from_mins(10);
const RETRY_AFTER: Duration = Duration::from_secs(30);

pub struct Sealer {
    /// With the archivist's login.
    pub variables: Variables,
    pub seals: PathBuf,
}

impl Sealer {
    pub async fn keep_up(&self) -> Infallible {
        loop {
            let results = [commands::run(&["audit", "maintain"], &self.variables).await.map(drop), self.seal().await];
            let errors: Vec<_> = results.into_iter().filter_map(Result::err).collect();
            errors.iter().for_each(|error| notice(format_args!("warning: {error:#}")));
            sleep(if errors.is_empty() { INTERVAL } else { RETRY_AFTER }).await;
        }
    }

    pub async fn seal(&self) -> Result<()> {
        let line = commands::run(&["audit", "seal"], &self.variables).await? + "\n";
        Ok(File::options().create(true).append(true).mode(0o600).open(&self.seals)?.write_all(line.as_bytes())?)
    }
}
