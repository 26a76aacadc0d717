//! Servers that an earlier run left behind, because their watchdogs were killed along with it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::directory::Directory;
use super::servers::process::POLL_INTERVAL;

const FOLDER: &str = "processes";
const STOP_GRACE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Record {
    pid: i32,
    /// Tells it from a later process with the same id.
    birth: String,
    stop_with: i32,
    /// Tells the directory from a copy of it, whose `up` must leave the original's servers alone.
    folder: (u64, u64),
}

pub fn record(directory: &Directory, name: &str, pid: Pid, stop_with: Signal) -> Result<()> {
    let folder = directory.folder(FOLDER)?;
    let birth = birth(pid).unwrap_or_default();
    let record = Record { pid: pid.as_raw(), birth, stop_with: stop_with as i32, folder: identity(&folder)? };
    Ok(fs::write(folder.join(name), serde_json::to_string(&record)?)?)
}

/// Whether this is the id of the process that was last recorded under `name`.
pub fn was_ours(directory: &Directory, name: &str, pid: &str) -> bool {
    read(&directory.file(FOLDER).join(name)).is_some_and(|record| record.pid.to_string() == pid)
}

/// Only for the holder of the directory's lock.
pub async fn stop_all(directory: &Directory) -> Result<()> {
    let folder = directory.folder(FOLDER)?;
    let here = identity(&folder)?;
    for record in fs::read_dir(folder)?.filter_map(|entry| read(&entry.ok()?.path())) {
        let pid = Pid::from_raw(record.pid);
        let is_alive = || record.folder == here && birth(pid).as_ref() == Some(&record.birth);
        for signal in [record.stop_with.try_into()?, Signal::SIGKILL] {
            if is_alive() {
                let _ = kill(pid, signal);
            }
            let deadline = Instant::now() + STOP_GRACE;
            while is_alive() && Instant::now() < deadline {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
        ensure!(!is_alive(), "process {pid}, a server of the last run, will not end; try again when it has");
    }
    Ok(())
}

fn read(path: &Path) -> Option<Record> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn identity(folder: &Path) -> Result<(u64, u64)> {
    Ok(folder.metadata().map(|found| (found.dev(), found.ino()))?)
}

/// The boot and the moment in it at which the process started, unless it has ended.
fn birth(pid: Pid) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    let (state, threads, started) = (fields.next()?, fields.nth(16)?, fields.nth(1)?);
    // It shows as a zombie as soon as its first thread has ended, but holds its ports until the last one has.
    if (state, threads) == ("Z", "1") {
        return None;
    }
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    Some(format!("{} {started}", boot.trim()))
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_process_lives_until_its_last_thread_has_ended() {
        let script = "import ctypes, os, threading
threading.Thread(target=os.read, args=(0, 1)).start()
ctypes.CDLL(None).pthread_exit(None)";
        let mut child = Command::new("python3").args(["-c", script]).stdin(Stdio::piped()).spawn().unwrap();
        let pid = Pid::from_raw(child.id().try_into().unwrap());
        let soon = |is_so: &dyn Fn() -> bool| (0..3000).inspect(|_| std::thread::sleep(POLL_INTERVAL)).any(|_| is_so());

        assert!(soon(&|| fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") Z ")));
        assert!(birth(pid).is_some());
        drop(child.stdin.take());
        assert!(soon(&|| birth(pid).is_none()));
        child.wait().unwrap();
    }
}
