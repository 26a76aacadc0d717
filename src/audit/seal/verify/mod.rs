//! Checking seals against each other, against their rows, and against seals that were kept.

mod archives;
mod database;
mod ledger;
mod log;

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

pub use self::archives::{archives, archives_in_log, retired_rows, spans};
pub use self::database::database;
pub use self::log::{CheckedLog, Trusted};
use super::acknowledgement::Acknowledgement;
use super::hash::{KeptSeal, RowsDigest, Seal};
use crate::audit::event::Period;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub first_seal: Option<i64>,
    pub last_seal: Option<KeptSeal>,
    pub sealed_until: Option<Timestamp>,
    pub checked_rows: i64,
    /// Rows before this have left the database.
    pub archived_until: Option<Timestamp>,
    pub unsealed_rows: i64,
    /// For each span whose rows do not match, its seal's number and the hash of the rows that were found.
    pub mismatches: Vec<KeptSeal>,
    /// Findings that the verifier knew of.
    pub accepted: Vec<Finding>,
    pub acknowledgements: Vec<Acknowledgement>,
    /// The checkpoint that the rows were compared with, if the audit is signed.
    pub log: Option<CheckedLog>,
}

impl Report {
    /// Sets aside the findings about these mismatches. A span that has changed again is not one of them.
    ///
    /// Nothing signs which span a leaf is in, so a neighbour's removal could pass for one of theirs. The log's findings
    /// are therefore set aside only before `last_kept`, a seal that fixes the spans. Returns whether that left any.
    pub fn accept(&mut self, known: &[KeptSeal], last_kept: Option<i64>) -> bool {
        // One lost week is 150,000 spans, each with its findings.
        let known: HashSet<_> = known.iter().map(|kept| (kept.number, kept.hash.as_str())).collect();
        let mut spans = HashMap::<i64, bool>::new();
        for found in &self.mismatches {
            *spans.entry(found.number).or_insert(true) &= known.contains(&(found.number, found.hash.as_str()));
        }
        let is_known = |finding: &Finding| {
            matches!(finding.problem, Problem::RowsChanged | Problem::RowsRemoved | Problem::RowsInserted)
                && finding.seal.is_some_and(|seal| spans.get(&seal) == Some(&true))
        };
        let is_fixed = |finding: &Finding| finding.period.until.is_some() || finding.seal < last_kept;
        self.accepted.extend(self.findings.extract_if(.., |finding| is_known(finding) && is_fixed(finding)));
        self.findings.iter().any(is_known)
    }

    /// An audit that was emptied agrees with itself. Only a seal that was kept can show that it always was empty.
    pub fn require_evidence(&mut self, kept: &[KeptSeal]) {
        if self.checked_rows > 0 || !kept.is_empty() || !self.findings.is_empty() {
            return;
        }
        let detail = match self.last_seal {
            None => "there is no seal: either all were removed, or `tollbook audit seal` has never run",
            Some(_) => "no row here is under a seal: if that is as it should be, give a kept seal with --against",
        };
        let detail = format!("nothing was verified, because {detail}");
        self.findings.push(Finding {
            problem: Problem::NothingVerified,
            seal: None,
            event_id: None,
            period: Period::default(),
            detail,
        });
    }
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub problem: Problem,
    pub seal: Option<i64>,
    /// The row, where the signed log can name it.
    pub event_id: Option<Uuid>,
    #[serde(flatten)]
    pub period: Period,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    RowsChanged,
    RowsRemoved,
    RowsInserted,
    SealChanged,
    SealMissing,
    RetiredEarly,
    ArchiveDamaged,
    ArchiveMissing,
    PackedCopyChanged,
    LedgerChanged,
    LogChanged,
    NothingVerified,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(seal) = self.seal {
            write!(f, "seal {seal}, ")?;
        }
        if let Some(event_id) = self.event_id {
            write!(f, "event {event_id}: ")?;
        }
        if self.period.since.or(self.period.until).is_some() {
            write!(f, "{}: ", self.period)?;
        }
        f.write_str(&self.detail)
    }
}

/// Checks seals one by one, in order, whether they come from the database or from archives.
struct Inspector<'a> {
    kept: &'a [KeptSeal],
    /// The kept seals that have been met.
    met: Vec<i64>,
    /// `None` at the start, and after a stretch that could not be read.
    previous: Option<Seal>,
    report: Report,
}

impl<'a> Inspector<'a> {
    fn new(kept: &'a [KeptSeal]) -> Self {
        Self { kept, met: Vec::new(), previous: None, report: Report::default() }
    }

    fn check_seal(&mut self, seal: &Seal) {
        match self.previous.replace(seal.clone()) {
            Some(previous) if seal.number.saturating_sub(previous.number) > 1 => {
                self.missing_before(seal, previous.number + 1, Some(previous.covers_until));
            }
            Some(previous)
                if (seal.covers_from, &seal.previous)
                    != (Some(previous.covers_until), &Some(previous.hash.clone())) =>
            {
                let detail = format!("it does not follow seal {}, so one of the two was replaced", previous.number);
                self.found(Problem::SealChanged, seal, detail);
            }
            _ => {}
        }
        if seal.hash != seal.expected_hash() {
            self.found(Problem::SealChanged, seal, "the seal itself was changed".to_owned());
        }
        for kept in self.kept.iter().filter(|kept| kept.number == seal.number) {
            self.met.push(kept.number);
            if kept.hash != seal.hash {
                self.report.findings.push(Finding {
                    problem: Problem::SealChanged,
                    seal: Some(seal.number),
                    event_id: None,
                    period: Period { since: None, until: Some(seal.covers_until) },
                    detail: "it is not the seal that was kept: the chain was made anew, or is another audit's".into(),
                });
            }
        }
        self.report.first_seal.get_or_insert(seal.number);
        self.report.last_seal = Some(seal.to_keep());
        self.report.sealed_until = Some(seal.covers_until);
    }

    fn check_rows(&mut self, seal: &Seal, rows: RowsDigest) {
        self.report.checked_rows += rows.count;
        let counts = format!("{} sealed, {} found", seal.row_count, rows.count);
        let (count, hash) = (rows.count, rows.hash());
        match count.cmp(&seal.row_count) {
            Ordering::Less => self.found(Problem::RowsRemoved, seal, format!("rows were removed ({counts})")),
            Ordering::Greater => self.found(Problem::RowsInserted, seal, format!("rows were inserted ({counts})")),
            Ordering::Equal if hash == seal.rows_hash => return,
            Ordering::Equal => self.found(Problem::RowsChanged, seal, format!("rows were changed ({counts})")),
        }
        self.report.mismatches.push(KeptSeal { number: seal.number, hash });
    }

    fn missing_before(&mut self, seal: &Seal, first: i64, since: Option<Timestamp>) {
        self.report.findings.push(Finding {
            problem: Problem::SealMissing,
            seal: Some(first),
            event_id: None,
            period: Period { since, until: seal.covers_from },
            detail: format!("it is missing, and the chain goes on with seal {}", seal.number),
        });
    }

    fn found(&mut self, problem: Problem, seal: &Seal, detail: String) {
        self.report.findings.push(Finding {
            problem,
            seal: Some(seal.number),
            event_id: None,
            period: seal.period(),
            detail,
        });
    }

    /// `not_met` is what to say of a kept seal that is not there.
    fn finish(mut self, not_met: &str) -> Report {
        for kept in self.kept.iter().filter(|kept| !self.met.contains(&kept.number)) {
            let is_later = self.report.last_seal.as_ref().is_some_and(|last| kept.number > last.number);
            self.report.findings.push(Finding {
                problem: Problem::SealMissing,
                seal: Some(kept.number),
                event_id: None,
                period: Period { since: self.report.sealed_until.filter(|_| is_later), until: None },
                detail: not_met.to_owned(),
            });
        }
        self.report
    }
}
