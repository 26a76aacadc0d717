//! `tollbook audit verify`

use std::io;
use std::path::PathBuf;

use super::evidence;
use crate::audit::log::key::VerifierKey;
use crate::audit::retention::lookup;
use crate::audit::seal::archive::Archive;
use crate::audit::seal::hash::KeptSeal;
use crate::audit::seal::mismatches::Mismatches;
use crate::audit::seal::verify::{self, Finding, Problem, Report, Trusted};
use crate::audit::storage::Location;
use crate::cli::manage::failure;
use crate::cli::{Failure, output, progress};
use crate::config::env;
use crate::support::plural::counted;
use crate::support::terminal;

/// Check the audit, its archives or a proof, and name what was changed, removed or inserted
///
/// Seals show the span, and the signed log the row. It also names each entry of the change ledger that disagrees
/// with the audit. Rows that were retired must be in the archives that TOLLBOOK_ARCHIVE names. Exits with 3 if it
/// finds anything, or if there is nothing to verify.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook audit verify --proof row.tlog-proof --key \"$VKEY\"
  tollbook audit verify --key \"$VKEY\" --checkpoint kept.checkpoint
  tollbook audit verify --against \"$(tail -n 1 seals.txt)\"
  tollbook audit verify --archive /var/lib/tollbook/archive")]
pub struct Args {
    /// Check this file from `tollbook audit prove`, and use no database
    #[arg(long, value_name = "FILE", requires = "key", conflicts_with_all = ["against", "accept", "archive"])]
    proof: Option<PathBuf>,
    /// The log's verifier key, as `keygen` printed it; may be repeated
    #[arg(long, value_name = "VKEY")]
    key: Vec<VerifierKey>,
    /// A checkpoint that was kept elsewhere, which the log must extend, or the signer's store of them; may be repeated
    #[arg(long, value_name = "PATH", requires = "key")]
    checkpoint: Vec<Location>,
    /// A seal that was kept elsewhere, which the chain must contain; may be repeated
    #[arg(long, value_name = "NUMBER:HASH")]
    against: Vec<KeptSeal>,
    /// Pass the findings that `acknowledge` printed this for, while their spans change no further; may be repeated
    #[arg(long, value_name = "SEALS:HASH")]
    accept: Vec<Mismatches>,
    /// Verify these archives, or directories or s3://BUCKET/PREFIX of them. Only --key then needs the database
    #[arg(long, value_name = "PATH", num_args = 1..)]
    archive: Vec<Location>,
    /// Believe the database about which rows were archived, where archives are verified apart or have expired
    #[arg(long, conflicts_with_all = ["archive", "proof"])]
    skip_archives: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        let mut checkpoints = Vec::new();
        for location in &self.checkpoint {
            checkpoints.push(evidence::signed_checkpoint(location, &self.key).await?);
        }
        let trusted = Trusted { keys: self.key.clone(), checkpoints };
        if let Some(file) = &self.proof {
            return super::verify_proof::run(file, &trusted, self.json);
        }
        let mut report = self.verify(&trusted).await?;
        if trusted.checkpoints.is_empty() {
            report.require_evidence(&self.against);
        }
        let known: Vec<_> = self.accept.iter().flat_map(|value| value.among(&report.mismatches)).collect();
        if report.accept(&known, self.against.iter().map(|kept| kept.number).max()) {
            output::say(
                "note: signed rows are accepted only with --against a later seal, such as `acknowledge` printed",
            );
        }
        if self.json {
            output::json(&report)?;
        } else {
            let findings = report.findings.iter().map(ToString::to_string);
            let accepted = report.accepted.iter().map(|finding| format!("{finding}; accepted"));
            let acknowledgements = report.acknowledgements.iter().map(ToString::to_string);
            findings
                .chain(accepted)
                .chain(acknowledgements)
                .try_for_each(|line| output::line(terminal::safe(&line)))?;
            if report.findings.is_empty() {
                self.tell_intact(&report)?;
            }
        }
        match report.findings.as_slice() {
            [] => Ok(()),
            [Finding { problem: Problem::NothingVerified, .. }] => Err(Failure::Refused("nothing was verified".into())),
            [Finding { problem: Problem::ArchiveMissing, .. }] => {
                Err(Failure::Refused("the archived rows were not verified".into()))
            }
            all if all.iter().all(|finding| matches!(finding.problem, Problem::ArchiveDamaged)) => {
                Err(Failure::Refused(format!(
                    "{} could not be checked; try another copy",
                    counted(all.len(), "damaged archive")
                )))
            }
            all => {
                Err(Failure::Refused(format!("the audit is not as it was sealed: {}", counted(all.len(), "finding"))))
            }
        }
    }

    async fn verify(&self, trusted: &Trusted) -> Result<Report, Failure> {
        let bar = progress::counting("Verifying", "rows");
        let progress = |rows| bar.inc(rows as u64);
        if self.archive.is_empty() {
            let place = env::setting(lookup::VARIABLE)?.map(|place| place.parse()).transpose()?;
            let audit = super::open_to_read().await?;
            let mut report = verify::database(&audit, &self.against, trusted, &progress).await.map_err(failure)?;
            if !self.skip_archives {
                verify::retired_rows(&audit, place.as_ref(), trusted, &progress, &mut report).await.map_err(failure)?;
            }
            return Ok(report);
        }
        let files = self.archive.iter().map(Archive::all_at).collect::<Result<Vec<_>, _>>().map_err(failure)?;
        let files: Vec<_> = files.into_iter().flatten().collect();
        if trusted.keys.is_empty() {
            return verify::archives(&files, &self.against, &progress).map_err(failure);
        }
        verify::archives_in_log(&super::open_to_read().await?, files, &self.against, trusted, &progress)
            .await
            .map_err(failure)
    }

    fn tell_intact(&self, report: &Report) -> io::Result<()> {
        let (Some(first), Some(last), Some(until)) = (report.first_seal, &report.last_seal, report.sealed_until) else {
            return Ok(());
        };
        let rows = counted(report.checked_rows, "row");
        let intact = if report.accepted.is_empty() { "Intact" } else { "Otherwise intact" };
        output::line(format_args!("{intact}: {rows} under seals {first} to {}, until {until}.", last.number))?;
        if let Some(log) = &report.log {
            let (rows, size) = (counted(log.matched_rows, "row"), log.checkpoint.size);
            output::line(format_args!("Signed: {rows}, of the {size} under the checkpoint by {}.", log.key.label()))?;
        }
        output::line(format_args!("Last seal: {last}"))?;
        if let Some(until) = report.archived_until.filter(|_| self.skip_archives) {
            output::say(format_args!("note: rows before {until} are in archives; check those with --archive"));
        }
        if let Some(log) = report.log.as_ref().filter(|log| log.unchecked_archived_rows > 0) {
            let rows = counted(log.unchecked_archived_rows, "signed row");
            let place = if self.archive.is_empty() { "archives" } else { "other archives" };
            output::say(format_args!(
                "note: said to be in {place}, so not checked: {rows}; --archive with --key must find as many"
            ));
        }
        if report.unsealed_rows > 0 {
            output::say(format_args!("note: not sealed yet, so not checked: {}", counted(report.unsealed_rows, "row")));
        }
        if report.log.is_some() && self.key.is_empty() {
            output::say("note: the verifier key came from the database; give your own copy with --key");
        } else if report.log.is_some() && self.checkpoint.is_empty() {
            output::say("note: a log that was cut back to an earlier checkpoint shows only with --checkpoint");
        } else if report.log.is_none() && self.against.is_empty() {
            output::say("note: a chain that was made anew or cut short shows only with --against and a kept seal");
        }
        Ok(())
    }
}
