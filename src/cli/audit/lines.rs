//! Lines that are appended to a file, run after run.
//!
//! A run that was killed, or that filled the disk, can leave half a line. Its cursor has not moved, so
//! the next run writes the same lines again, and goes on from the byte at which that one stopped.
//! Nothing is ever cut from the file, which another program may be reading.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

pub struct Lines {
    file: File,
    is_regular_file: bool,
    has_written: bool,
    is_synced: bool,
}

impl Lines {
    pub fn stdout() -> io::Result<Self> {
        Self::to(File::from(io::stdout().as_fd().try_clone_to_owned()?))
    }

    pub fn to(file: File) -> io::Result<Self> {
        Ok(Self { is_regular_file: file.metadata()?.is_file(), file, has_written: false, is_synced: true })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// A link to the open file, under whatever name it has now.
    pub fn link(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }

    /// `lines` are whole lines.
    pub fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        self.is_synced = false;
        if std::mem::replace(&mut self.has_written, true) || !self.is_regular_file {
            return self.file.write_all(lines);
        }
        // Where the file cannot be read, an empty line is the lesser harm than two lines joined.
        let [first, rest] = match self.tail(lines.len()) {
            Ok(tail) => continuation(&tail, lines),
            Err(_) => [b"\n".as_slice(), lines],
        };
        self.file.write_all(first)?;
        self.file.write_all(rest)
    }

    /// Returns once what was written is on the disk, if it goes to one.
    pub fn sync(&mut self) -> io::Result<()> {
        if self.is_regular_file && !self.is_synced {
            self.file.sync_data()?;
            self.is_synced = true;
        }
        Ok(())
    }

    /// Up to `wanted` of the last bytes of the file, which is open for writing only.
    fn tail(&self, wanted: usize) -> io::Result<Vec<u8>> {
        let length = self.file.metadata()?.len();
        let start = length.saturating_sub(wanted as u64);
        let mut bytes = vec![0; (length - start) as usize];
        if length > 0 {
            File::open(self.link())?.read_exact_at(&mut bytes, start)?;
        }
        Ok(bytes)
    }
}

/// What to write after `tail`, in two pieces, so that each of `lines` stands on a line of its own.
fn continuation<'a>(tail: &[u8], lines: &'a [u8]) -> [&'a [u8]; 2] {
    let half_line = tail.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    if half_line.is_empty() {
        return [&[], lines];
    }
    let mut best: [&[u8]; 2] = [b"\n", lines];
    let (mut start, mut is_same_batch) = (0, false);
    for line in lines.split_inclusive(|&byte| byte == b'\n') {
        if let Some(rest_of_line) = line.strip_prefix(half_line) {
            let (written, unwritten) = lines.split_at(start + half_line.len());
            if tail.ends_with(written) {
                (best, is_same_batch) = ([&[], unwritten], true);
            } else if !is_same_batch {
                best = [rest_of_line, lines];
            }
        }
        start += line.len();
    }
    best
}

#[cfg(test)]
mod tests {
    use super::continuation;

    fn after(file: &str, lines: &str) -> String {
        file.to_owned() + std::str::from_utf8(&continuation(file.as_bytes(), lines.as_bytes()).concat()).unwrap()
    }

    #[test]
    fn a_batch_that_was_cut_within_a_line_is_finished_with_no_repeat() {
        let batch = "row 1\nrow 2\nrow 3\n";
        for written in (1..batch.len()).map(|cut| batch.split_at(cut).0).filter(|written| !written.ends_with('\n')) {
            assert_eq!(after(&format!("row 0\n{written}"), batch), format!("row 0\n{batch}"), "{written}");
        }
    }

    #[test]
    fn any_other_half_line_is_finished_or_ended() {
        assert_eq!(after("other\nrow 2", "row 1\nrow 22\n"), "other\nrow 22\nrow 1\nrow 22\n");
        assert_eq!(after("notes", "row 1\n"), "notes\nrow 1\n");
        assert_eq!(after("row 1\n", "row 1\n"), "row 1\nrow 1\n");
    }
}
