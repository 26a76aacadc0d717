//! Moving old rows out of the database, a week at a time.
//!
//! An archive is written under a temporary name, synced, read back against its seals and renamed.
//! Only then are its rows dropped, in one transaction. A run that dies before that commit has changed
//! nothing in the database, and the next one writes the archive again.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use tokio_postgres::types::Type;

use crate::audit::connection::{Audit, Parameters};
use crate::audit::event::{TICK, json_lines, shifted};
use crate::audit::seal::archive::Writer;
use crate::audit::seal::hash::{KeptSeal, Seal};
use crate::audit::seal::{acknowledgement, chain, verify};
use crate::audit::{Progress, archived, scan};
use crate::domain::Invalid;
use crate::store::admin_error::AdminError;
use crate::store::schema::retention_floor::RetentionFloor;

pub const ARCHIVE_SUFFIX: &str = ".jsonl.gz";
const LOCK_FILE: &str = ".lock";
const UNFINISHED_FILE: &str = ".unfinished";

pub struct Archived {
    pub path: PathBuf,
    pub rows: i64,
}

pub struct Retention {
    keep_since: Timestamp,
    directory: PathBuf,
    /// Keeps a second run out of the directory.
    _lock: File,
}

impl Retention {
    pub async fn new(audit: &Audit, keep_since: Timestamp, directory: &Path) -> Result<Self, AdminError> {
        let days: i32 = audit.value("SELECT minimum_retention_days FROM ql3.audit_policy", &[]).await?;
        if keep_since > shifted(audit.now().await?, SignedDuration::from_hours(-24 * i64::from(days))) {
            let floor = RetentionFloor { days };
            let longer =
                if floor == RetentionFloor::NEVER { String::new() } else { format!("retain {days}d or more, or ") };
            let set = "have its owner run `tollbook migrate --minimum-retention AGE` with the age that you retain";
            return Err(Invalid(format!("{floor}; {longer}{set}")).into());
        }
        Ok(Self { keep_since, directory: directory.to_owned(), _lock: lock(directory)? })
    }

    /// Whether rows that are due to go may have no seal yet.
    pub async fn needs_seal(&self, audit: &Audit) -> Result<bool, AdminError> {
        Ok(chain::head(audit).await?.is_none_or(|head| head.covers_until < self.keep_since))
    }

    /// `None` when no whole week is old enough.
    pub async fn retire_oldest_week(
        &self,
        audit: &Audit,
        progress: Progress<'_>,
    ) -> Result<Option<Archived>, AdminError> {
        let oldest_week = include_str!("sql/oldest_week.sql");
        let seals = chain::select(audit, oldest_week, &[(&self.keep_since, Type::TIMESTAMPTZ)]).await?;
        let (Some(first), Some(last)) = (seals.first(), seals.last()) else { return Ok(None) };
        let name = archive_name(first, last);
        let (unfinished, path) = (self.directory.join(UNFINISHED_FILE), self.directory.join(&name));

        let written = async {
            write(audit, &unfinished, (first.number, last.number), &seals, progress).await?;
            read_back(&unfinished, last, &acknowledgement::sealed(audit).await?, progress)
        };
        let rows = written.await.inspect_err(|_| drop(fs::remove_file(&unfinished)))?;
        fs::rename(&unfinished, &path).map_err(cannot_write(&path))?;
        File::open(&self.directory).and_then(|directory| directory.sync_all()).map_err(cannot_write(&path))?;

        let parameters: Parameters =
            &[(&first.number, Type::INT8), (&last.number, Type::INT8), (&name, Type::TEXT), (&rows, Type::INT8)];
        let dropped: bool = audit.call("SELECT ql3.retire_audit($1, $2, $3, $4)", parameters).await?;
        // The server goes on with the statement of a run that was killed, and may have got there first.
        if dropped || archived::retired(audit).await?.is_some_and(|retired| retired.last_seal >= last.number) {
            return Ok(Some(Archived { path, rows }));
        }
        Err(refusal(format_args!("a seal before seal {} is missing", first.number)))
    }
}

/// The directory is never made here: where a volume failed to mount, archives would be lost with the pod.
fn lock(directory: &Path) -> Result<File, AdminError> {
    let unusable = |error: io::Error| {
        AdminError::Failed(format!(
            "cannot keep archives in {}: {error}; it must be a directory that exists and can be written to",
            directory.display()
        ))
    };
    let file = File::create(directory.join(LOCK_FILE)).map_err(unusable)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(unusable(error)),
        Err(TryLockError::WouldBlock) => Err(AdminError::Refused(format!(
            "another `tollbook audit maintain` is using {}; let it finish",
            directory.display()
        ))),
    }
}

/// The hash keeps two audits that share a directory from overwriting each other's archives.
fn archive_name(first: &Seal, last: &Seal) -> String {
    let week = shifted(last.covers_until, -TICK).strftime("%G-W%V");
    format!("audit-{week}-seals-{}-{}-{:.12}{ARCHIVE_SUFFIX}", first.number, last.number, last.expected_hash())
}

async fn write(
    audit: &Audit,
    path: &Path,
    (first_seal, last_seal): (i64, i64),
    seals: &[Seal],
    progress: Progress<'_>,
) -> Result<(), AdminError> {
    let file = File::options().write(true).create(true).truncate(true).mode(0o640).open(path);
    let mut writer = file.and_then(|file| Writer::new(file, first_seal, last_seal)).map_err(cannot_write(path))?;
    for seal in seals {
        writer.begin_span(seal).map_err(cannot_write(path))?;
        scan::each_batch(audit, seal.period(), |events| {
            progress(events.len());
            writer.rows(&json_lines(events)?).map_err(cannot_write(path))
        })
        .await?;
    }
    writer.finish().map_err(cannot_write(path))
}

/// Returns how many rows the file holds.
fn read_back(path: &Path, last: &Seal, acknowledged: &[KeptSeal], progress: Progress<'_>) -> Result<i64, AdminError> {
    let mut report = verify::archives(&[path.to_owned()], &[last.to_keep()], progress)?;
    report.accept(acknowledged);
    report.findings.first().map_or(Ok(report.checked_rows), |finding| Err(refusal(finding)))
}

fn refusal(why: impl std::fmt::Display) -> AdminError {
    AdminError::Refused(format!(
        "{why}. That week's rows were not dropped; run `tollbook audit verify`. \
         Then put them back from a backup, or have the owner run `tollbook audit acknowledge`"
    ))
}

fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> AdminError {
    move |error| {
        AdminError::Failed(format!("cannot write {}: {error}; its rows are still in the database", path.display()))
    }
}
