//! Verifying archives, with no database.

use std::path::{Path, PathBuf};

use super::{Finding, Inspector, Problem, Report};
use crate::audit::Progress;
use crate::audit::event::Period;
use crate::audit::seal::archive::{ReadError, Reader};
use crate::audit::seal::hash::KeptSeal;
use crate::store::admin_error::AdminError;

/// The files may be named in any order, and must form one unbroken stretch of the chain.
pub fn archives(files: &[PathBuf], kept: &[KeptSeal], progress: Progress<'_>) -> Result<Report, AdminError> {
    let mut in_order: Vec<_> =
        files.iter().map(|file| (Reader::open(file).map(|it| it.first_seal()).ok(), file)).collect();
    in_order.sort();
    in_order.dedup();

    let mut inspector = Inspector::new(kept);
    for (_, file) in in_order {
        match inspect(&mut inspector, file, progress) {
            Ok(()) => {}
            Err(ReadError::Damaged(how)) => {
                let since = inspector.previous.take().map(|seal| seal.covers_until);
                inspector.report.findings.push(Finding {
                    problem: Problem::ArchiveDamaged,
                    seal: None,
                    period: Period { since, until: None },
                    detail: format!("{} is damaged, or is no archive: {how}", file.display()),
                });
            }
            Err(ReadError::Unreadable(why)) => {
                return Err(AdminError::Failed(format!("cannot read {}: {why}", file.display())));
            }
        }
    }
    Ok(inspector.finish("it was kept but is not in these archives; give a seal from the time that they cover"))
}

fn inspect(inspector: &mut Inspector<'_>, file: &Path, progress: Progress<'_>) -> Result<(), ReadError> {
    let mut reader = Reader::open(file)?;
    while let Some((seal, rows)) = reader.next_span(progress)? {
        inspector.check_seal(&seal);
        inspector.check_rows(&seal, rows);
    }
    Ok(())
}
