//! Where an export goes, and when rows count as delivered there.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tokio::io::Interest;
use tokio::net::unix::pipe::Sender;
use tokio::time::timeout;

use crate::cli::audit::lines::Lines;

/// How often one batch is written while its file keeps being rotated.
const MAX_TRIES: usize = 3;
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub struct Destination {
    lines: Lines,
    place: Place,
}

enum Place {
    /// `name` is what it was connected to at the start.
    Stdout { name: Option<PathBuf> },
    /// Whatever file has this name. An empty one gets the heading first.
    Named { path: PathBuf, heading: Vec<u8> },
}

impl Destination {
    pub fn stdout() -> io::Result<Self> {
        let lines = Lines::stdout()?;
        Ok(Self { place: Place::Stdout { name: fs::read_link(lines.link()).ok() }, lines })
    }

    pub fn file(path: PathBuf, heading: Vec<u8>) -> anyhow::Result<Self> {
        Ok(Self { lines: append_to(&path)?, place: Place::Named { path, heading } })
    }

    pub fn is_named(&self) -> bool {
        matches!(self.place, Place::Named { .. })
    }

    /// With no promise that anyone gets them.
    pub fn write(&mut self, rows: &[u8]) -> anyhow::Result<()> {
        let mut write = || {
            if let Place::Named { heading, .. } = &mut self.place {
                let file = self.lines.file().metadata()?;
                if file.len() == 0 {
                    self.lines.write(heading)?;
                }
                // A device or a pipe always looks empty.
                if !file.is_file() {
                    heading.clear();
                }
            }
            self.lines.write(rows)
        };
        write().with_context(|| self.cannot_write())
    }

    /// Returns once the rows are on the disk in a file that still has its name, or have been read from the pipe.
    pub async fn deliver(&mut self, rows: &[u8]) -> anyhow::Result<()> {
        for _ in 0..MAX_TRIES {
            if !self.is_in_place() {
                let Place::Named { path, .. } = &self.place else {
                    bail!(
                        "the file that standard output goes to was renamed or deleted, so rows written there could \
                         be lost; run this again to go on, with --output FILE to follow each rotation"
                    );
                };
                self.lines = append_to(path)?;
            }
            self.write(rows)?;
            self.lines.sync().with_context(|| self.cannot_write())?;
            let is_read = is_read(self.lines.file()).await.with_context(|| self.cannot_write())?;
            ensure!(is_read, "the pipe's reader left before it had read every row; the next run writes those again");
            // A file that was rotated meanwhile may have been compressed without these rows.
            if self.is_in_place() {
                return Ok(());
            }
        }
        bail!("{}: the file was replaced during each of {MAX_TRIES} tries", self.cannot_write())
    }

    fn is_in_place(&self) -> bool {
        let Ok(open) = self.lines.file().metadata() else { return false };
        match &self.place {
            _ if !open.is_file() => true,
            Place::Stdout { name } => open.nlink() > 0 && fs::read_link(self.lines.link()).ok() == *name,
            Place::Named { path, .. } => {
                fs::metadata(path).is_ok_and(|named| (named.dev(), named.ino()) == (open.dev(), open.ino()))
            }
        }
    }

    fn cannot_write(&self) -> String {
        match &self.place {
            Place::Stdout { .. } => "cannot write the export to standard output".to_owned(),
            Place::Named { path, .. } => format!("cannot write the export to {}", path.display()),
        }
    }
}

fn append_to(path: &Path) -> anyhow::Result<Lines> {
    let open = || {
        let file = File::options().append(true).create(true).mode(0o640).open(path)?;
        // A new file's name must outlast a crash too. Not every directory can be synced.
        let _ = std::path::absolute(path)?.parent().map(|directory| File::open(directory)?.sync_all());
        Lines::to(file)
    };
    open().map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow::anyhow!("cannot make {}: its directory does not exist", path.display()),
        _ => anyhow::anyhow!("cannot append to {}: {error}", path.display()),
    })
}

/// Waits until a pipe is empty, or has lost its reader. A write succeeds long before either.
async fn is_read(file: &File) -> io::Result<bool> {
    let is_empty = || io::Result::Ok(rustix::io::ioctl_fionread(file)? == 0);
    if !file.metadata()?.file_type().is_fifo() || is_empty()? {
        return Ok(true);
    }
    // Unchecked, since the checked form would make standard output non-blocking.
    let pipe = Sender::from_file_unchecked(file.try_clone()?)?;
    let mut pause = Duration::from_millis(1);
    loop {
        let has_left = timeout(pause, pipe.ready(Interest::ERROR)).await.is_ok();
        let is_read = is_empty()?;
        if is_read || has_left {
            return Ok(is_read);
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
