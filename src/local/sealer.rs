//! Keeping the audit's rows signed and its partitions made, as the chart's sealer and CronJob do in a cluster.

use std::convert::Infallible;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use tokio::time::sleep;

use super::directory::{Directory, write_whole};
use super::notice::notice;
use super::supervisor::{Program, Server};
use super::{commands, variables};
use crate::audit::log::key::{self, SigningKey, SigningKeys, VerifierKey};
use crate::config::env::{self, Variables};

const FOLLOWER: Program = Program { title: "the sealer", name: "sealer", kill_with: Signal::SIGKILL };
/// Holds the key, and beside it the checkpoints.
pub(super) const FOLDER: &str = "signing";
const INTERVAL: Duration = Duration::from_mins(10);
const RETRY_AFTER: Duration = Duration::from_secs(30);

pub struct Sealer {
    /// With the archivist's login and the signing key.
    pub variables: Variables,
    pub seals: PathBuf,
    pub verifiers: Vec<VerifierKey>,
    pub follower: Option<Server>,
}

/// Names the signing key in `variables`: the user's, the installation's, the last run's, or a new one, in that order.
pub fn provide_key(
    directory: &Directory,
    variables: &mut Variables,
    last_run: Option<Variables>,
) -> Result<Vec<VerifierKey>> {
    if let Some(given) = env::setting(key::VARIABLE)? {
        return Ok(SigningKeys::read(Path::new(given.value()))?.verifiers());
    }
    let own = directory.folder(FOLDER)?.join("key");
    let file = match last_run.and_then(|mut settings| settings.remove(key::VARIABLE)) {
        Some(last) if !own.try_exists()? => PathBuf::from(last),
        None if !own.try_exists()? => {
            write_whole(&own, SigningKey::generate(None)?.1.expose())?;
            own
        }
        _ => own,
    };
    let keys = SigningKeys::read(&file).with_context(|| {
        let file = file.display();
        format!("restore the signing key {file}, or put one there with `tollbook audit keygen` and the log's origin")
    })?;
    variables::set(variables, key::VARIABLE, file.display());
    Ok(keys.verifiers())
}

impl Sealer {
    /// From here on, a row that is dated in the past is a finding.
    pub fn follow(&mut self, directory: &Directory) -> Result<()> {
        let variables = self.variables.clone();
        let command = move || Ok(commands::command(&["audit", "seal", "--follow"], &variables));
        self.follower = Some(Server::start(FOLLOWER, directory, command)?);
        Ok(())
    }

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
