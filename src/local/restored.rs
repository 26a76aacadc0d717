//! Starting a new signed log in a directory that was copied.
//!
//! A copy has forgotten what its original signed since, so its key could sign a second history. Each start therefore
//! leaves a file that says when that very file was made, which is untrue of any copy of it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::commands;
use super::directory::{Directory, write_whole};
use super::notice::notice;
use super::sealer::FOLDER;
use crate::audit::log::checkpoint::Checkpoint;
use crate::audit::log::key::{self, SigningKey, SigningKeys, VerifierKey};
use crate::audit::log::store::{self, CheckpointStore};
use crate::audit::storage::Location;
use crate::config::env::Variables;

/// Returns the new key's verifier, if the key had to be replaced. `owner` has the owner's login, and names the key.
pub async fn replace_log_of_a_copy(
    directory: &Directory,
    owner: &Variables,
    has_database: bool,
) -> Result<Option<VerifierKey>> {
    let folder = directory.folder(FOLDER)?;
    let (key, mark) = (folder.join("key"), folder.join("original"));
    // A store or a database that is kept elsewhere still remembers.
    let has_store =
        owner.get(key::VARIABLE).is_some_and(|it| key == Path::new(it)) && !owner.contains_key(store::VARIABLE);
    let is_copy = mark.try_exists()? && fs::read_to_string(&mark)? != birth(&File::open(&mark)?)?;
    let verifier =
        if has_store && has_database && is_copy { Some(replace_log(&folder, &key, owner).await?) } else { None };

    let mut next = NamedTempFile::new_in(&folder)?;
    let born = birth(next.as_file())?;
    next.write_all(born.as_bytes())?;
    next.as_file().sync_all()?;
    next.persist(mark)?;
    File::open(folder)?.sync_all()?;
    Ok(verifier)
}

/// Not every file system keeps the time.
fn birth(file: &File) -> Result<String> {
    let found = file.metadata()?;
    let made = found.created().ok().and_then(|made| made.duration_since(UNIX_EPOCH).ok());
    Ok(made.map_or_else(|| found.ino().to_string(), |made| made.as_nanos().to_string()))
}

/// The old key goes last, so that a run which dies here does it all again.
async fn replace_log(folder: &Path, key: &Path, owner: &Variables) -> Result<VerifierKey> {
    let old = SigningKeys::read(key)?.origin;
    let stored = CheckpointStore::open(&Location::Directory(folder.into()), &old)?.newest().await?;
    let published = commands::run(&["audit", "checkpoint"], owner).await.ok();
    let published = published.and_then(|text| (text + "\n").parse::<Checkpoint>().ok());
    let (new, line) = SigningKey::generate(None)?;
    if let Some(end) = stored.map(|kept| kept.checkpoint).into_iter().chain(published).max_by_key(|it| it.size) {
        let file = folder.join("end.checkpoint");
        write_whole(&file, &end.to_string())?;
        let after = file.to_str().context("the directory's path must be UTF-8")?;
        let args = ["audit", "new-log", new.verifier.origin(), "--after", after, "--reference", "restored-copy"];
        commands::run(&args, owner).await?;
    }
    write_whole(key, line.expose())?;
    notice(format_args!(
        "This directory is a copy, so its key could sign a second history of {old}. \
         A new log has taken over its rows: give out the new verifier key."
    ));
    Ok(new.verifier)
}
