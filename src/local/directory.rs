//! An installation's directory: the routes for its user to edit, and under `state/` all that is private.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::unistd::geteuid;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::support::shell::quoted;

/// Names the directory, for `up` and for the commands that look for it.
pub const VARIABLE: &str = "TOLLBOOK_DIR";
const STATE: &str = "state";
const LOCK: &str = "tollbook.lock";
/// An `up` that was just killed may hold the lock a moment longer, and other commands try it to see if one runs.
const LOCK_WAIT: Duration = Duration::from_secs(1);
/// A socket's whole path may have 107 bytes.
const MAX_SOCKET_DIRECTORY_BYTES: usize = 88;

#[derive(Clone, PartialEq)]
pub struct Directory(PathBuf);

/// Held for as long as the stack runs, and by no child.
pub struct Lock(#[expect(dead_code, reason = "closing it unlocks")] File);

#[derive(Debug, thiserror::Error)]
#[error("another `tollbook up` (process {process}) is running on {}; stop it, or choose another --dir", path.display())]
pub struct InUse {
    path: PathBuf,
    process: String,
}

impl Directory {
    pub fn is_at(path: &Path) -> bool {
        path.join(STATE).join(LOCK).exists()
    }

    /// Whoever can write here decides who is let in, and where commands send their secrets.
    pub fn open(path: &Path) -> Result<Self> {
        check_closed(path, 0o022, "go-w")?;
        check_closed(&path.join(STATE), 0o077, "700")?;
        Ok(Self(path.canonicalize()?))
    }

    /// Makes the directory if it is new.
    pub async fn take(path: &Path) -> Result<(Self, Lock)> {
        if !Self::is_at(path) {
            make_private(path)?;
            check_closed(path, 0o022, "go-w")?;
            make_private(&path.join(STATE))?;
            let is_empty = fs::read_dir(path.join(STATE))?.next().is_none();
            ensure!(
                is_empty || Self::is_at(path),
                "{} has a `{STATE}` of its own; choose another --dir",
                path.display()
            );
        }
        let directory = Self::open(path)?;
        let mut file = File::options().create(true).append(true).mode(0o600).open(directory.file(LOCK))?;
        let deadline = Instant::now() + LOCK_WAIT;
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::Error(error) => return Err(error).context("cannot lock the directory"),
                _ if Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(20)).await,
                _ => {
                    let process = directory.read(LOCK)?.unwrap_or_default();
                    return Err(InUse { path: directory.0, process }.into());
                }
            }
        }
        file.set_len(0)?;
        write!(file, "{}", std::process::id())?;
        fs::write(directory.file(".gitignore"), "*\n")?;
        Ok((directory, Lock(file)))
    }

    pub fn is_running(&self) -> bool {
        File::open(self.file(LOCK)).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// A private file's path.
    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(STATE).join(name)
    }

    /// A private folder, which is made if it is new.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        make_private(&self.file(name))?;
        Ok(self.file(name))
    }

    pub fn read(&self, name: &str) -> Result<Option<String>> {
        match fs::read_to_string(self.file(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).with_context(|| format!("cannot read {}", self.file(name).display())),
        }
    }

    pub fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        // The parser's own words could quote a secret.
        let damaged = || format!("{} is damaged; restore it from a backup", self.file(name).display());
        self.read(name)?.map(|text| serde_json::from_str(&text).ok().with_context(damaged)).transpose()
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        write_whole(&self.file(name), text)
    }

    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(name, &serde_json::to_string_pretty(value)?)
    }
}

/// A reader, or the next run after a crash, finds the old file or the new one. Only its owner can read it.
pub fn write_whole(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let new = path.with_extension("new");
        let mut file = File::options().create(true).write(true).truncate(true).mode(0o600).open(&new)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(new, path)?;
        path.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// A short path to `folder`, for this process and its children, that passes through none of the folders above it.
pub fn shortcut(folder: &Path) -> Result<PathBuf> {
    let handle = File::open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
    fcntl(&handle, FcntlArg::F_SETFD(FdFlag::empty()))?;
    let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
    std::mem::forget(handle);
    Ok(path.into())
}

/// `folder` itself, if a Unix socket's address and a database URL can both hold it.
pub fn for_sockets(folder: &Path) -> Result<PathBuf> {
    let fits = folder.to_str().is_some_and(|text| text.len() <= MAX_SOCKET_DIRECTORY_BYTES && !text.contains(','));
    if fits { Ok(folder.to_owned()) } else { shortcut(folder) }
}

pub fn make_private(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot make the directory {}", path.display()))
}

pub fn check_closed(path: &Path, forbidden_bits: u32, mode: &str) -> Result<()> {
    let unreadable = || format!("cannot open {}", path.display());
    let [link, found] = [path.symlink_metadata().with_context(unreadable)?, path.metadata().with_context(unreadable)?];
    let us = geteuid().as_raw();
    let name = quoted(&path.to_string_lossy());
    ensure!(found.uid() == us && [us, 0].contains(&link.uid()), "{name} belongs to another user, so it is not trusted");
    ensure!(found.mode() & forbidden_bits == 0, "{name} is open to other users; close it with `chmod {mode} {name}`");
    Ok(())
}
