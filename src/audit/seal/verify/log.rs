//! Comparing rows with the signed log's leaves, which names each row that differs.
//!
//! Every signed leaf must meet its row, and every row before a signed one its leaf. So the times and ids that are
//! stored beside the leaves, which no signature covers, can mislabel a finding but cannot hide one. Nor does one
//! cover the seal that a leaf is under, so each leaf that is said to be archived is either compared or counted.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use uuid::Uuid;

use super::{Finding, Problem, Report};
use crate::audit::archived;
use crate::audit::connection::{Audit, Plan};
use crate::audit::event::{COLUMNS, Event, Period, Position};
use crate::audit::log::checkpoint::Checkpoint;
use crate::audit::log::key::VerifierKey;
use crate::audit::log::tree::{Run, Walk};
use crate::audit::log::{self, Log};
use crate::audit::seal::hash::KeptSeal;
use crate::audit::seal::lines::Line;
use crate::store::admin_error::AdminError;

const START: &str = "admin.audit.start_log";
/// Under one seal. Further rows are counted.
const MOST_NAMED: u64 = 100;
/// Under all of them, since a follower makes a seal every few seconds.
const MOST_NAMED_IN_ALL: usize = 1_000;

/// What the verifier got from outside the database.
#[derive(Default)]
pub struct Trusted {
    pub keys: Vec<VerifierKey>,
    /// Their signatures have been checked.
    pub checkpoints: Vec<Checkpoint>,
}

#[derive(Debug, Serialize)]
pub struct CheckedLog {
    pub checkpoint: Checkpoint,
    pub key: VerifierKey,
    pub matched_rows: u64,
    /// Signed rows that the database says are in archives that were not read.
    pub unchecked_archived_rows: u64,
}

/// The seals that each log's first row of its own names, by which it commits to the chain before it.
pub(super) async fn seals_at_starts(audit: &Audit) -> Result<Vec<KeptSeal>, AdminError> {
    let sql = format!("SELECT {} FROM ql3.security_audit_events WHERE operation_id = '{START}'", COLUMNS.join(", "));
    let rows = audit.rows(Plan::Search, &sql, &[]).await?;
    Ok(rows.iter().filter_map(|row| seal_at_start(&Event::from_row(row).ok()?)).collect())
}

pub(super) fn seal_at_start(event: &Event) -> Option<KeptSeal> {
    let details =
        event.details.as_ref().filter(|_| event.operation_id == START && event.reasons == ["admin_change"])?;
    serde_json::from_str::<Value>(details.get()).ok()?.pointer("/log/seal")?.as_str()?.parse().ok()
}

pub(super) struct Comparison<'a> {
    /// The database's, and then those that were kept.
    checkpoints: Vec<Checkpoint>,
    key: Option<VerifierKey>,
    signed_until: Timestamp,
    /// The seals whose rows will be given.
    seals: RangeInclusive<i64>,
    is_of_archives: bool,
    last_retired: Option<i64>,
    unchecked_archived_rows: u64,
    walk: Walk<'a>,
    coming: VecDeque<Run>,
    is_walked: bool,
    last_seal: i64,
    /// That of the last row that met its leaf. A leaf that comes later is under no earlier one, whatever it says.
    met_seal: i64,
    /// The seal of the first leaf.
    first_seal: Option<i64>,
    /// The run that the last row fell in, and which of its leaves have met their row.
    current: Option<(Run, Vec<bool>)>,
    /// The leaf in it that the next row should have.
    expected: usize,
    matched_rows: u64,
    /// Rows with no leaf that may only be too new for one, unless a signed row comes after them.
    unsigned: Vec<(Option<i64>, Position)>,
    findings: Vec<Finding>,
    /// For each seal: how many of its rows differ, how the last does, and whether any went unnamed.
    differing: BTreeMap<Option<i64>, (u64, Problem, bool)>,
}

impl<'a> Comparison<'a> {
    /// `None` if there is no checkpoint to compare with.
    pub async fn start(
        audit: &'a Audit,
        trusted: &Trusted,
        seals: RangeInclusive<i64>,
        report: &mut Report,
    ) -> Result<Option<Self>, AdminError> {
        let mut found = |detail| report.findings.push(about_the_log(detail));
        let (own_keys, signed) = match log::current(audit).await {
            Ok(Some(Log { keys, signed, .. })) => (keys, signed),
            Ok(None) => (Vec::new(), None),
            Err(AdminError::Refused(changed)) => {
                found(changed);
                (Vec::new(), None)
            }
            Err(error) => return Err(error),
        };
        let keys = if trusted.keys.is_empty() { &own_keys } else { &trusted.keys };
        let key = match signed.as_ref().map(|signed| signed.checkpoint.signer(keys)) {
            Some(Ok(key)) => Some(key.clone()),
            Some(Err(why)) => {
                found(format!("the database's checkpoint is not to be believed: {why}"));
                None
            }
            None if trusted.keys.is_empty() => None,
            None => {
                found("the database has no checkpoint: it was removed, or this audit was never signed".to_owned());
                None
            }
        };
        let signed_until = signed.as_ref().map_or(Timestamp::MIN, |signed| signed.covers_until);
        let checkpoints: Vec<_> =
            signed.map(|signed| signed.checkpoint).into_iter().chain(trusted.checkpoints.iter().cloned()).collect();
        let last_retired = archived::retired(audit).await?.map(|retired| retired.last_seal);
        Ok((!checkpoints.is_empty()).then(|| Self {
            walk: Walk::new(audit, checkpoints.iter().map(|checkpoint| checkpoint.size)),
            checkpoints,
            key,
            signed_until,
            seals,
            is_of_archives: false,
            last_retired,
            unchecked_archived_rows: 0,
            coming: VecDeque::new(),
            is_walked: false,
            // A lower number would be neither in the database nor in any archive.
            last_seal: 1,
            met_seal: 0,
            first_seal: None,
            current: None,
            expected: 0,
            matched_rows: 0,
            unsigned: Vec::new(),
            findings: Vec::new(),
            differing: BTreeMap::new(),
        }))
    }

    /// Those that were archived before the log began have no leaves.
    pub async fn archived_rows(&mut self, seal: i64, lines: &[Line]) -> Result<(), AdminError> {
        self.is_of_archives = true;
        self.read_on().await?;
        if self.first_seal.is_some_and(|first| seal < first) {
            return Ok(());
        }
        self.rows(Some(seal), lines).await
    }

    /// The next rows, in order.
    pub async fn rows(&mut self, seal: Option<i64>, lines: &[Line]) -> Result<(), AdminError> {
        for line in lines {
            loop {
                self.read_on().await?;
                if self.coming.front().is_none_or(|run| run.position() > line.position) {
                    break;
                }
                self.next_run();
            }
            self.row(seal, line);
        }
        Ok(())
    }

    fn row(&mut self, seal: Option<i64>, line: &Line) {
        let id = line.position.event_id;
        let leaf = self.current.as_mut().and_then(|(run, met)| {
            let is_free = |at: &usize| met.get(*at) == Some(&false);
            let places = || (self.expected..met.len()).chain(0..self.expected).filter(is_free);
            let same = places().find(|&at| run.hashes.get(at) == Some(&line.leaf));
            let at = same.or_else(|| places().find(|&at| run.event_ids.get(at) == Some(id.as_bytes())))?;
            *met.get_mut(at)? = true;
            Some((at, run.first + at as u64, same.is_some()))
        });
        if leaf.is_some() {
            self.met_seal = seal.unwrap_or(self.met_seal);
            mem::take(&mut self.unsigned).into_iter().for_each(|(seal, row)| self.name_inserted(seal, row));
        }
        match leaf {
            Some((at, _, true)) => (self.expected, self.matched_rows) = (at + 1, self.matched_rows + 1),
            Some((_, index, false)) => {
                self.name(Problem::RowsChanged, seal, id, format!("this row, the log's entry {index}, was changed"));
            }
            None if self.is_of_archives || line.position.occurred_at < self.signed_until || !self.coming.is_empty() => {
                self.name_inserted(seal, line.position);
            }
            None if (self.unsigned.len() as u64) < MOST_NAMED => self.unsigned.push((seal, line.position)),
            None => {}
        }
    }

    fn name_inserted(&mut self, seal: Option<i64>, Position { occurred_at, event_id }: Position) {
        let or_missed = if self.is_of_archives { ", or was archived before it could be signed" } else { "" };
        let detail = format!("this row, dated {occurred_at}, was inserted{or_missed}");
        self.name(Problem::RowsInserted, seal, event_id, detail);
    }

    async fn read_on(&mut self) -> Result<(), AdminError> {
        while self.coming.is_empty() && !self.is_walked {
            let runs = self.walk.next().await?;
            self.is_walked = runs.is_empty();
            for mut run in runs {
                // No run can pass for archived after one that is not.
                run.seal = run.seal.max(self.last_seal);
                self.last_seal = run.seal;
                self.first_seal.get_or_insert(run.seal);
                if self.seals.contains(&run.seal) {
                    self.coming.push_back(run);
                } else if Some(run.seal) <= self.last_retired {
                    self.unchecked_archived_rows += run.hashes.len() as u64;
                }
            }
        }
        Ok(())
    }

    fn next_run(&mut self) {
        if let Some((run, met)) = self.current.take() {
            for ((index, id), _) in (run.first..).zip(run.event_ids).zip(met).filter(|(_, met)| !met) {
                let detail = format!("this row, the log's entry {index}, was removed");
                self.name(Problem::RowsRemoved, Some(run.seal.max(self.met_seal)), Uuid::from_bytes(id), detail);
            }
        }
        self.expected = 0;
        self.current = self.coming.pop_front().map(|run| {
            let met = vec![false; run.hashes.len()];
            (run, met)
        });
    }

    fn name(&mut self, problem: Problem, seal: Option<i64>, event_id: Uuid, detail: String) {
        let (count, last, has_unnamed) = self.differing.entry(seal).or_insert((0, problem, false));
        (*count, *last) = (*count + 1, problem);
        *has_unnamed = *count > MOST_NAMED || self.findings.len() >= MOST_NAMED_IN_ALL;
        if !*has_unnamed {
            self.findings.push(Finding { problem, seal, event_id: Some(event_id), period: Period::default(), detail });
        }
    }

    pub async fn finish(mut self, report: &mut Report) -> Result<(), AdminError> {
        while self.current.is_some() || !self.coming.is_empty() || !self.is_walked {
            self.read_on().await?;
            self.next_run();
        }
        report.findings.extend(self.about_the_tree().into_iter().map(about_the_log));
        // Where leaves are missing, rows that have none prove nothing.
        let is_whole = self.checkpoints.first().is_some_and(|checkpoint| checkpoint.size <= self.walk.size());
        let counts = |problem| is_whole || !matches!(problem, Problem::RowsInserted);
        report.findings.extend(self.findings.into_iter().filter(|finding| counts(finding.problem)));
        for (seal, (count, problem, has_unnamed)) in self.differing {
            if has_unnamed && counts(problem) {
                let detail = match count {
                    1 => "a row is not as it was signed".to_owned(),
                    _ => format!("{count} rows in all are not as they were signed"),
                };
                report.findings.push(Finding { problem, seal, event_id: None, period: Period::default(), detail });
            }
        }
        let checked = self.checkpoints.into_iter().next().zip(self.key);
        let (matched_rows, unchecked_archived_rows) = (self.matched_rows, self.unchecked_archived_rows);
        report.log =
            checked.map(|(checkpoint, key)| CheckedLog { checkpoint, key, matched_rows, unchecked_archived_rows });
        Ok(())
    }

    fn about_the_tree(&self) -> Vec<String> {
        let differs = |Checkpoint { origin, size, root, .. }: &Checkpoint| match self.walk.roots.get(size) {
            Some(Some(found)) if found == root => None,
            Some(Some(_)) => Some(format!(
                "the first {size} entries are not those that {origin} signed: rows and the stored tree were rewritten"
            )),
            _ => Some(format!(
                "{origin} signed {size} entries, and the database has only the first {}: \
                 the rest were removed, or this is an older copy",
                self.walk.size()
            )),
        };
        let mut found: Vec<_> = self.checkpoints.iter().filter_map(differs).collect();
        found.dedup();
        found.extend(self.walk.first_wrong_node.iter().map(|leaves| {
            format!(
                "the stored tree disagrees with itself, first about the entries {} to {}",
                leaves.start,
                leaves.end - 1
            )
        }));
        found
    }
}

fn about_the_log(detail: String) -> Finding {
    Finding { problem: Problem::LogChanged, seal: None, event_id: None, period: Period::default(), detail }
}
