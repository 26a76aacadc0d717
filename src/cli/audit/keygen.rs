//! `tollbook audit keygen`

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::NamedTempFile;

use crate::audit::log::key::{self, Origin, SigningKey, SigningKeys};
use crate::cli::{Failure, output};

/// Make the key that signs the audit, and print its verifier key
///
/// Keep the file where the database's administrators cannot read it, and name it in TOLLBOOK_SIGNING_KEY_FILE for
/// `tollbook audit seal`. The verifier key is public. To rotate, make another key with the same origin.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tollbook audit keygen example.com/audit --out signing.key > verifier.key")]
pub struct Args {
    /// The log's name, which no other log may have, such as example.com/audit [default: a random one]
    origin: Option<Origin>,
    /// A new file for the secret key
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// If the file exists, keep it, and print its verifier key
    #[arg(long)]
    if_missing: bool,
}

impl Args {
    pub fn run(self) -> Result<(), Failure> {
        let (made, line) = SigningKey::generate(self.origin)?;
        let path = self.out.display();
        match write(&self.out, line.expose()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && self.if_missing => {
                return Ok(SigningKeys::read(&self.out)?.verifiers().into_iter().try_for_each(output::line)?);
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(Failure::Refused(format!(
                    "{path} exists, and a key is never overwritten; give a new file"
                )));
            }
            written => written.with_context(|| format!("cannot write {path}"))?,
        }
        output::say(format_args!(
            "Wrote the secret key; seal with {}={path}. Give auditors this verifier key:",
            key::VARIABLE
        ));
        Ok(output::line(made.verifier)?)
    }
}

/// The file appears whole, and only its owner can read it.
fn write(path: &Path, line: &str) -> io::Result<()> {
    let folder = key::folder_of(path);
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(line.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    File::open(folder)?.sync_all()
}
