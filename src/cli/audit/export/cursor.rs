//! The file in which an export keeps its position. Its modification time is when the export last read
//! the database's clock, from which the next run can tell whether that clock has stepped back.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::Context;
use tempfile::NamedTempFile;

use crate::audit::export::feed::Cursor;
use crate::support::text_file;

const MAX_BYTES: u64 = 1024;

/// A file that is missing or empty stands for the beginning.
pub fn read(path: &Path) -> anyhow::Result<Option<Cursor>> {
    let no_cursor = || format!("cannot use {} as the cursor, and it was left as it is", path.display());
    let text = match text_file::read(path, MAX_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        text => text.with_context(no_cursor)?,
    };
    if text.trim().is_empty() {
        return Ok(None);
    }
    let read_at = path.metadata().and_then(|file| file.modified()).with_context(no_cursor)?;
    Ok(Some(Cursor { position: text.parse().with_context(no_cursor)?, read_at }))
}

/// Replaces the file whole, so that a crash leaves either position and never half of one.
pub fn write(path: &Path, cursor: Option<Cursor>) -> anyhow::Result<()> {
    let replace = || -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        if let Some(Cursor { position, read_at }) = cursor {
            writeln!(file, "{position}")?;
            // Some network file systems refuse this. The time of writing is then close enough.
            let _ = file.as_file().set_modified(read_at);
        }
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(())
    };
    replace().with_context(|| format!("cannot write the cursor {}; its directory must be writable", path.display()))
}
