//! Running PostgreSQL's programs on a private directory.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::unistd::{User, geteuid};

use super::tools::PostgresPrograms;

pub const SUPERUSER: &str = "postgres";

/// Reserved, so no account has it. Under a group of its own, the server is closed through `/proc` even to other
/// programs of the account that it borrows.
const UNASSIGNED_GROUP: u32 = 65_533;

/// A directory with a server's data and its Unix socket. The socket needs no password, so the directory must be private.
pub struct Home {
    pub programs: PostgresPrograms,
    path: PathBuf,
    /// Whom the server runs as when we are root, which PostgreSQL refuses to be.
    account: Option<u32>,
}

impl Home {
    pub fn new(programs: PostgresPrograms, path: PathBuf) -> Result<Self> {
        let account = geteuid().is_root().then(|| account_for(&path)).transpose()?;
        let home = Self { programs, path, account };
        home.hand_over(home.home())?;
        Ok(home)
    }

    pub fn initdb(&self) -> Command {
        let mut initdb = self.command("initdb");
        initdb
            .args(["--username", SUPERUSER, "--encoding=UTF8", "--no-locale"])
            .args(["--auth-local=trust", "--auth-host=scram-sha-256"])
            .env("TZ", "UTC");
        initdb
    }

    /// One of PostgreSQL's programs (or any other, by absolute path), run as the server's user.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.programs.directory.join(program));
        command.env_clear().env("PGDATA", self.data_directory()).current_dir(self.home());
        if let Some(account) = self.account {
            command.uid(account).gid(UNASSIGNED_GROUP);
        }
        command
    }

    /// Gives a file or directory to the server's user.
    pub fn hand_over(&self, path: &Path) -> Result<()> {
        if self.account.is_some() {
            chown(path, self.account, Some(UNASSIGNED_GROUP))?;
        }
        Ok(())
    }

    pub fn home(&self) -> &Path {
        &self.path
    }

    pub fn data_directory(&self) -> PathBuf {
        self.home().join("data")
    }
}

/// Whoever has the directory already, since accounts come and go.
fn account_for(home: &Path) -> Result<u32> {
    let named = || ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten());
    Some(home.metadata()?.uid())
        .filter(|owner| *owner != 0)
        .or_else(|| named().map(|user| user.uid.as_raw()))
        .context("PostgreSQL will not run as root, and there is no `postgres` or `nobody` user to run it as")
}
