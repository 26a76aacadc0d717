//! Verifying archives: by themselves, or against the signed log too.

use std::collections::HashSet;
use std::mem;
use std::sync::Arc;

use tokio::sync::mpsc;

use super::log::{Comparison, Trusted, seals_at_starts};
use super::{Finding, Inspector, Problem, Report};
use crate::audit::Progress;
use crate::audit::connection::{Audit, Plan};
use crate::audit::event::{Event, Period};
use crate::audit::log::merkle;
use crate::audit::retention::lookup::VARIABLE;
use crate::audit::seal::archive::{Archive, ReadError, Reader};
use crate::audit::seal::chain;
use crate::audit::seal::hash::{KeptSeal, RowsDigest, Seal};
use crate::audit::seal::lines::Line;
use crate::audit::storage::{Location, Storage};
use crate::store::admin_error::AdminError;

const LINES_PER_MESSAGE: usize = 5_000;

/// The files may be named in any order, and must form one unbroken stretch of the chain.
pub fn archives(files: &[Archive], kept: &[KeptSeal], progress: Progress<'_>) -> Result<Report, AdminError> {
    let mut inspector = Inspector::new(kept);
    for file in in_order(files) {
        match inspect(&mut inspector, file, progress) {
            Ok(()) => {}
            Err(ReadError::Damaged(how)) => {
                let since = inspector.previous.take().map(|seal| seal.covers_until);
                inspector.report.findings.push(Finding {
                    problem: Problem::ArchiveDamaged,
                    seal: None,
                    event_id: None,
                    period: Period { since, until: None },
                    detail: format!("{} is damaged: {how}", file.location()),
                });
            }
            Err(ReadError::Unreadable(why)) => {
                return Err(AdminError::Failed(format!("cannot read {}: {why}", file.location())));
            }
        }
    }
    Ok(inspector.finish("it was kept but is not in these archives; give a seal from the time that they cover"))
}

/// As [`archives`], and then, if they can be read, compares their rows with the database's signed log.
pub async fn archives_in_log(
    audit: &Audit,
    files: Vec<Archive>,
    kept: &[KeptSeal],
    trusted: &Trusted,
    progress: Progress<'_>,
) -> Result<Report, AdminError> {
    let mut report = archives(&files, kept, progress)?;
    let is_whole =
        !report.findings.iter().any(|it| matches!(it.problem, Problem::ArchiveDamaged | Problem::SealMissing));
    let Some((first, last)) = report.first_seal.zip(report.last_seal.clone()).filter(|_| is_whole) else {
        return Ok(report);
    };
    // Rows from before the log have only the chain, so the archives must be part of the one that the log names.
    let mut named = seals_at_starts(audit).await?;
    named.push(last.clone());
    if let Some(mut comparison) = Comparison::start(audit, trusted, first..=last.number, &mut report).await? {
        let (sender, mut receiver) = mpsc::channel(2);
        let reading = tokio::task::spawn_blocking(move || send_lines(&files, &sender));
        while let Some((seal, lines)) = receiver.recv().await {
            comparison.archived_rows(seal, &lines).await?;
            progress(lines.len());
        }
        let changed = || AdminError::Failed("an archive could not be read a second time; verify again".to_owned());
        named.extend(reading.await.ok().and_then(Result::ok).ok_or_else(changed)?);
        comparison.finish(&mut report).await?;
    }
    for kept in named {
        if chain::numbered(audit, kept.number).await?.is_none_or(|seal| seal.hash != kept.hash) {
            report.findings.push(Finding {
                problem: Problem::SealChanged,
                seal: Some(kept.number),
                event_id: None,
                period: Period::default(),
                detail: "the database's is not the one that the archives or the log name".to_owned(),
            });
        }
    }
    Ok(report)
}

/// Adds the archives to the database's `report`. Only they can show that rows were retired, and not just removed.
pub async fn retired_rows(
    audit: &Audit,
    place: Option<&Location>,
    trusted: &Trusted,
    progress: Progress<'_>,
    report: &mut Report,
) -> Result<(), AdminError> {
    let Some(until) = report.archived_until else { return Ok(()) };
    let missing =
        |period, detail| Finding { problem: Problem::ArchiveMissing, seal: None, event_id: None, period, detail };
    let all = Period { since: None, until: Some(until) };
    let Some(place) = place else {
        let detail = format!("rows are said to be archived; set {VARIABLE} to where, or give --skip-archives");
        report.findings.push(missing(all, detail));
        return Ok(());
    };
    // Another audit may share the place.
    let rows = audit.rows(Plan::Any, "SELECT archive FROM ql3.audit_retirements", &[]).await?;
    let ours = rows.iter().map(|row| row.try_get(0)).collect::<Result<HashSet<String>, _>>()?;
    let storage = Arc::new(Storage::open(place)?);
    let names = storage.list("")?.into_iter().filter(|name| ours.contains(name));
    let files = names.map(|name| Archive { storage: storage.clone(), name }).collect();
    let mut found = archives_in_log(audit, files, &[], trusted, progress).await?;

    let has_start = found.first_seal == Some(1);
    if !has_start || found.sealed_until < Some(until) {
        let period = Period { since: found.sealed_until.filter(|_| has_start), ..all };
        found.findings.push(missing(period, format!("rows are said to be archived that are in no archive in {place}")));
    }
    // Both readings check the whole tree.
    let is_told = |it: &Finding| report.findings.iter().any(|told| told.detail == it.detail);
    found.findings.retain(|it| !(matches!(it.problem, Problem::LogChanged) && is_told(it)));
    report.findings.splice(..0, found.findings);
    report.mismatches.splice(..0, found.mismatches);
    report.checked_rows += found.checked_rows;
    if let Some((log, of_archives)) = report.log.as_mut().zip(found.log) {
        log.matched_rows += of_archives.matched_rows;
        log.unchecked_archived_rows = of_archives.unchecked_archived_rows;
    }
    Ok(())
}

/// Sends each span's rows with its seal's number. Returns the seals that rows about a log's start name.
fn send_lines(files: &[Archive], to: &mpsc::Sender<(i64, Vec<Line>)>) -> Result<Vec<KeptSeal>, ReadError> {
    let mut named = Vec::new();
    for file in in_order(files) {
        let mut reader = Reader::open(file)?;
        let mut number = reader.first_seal();
        loop {
            let mut lines = Vec::new();
            let span = reader.next_span(|text| {
                let text = text.strip_suffix(b"\n").unwrap_or(text);
                // A line that is no row is a finding of the seals, and its leaf will be missed.
                let Ok(event) = serde_json::from_slice::<Event>(text) else { return };
                named.extend(super::log::seal_at_start(&event));
                lines.push(Line { position: event.position(), leaf: merkle::leaf(text), is_readable: true });
                if lines.len() == LINES_PER_MESSAGE {
                    let _ = to.blocking_send((number, mem::take(&mut lines)));
                }
            })?;
            if span.is_none() || to.blocking_send((number, lines)).is_err() {
                break;
            }
            number = number.saturating_add(1);
        }
    }
    Ok(named)
}

fn in_order(files: &[Archive]) -> Vec<&Archive> {
    let mut files: Vec<_> =
        files.iter().map(|file| (Reader::open(file).map(|it| it.first_seal()).ok(), file)).collect();
    files.sort_by_key(|(first_seal, file)| (*first_seal, file.location()));
    files.dedup_by_key(|(_, file)| file.location());
    files.into_iter().map(|(_, file)| file).collect()
}

/// Checks what is about to become an archive.
pub fn spans(spans: Vec<(&Seal, RowsDigest)>) -> Report {
    let mut inspector = Inspector::new(&[]);
    for (seal, rows) in spans {
        inspector.check_seal(seal);
        inspector.check_rows(seal, rows);
    }
    inspector.report
}

fn inspect(inspector: &mut Inspector<'_>, file: &Archive, progress: Progress<'_>) -> Result<(), ReadError> {
    let mut reader = Reader::open(file)?;
    while let Some((seal, rows)) = reader.next_span(|_| progress(1))? {
        inspector.check_seal(&seal);
        inspector.check_rows(&seal, rows);
    }
    Ok(())
}
