//! Reading the checkpoints and proofs that users hand us.

use std::io;
use std::path::Path;

use anyhow::Context;

use crate::audit::log::checkpoint::Checkpoint;
use crate::audit::log::key::VerifierKey;
use crate::audit::log::proof::Proof;
use crate::audit::log::store::CheckpointStore;
use crate::audit::storage::{Location, Storage};
use crate::cli::Failure;
use crate::cli::manage::failure;
use crate::domain::Invalid;
use crate::store::admin_error::AdminError;
use crate::support::text_file;

/// Many times the longest proof.
const MAX_BYTES: u64 = 1 << 20;

/// `-` is standard input.
pub fn read(path: &Path) -> anyhow::Result<String> {
    let text =
        if path == "-" { text_file::read_from(io::stdin(), MAX_BYTES) } else { text_file::read(path, MAX_BYTES) };
    Ok(as_printed(&text.with_context(|| format!("cannot read {}", path.display()))?))
}

/// It may have been through a shell, a mail or an editor. Its signature and hashes still decide.
fn as_printed(text: &str) -> String {
    text.trim().lines().flat_map(|line| [line.trim(), "\n"]).collect()
}

/// The checkpoint in a file, alone or at the end of a proof.
pub fn checkpoint(location: &Location) -> Result<Checkpoint, Failure> {
    let text = match (location, location.split()) {
        (Location::Directory(path), _) => read(path)?,
        (_, Some((folder, name))) => {
            let bytes = Storage::open(&folder).and_then(|storage| storage.get(name)).map_err(failure)?;
            let bytes = bytes.with_context(|| format!("there is no {location}"))?;
            as_printed(
                &text_file::read_from(bytes.as_slice(), MAX_BYTES)
                    .with_context(|| format!("cannot read {location}"))?,
            )
        }
        (_, None) => return Err(Failure::Usage(format!("{location} is a bucket; give a checkpoint in it"))),
    };
    let checkpoint = text.parse().map(|proof: Proof| proof.checkpoint).or_else(|_| text.parse());
    checkpoint.map_err(|why| refusal(format!("{location} is no checkpoint"), &why))
}

/// The same, or the newest in a signer's store, if one of `keys` signed it.
pub async fn signed_checkpoint(location: &Location, keys: &[VerifierKey]) -> Result<Checkpoint, Failure> {
    let mut newest = None;
    if !matches!(location, Location::Directory(path) if !path.is_dir()) {
        for key in keys {
            let store = CheckpointStore::open(location, key.origin()).map_err(failure)?;
            newest = newest.or(store.newest().await.map_err(failure)?);
        }
    }
    let checkpoint = match (newest, location) {
        (Some(kept), _) => kept.checkpoint,
        (None, Location::Directory(path)) if path.is_dir() => {
            return Err(
                anyhow::anyhow!("{location} has no checkpoint of that key's log; give the signer's store").into()
            );
        }
        (None, _) => checkpoint(location)?,
    };
    checkpoint
        .signer(keys)
        .map_err(|why| refusal(format!("the checkpoint in {location} is not to be believed"), &why))?;
    Ok(checkpoint)
}

pub fn refusal(what: String, why: &Invalid) -> Failure {
    failure(AdminError::Refused(format!("{what}: {why}")))
}
