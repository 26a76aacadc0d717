//! `tollbook key import`

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Serialize;
use zeroize::Zeroizing;

use super::file;
use crate::admin::change::Outcome;
use crate::admin::keys::{Fingerprint, ImportKeys, ImportSummary, ImportedKey, ImportedSecret};
use crate::cli::manage::{ChangeOptions, Wording};
use crate::cli::{Failure, output, pepper, progress};
use crate::config::credentials::{self, IMPORTED_KEY_PATTERN, PEPPER};
use crate::domain::imported_key::ImportedKeyPattern;
use crate::domain::pepper::{Pepper, Peppers};
use crate::support::text_file;

const MAX_FILE_BYTES: u64 = 64 * 1024 * 1024;
const PROBLEMS_SHOWN: usize = 20;

/// Import existing keys from CSV, all or nothing
///
/// Their tokens go on working. For the digests of ql3c_ keys, TOLLBOOK_PEPPER must hold the pepper
/// that made them. For another system's keys, set TOLLBOOK_IMPORTED_KEY_PATTERN here and on the gates.
/// New subjects are added, and keys that were imported before are left as they are.
#[derive(clap::Args)]
#[command(
    mut_arg("expected_version", |arg| arg.hide(true).value_parser(no_version)),
    after_help = "\
Columns, in any order:
  credential_id
  one of token, sha256 (of the whole token) and secret_digest (of a ql3c_ key)
  subject (TYPE:ID), or subject_type and subject_id
  expires_at (2027-01-31, RFC 3339 or never), or expires_at_ms
  optional: not_before or not_before_at_ms; state; version (with state; the highest counts)

Example:
  tollbook key import keys.csv --sample-token-file one-working-token"
)]
pub struct Args {
    /// The CSV file, or - for standard input
    file: PathBuf,
    /// Which of several peppers made the digests; `tollbook pepper status` lists the fingerprints
    #[arg(long, value_name = "FINGERPRINT")]
    pepper: Option<String>,
    /// A file with the token of any one of the keys, which proves the hashes right and finds their pepper
    #[arg(long, value_name = "FILE", conflicts_with = "pepper")]
    sample_token_file: Option<PathBuf>,
    /// A column that is not read, such as notes; may be repeated
    #[arg(long, value_name = "NAME")]
    ignore_column: Vec<String>,
    /// Take an empty expiry, which is how a database exports NULL, to mean never
    #[arg(long)]
    empty_expiry_is_never: bool,
    #[command(flatten)]
    options: ChangeOptions,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    summary: ImportSummary,
    /// Whether a real token was seen to fit the file.
    proven: bool,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        let options = file::Options {
            ignored_columns: self.ignore_column.clone(),
            empty_expiry_is_never: self.empty_expiry_is_never,
            pattern: credentials::imported_key_pattern()?,
        };
        let (keys, has_tokens) = file::parse(&read(&self.file)?, &options).map_err(refuse)?;
        let has_foreign = keys.iter().any(|key| matches!(key.secret, ImportedSecret::Foreign(_)));
        if has_foreign && options.pattern.is_none() {
            return Err(Failure::Usage(format!(
                "a gate knows these keys only by {IMPORTED_KEY_PATTERN}; set it here as the gates will have it"
            )));
        }
        let peppers = credentials::peppers()?;
        let pepper = self.pepper(&keys, &peppers, options.pattern.as_ref())?;

        let bar = progress::counting("Importing", "keys");
        bar.set_length(keys.len() as u64);
        let progress = |done| bar.inc(done as u64);
        let outcome = self.options.apply(ImportKeys { keys, pepper, peppers, progress }).await;
        bar.finish_and_clear();

        let Outcome { effect, record, token, mut notes } = outcome?;
        let proven = has_tokens || self.sample_token_file.is_some();
        notes.extend((!proven).then(|| unproven(has_foreign)));
        let wording = wording(&record);
        let outcome = Outcome { effect, record: Report { summary: record, proven }, token, notes };
        Ok(self.options.report(&outcome, wording)?)
    }

    /// A digest does not tell which pepper made it, and a wrong guess would lock every key out.
    fn pepper(
        &self,
        keys: &[ImportedKey],
        peppers: &Peppers,
        pattern: Option<&ImportedKeyPattern>,
    ) -> Result<Pepper, Failure> {
        let first = pepper::current()?;
        if let Some(path) = &self.sample_token_file {
            return prove(path, keys, peppers, pattern);
        }
        let is_peppered = keys.iter().any(|key| matches!(key.secret, ImportedSecret::Digest(_)));
        match &self.pepper {
            Some(text) => {
                let named = text.parse::<Fingerprint>().ok().and_then(|named| peppers.find(named.as_str()));
                named.cloned().ok_or_else(|| {
                    Failure::Usage(format!(
                        "--pepper must be the fingerprint of one in {PEPPER}; see `tollbook pepper status`"
                    ))
                })
            }
            None if !is_peppered || peppers.iter().count() == 1 => Ok(first),
            None => Err(Failure::Usage(format!(
                "{PEPPER} holds several peppers; say which made these digests, with --sample-token-file or --pepper"
            ))),
        }
    }
}

fn no_version(_: &str) -> Result<u32, &'static str> {
    Err("leave it out; an import never changes a key that exists")
}

/// Returns the pepper under which the sample token is one of the keys.
fn prove(
    path: &Path,
    keys: &[ImportedKey],
    peppers: &Peppers,
    pattern: Option<&ImportedKeyPattern>,
) -> Result<Pepper, Failure> {
    // The path stays out of the error: the token itself is easily given in its place.
    let text = Zeroizing::new(text_file::read(path, 4096).context("cannot read the --sample-token-file")?);
    let sample = file::token_secret(text.trim(), pattern)
        .map_err(|rule| Failure::Usage(format!("the --sample-token-file must hold a key's token: {rule}")))?;
    let fits = |pepper: &&Pepper| {
        let digest = sample.digest(pepper);
        keys.iter().any(|key| key.secret.digest(pepper).matches(&digest))
    };
    peppers.iter().find(fits).cloned().ok_or_else(|| match &sample {
        ImportedSecret::Native(sample) => match keys.iter().find(|key| key.id == *sample.id()) {
            Some(row) => Failure::Refused(format!(
                "no pepper in {PEPPER} gives the sample token the digest on line {}; add the one that made it",
                row.line
            )),
            None => Failure::Usage("the --sample-token-file must hold the token of one of the file's keys".into()),
        },
        _ => Failure::Refused(
            "no row has the sample token's SHA-256 in a sha256 column, so nothing was imported; \
             if the other system salts its hashes or hashes only part of a token, import a token column"
                .into(),
        ),
    })
}

fn unproven(has_foreign: bool) -> String {
    let condition = if has_foreign {
        format!("each sha256 is of a whole token, unsalted, that matches {IMPORTED_KEY_PATTERN}")
    } else {
        "they are ql3c_ keys made with that pepper (another system's hashes belong in a sha256 column)".to_owned()
    };
    format!(
        "this import is unproven. The keys are listed as active, but work only if {condition}. \
         To prove it, run this again with --sample-token-file"
    )
}

fn read(path: &Path) -> anyhow::Result<Zeroizing<String>> {
    let text = match path == Path::new("-") {
        true => text_file::read_from(std::io::stdin(), MAX_FILE_BYTES),
        false => text_file::read(path, MAX_FILE_BYTES),
    };
    text.map(Zeroizing::new).with_context(|| format!("cannot read {}", path.display()))
}

fn refuse(problems: Vec<String>) -> Failure {
    problems.iter().take(PROBLEMS_SHOWN).for_each(output::say);
    if problems.len() > PROBLEMS_SHOWN {
        output::say(format_args!("and {} more", problems.len() - PROBLEMS_SHOWN));
    }
    Failure::Refused("nothing was imported; correct the file and run this again".into())
}

fn wording(summary: &ImportSummary) -> Wording {
    let ImportSummary { imported, ended, imported_before, subjects_added, pepper_fingerprint } = summary;
    Wording {
        changed: format!(
            "Keys imported under pepper {pepper_fingerprint}: {imported} ({ended} revoked or expired). \
             Imported before: {imported_before}. Subjects added: {subjects_added}."
        ),
        unchanged: "Every key in the file was imported before.".to_owned(),
    }
}
