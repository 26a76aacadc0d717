//! Moving old rows out of the database, a week at a time.
//!
//! A week is checked against its seals and the signed log as it is written, and gets its name only if it matches, since
//! a name is never used twice. Then it is read back from where it is kept, and checked again. Only then are its rows
//! dropped, in one transaction. A run that dies before that commit has changed nothing in the database, and the next
//! one goes on.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::slice;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tokio_postgres::types::Type;

use crate::audit::connection::{Audit, Parameters};
use crate::audit::event::{Period, shifted};
use crate::audit::log::spans::SignedSpans;
use crate::audit::log::{self, key};
use crate::audit::seal::archive::{Archive, Writer};
use crate::audit::seal::hash::{KeptSeal, RowsDigest, Seal};
use crate::audit::seal::lines::Lines;
use crate::audit::seal::{acknowledgement, chain, verify};
use crate::audit::storage::{Created, Location, Storage};
use crate::audit::{Progress, archived};
use crate::domain::Invalid;
use crate::store::admin_error::AdminError;
use crate::store::schema::retention_floor::RetentionFloor;

pub struct Archived {
    pub location: Location,
    pub rows: i64,
}

pub struct Retention {
    keep_since: Timestamp,
    storage: Arc<Storage>,
    /// Keeps a second run out of a directory.
    _lock: Option<File>,
}

impl Retention {
    pub async fn new(audit: &Audit, keep_since: Timestamp, location: &Location) -> Result<Self, AdminError> {
        let days: i32 = audit.value("SELECT minimum_retention_days FROM ql3.audit_policy", &[]).await?;
        if keep_since > shifted(audit.now().await?, SignedDuration::from_hours(-24 * i64::from(days))) {
            let floor = RetentionFloor { days };
            let longer =
                if floor == RetentionFloor::NEVER { String::new() } else { format!("retain {days}d or more, or ") };
            let set = "have its owner run `tollbook migrate --minimum-retention AGE` with the age that you retain";
            return Err(Invalid(format!("{floor}; {longer}{set}")).into());
        }
        let storage = Storage::open(location)?;
        let lock = lock(&storage)?;
        // Wrong credentials are found today, and not when the first week is due.
        storage.list("")?;
        Ok(Self { keep_since, storage: storage.into(), _lock: lock })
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
        let archive = Archive::of(&self.storage, first, last);
        let acknowledged = acknowledgement::sealed(audit).await?;
        let signed = signed_spans(audit, &seals).await?;
        let writer = Writer::new(&archive, first.number, last.number).map_err(cannot_write(&archive))?;
        let created = write(audit, &archive, writer, &seals, signed, &acknowledged, progress).await?;
        let rows = read_back(&archive, created, last, &acknowledged, progress)?;

        let parameters: Parameters = &[
            (&first.number, Type::INT8),
            (&last.number, Type::INT8),
            (&archive.name, Type::TEXT),
            (&rows, Type::INT8),
        ];
        let dropped: bool = audit.call("SELECT ql3.retire_audit($1, $2, $3, $4)", parameters).await?;
        // The server goes on with the statement of a run that was killed, and may have got there first.
        if dropped || archived::retired(audit).await?.is_some_and(|retired| retired.last_seal >= last.number) {
            return Ok(Some(Archived { location: archive.location(), rows }));
        }
        Err(refusal(format_args!("a seal before seal {} is missing", first.number)))
    }
}

fn lock(storage: &Storage) -> Result<Option<File>, AdminError> {
    let location = storage.location();
    storage.lock().map_err(|error| match error.kind() {
        ErrorKind::WouldBlock => {
            AdminError::Refused(format!("another `tollbook audit maintain` is using {location}; let it finish"))
        }
        _ => AdminError::Failed(format!(
            "cannot keep archives in {location}: {error}; it must be a directory that can be written to"
        )),
    })
}

/// `None` where there is no log. A row that leaves the database unsigned could never be proved.
async fn signed_spans<'a>(audit: &'a Audit, seals: &[Seal]) -> Result<Option<SignedSpans<'a>>, AdminError> {
    let Some(log) = log::current(audit).await? else { return Ok(None) };
    let signed_until = log.signed.as_ref().map(|signed| signed.covers_until);
    if let Some(seal) = seals.iter().find(|seal| seal.row_count > 0 && Some(seal.covers_until) > signed_until) {
        return Err(AdminError::Refused(format!(
            "{} has not signed the rows under seal {}. That week's rows were not dropped; \
             run `tollbook audit seal` with {}, and then this again",
            log.origin,
            seal.number,
            key::VARIABLE
        )));
    }
    let Some((signed, first)) = log.signed.zip(seals.first()) else { return Ok(None) };
    SignedSpans::starting_at(audit, signed, first).await.map(Some)
}

async fn write(
    audit: &Audit,
    archive: &Archive,
    mut writer: Writer<'_>,
    seals: &[Seal],
    mut signed: Option<SignedSpans<'_>>,
    acknowledged: &[KeptSeal],
    progress: Progress<'_>,
) -> Result<Created, AdminError> {
    // One reading for the whole week, which has a seal for every few seconds where a sealer follows.
    let (since, until) = (seals.first().and_then(|seal| seal.covers_from), seals.last().map(|seal| seal.covers_until));
    let (mut lines, mut spans) = (Lines::new(audit, Period { since, until }, signed.is_some()), Vec::new());
    let mut unlike_the_log = None;
    for seal in seals {
        writer.begin_span(seal).map_err(cannot_write(archive))?;
        let mut rows = RowsDigest::default();
        while let Some(chunk) = lines.before(seal.covers_until).await? {
            progress(chunk.lines.len());
            rows.add(chunk.lines.len(), chunk.readable()?);
            writer.rows(&chunk).map_err(cannot_write(archive))?;
            if let Some(signed) = &mut signed {
                signed.add(chunk.lines);
            }
        }
        if let Some(signed) = &mut signed
            && signed.differs(seal).await?
            && unlike_the_log.is_none()
        {
            let found = KeptSeal { number: seal.number, hash: rows.clone().hash() };
            unlike_the_log = (!acknowledgement::covers(audit, &found).await?).then_some(seal.number);
        }
        spans.push((seal, rows));
    }
    let mut report = verify::spans(spans);
    report.accept(acknowledged, None);
    if let Some(finding) = report.findings.first() {
        return Err(refusal(finding));
    }
    if let Some(signed) = &signed
        && !signed.is_tree_sound().await?
    {
        return Err(AdminError::Refused(
            "the stored tree is not the one that was signed. That week's rows were not dropped; \
             run `tollbook audit verify`. Then restore a backup, or have the owner run `tollbook audit new-log`"
                .to_owned(),
        ));
    }
    match unlike_the_log {
        Some(seal) => Err(refusal(format_args!("the rows under seal {seal} are not as they were signed"))),
        None => writer.finish().map_err(cannot_write(archive)),
    }
}

/// Returns how many rows the file holds.
fn read_back(
    archive: &Archive,
    created: Created,
    last: &Seal,
    acknowledged: &[KeptSeal],
    progress: Progress<'_>,
) -> Result<i64, AdminError> {
    let mut report = verify::archives(slice::from_ref(archive), &[last.to_keep()], progress)?;
    report.accept(acknowledged, None);
    let Some(finding) = report.findings.first() else { return Ok(report.checked_rows) };
    let what = match created {
        Created::New => "was not read back as it was written",
        Created::AlreadyThere => "was there already, and is not that week's archive",
    };
    Err(AdminError::Refused(format!(
        "{} {what} ({finding}). That week's rows were not dropped. Nothing is overwritten, so move that file away",
        archive.location()
    )))
}

fn refusal(why: impl std::fmt::Display) -> AdminError {
    AdminError::Refused(format!(
        "{why}. That week's rows were not dropped; run `tollbook audit verify`. \
         Then put them back from a backup, or have the owner run `tollbook audit acknowledge`"
    ))
}

fn cannot_write(archive: &Archive) -> impl FnOnce(io::Error) -> AdminError {
    move |error| {
        AdminError::Failed(format!("cannot write {}: {error}; its rows are still in the database", archive.location()))
    }
}
