//! Child processes and directories that go away with their owner, even if it is killed.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use tempfile::TempDir;

/// Only a failure waits this long, so it can suit a heavily loaded machine.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(90);
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);
const STOP_GRACE: Duration = Duration::from_secs(10);
const LOG_LINES_SHOWN: usize = 30;

/// A running server. Dropping it stops the server and waits for it.
pub struct Process {
    name: String,
    child: Mutex<(Child, Option<Watchdog>)>,
    pid: Pid,
    log: PathBuf,
    log_start: usize,
    stop_with: Signal,
}

impl Process {
    /// Starts `command` with its output appended to `log`.
    pub fn spawn(name: &str, command: &mut Command, log: &Path, stop_with: Signal) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log)?;
        let log_start = output.metadata()?.len().try_into()?;
        let child = command
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            // Out of reach of the terminal's Ctrl-C, so that the owner decides the order of stopping.
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let pid = Pid::from_raw(child.id().try_into()?);
        let signal = stop_with.as_str().trim_start_matches("SIG");
        let stop = format!(r#"kill -s {signal} "$1"; kill -s CONT "$1""#);
        Ok(Self {
            name: name.to_owned(),
            child: Mutex::new((child, Some(Watchdog::new(&stop, pid.to_string())?))),
            pid,
            log: log.to_owned(),
            log_start,
            stop_with,
        })
    }

    /// Polls `condition`, and gives up with the log if the process ends first.
    pub async fn wait_until<F>(&self, state: &str, mut condition: impl FnMut() -> F) -> Result<()>
    where
        F: Future<Output = bool>,
    {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        while !condition().await {
            self.ensure_running()?;
            if Instant::now() > deadline {
                bail!("{} is still not {state}. Its log ends:\n{}", self.name, self.log_tail());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Waits for the process to end.
    pub async fn wait(&self) -> Result<ExitStatus> {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        while self.exit_status().is_none() && Instant::now() < deadline {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        self.exit_status().with_context(|| format!("{} has not ended. Its log ends:\n{}", self.name, self.log_tail()))
    }

    pub fn ensure_running(&self) -> Result<()> {
        match self.exit_status() {
            None => Ok(()),
            Some(status) => bail!("{} ended ({status}). Its log ends:\n{}", self.name, self.log_tail()),
        }
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        let (child, watchdog) = &mut *self.child.lock().unwrap_or_else(PoisonError::into_inner);
        let status = child.try_wait().ok()??;
        *watchdog = None;
        Some(status)
    }

    /// Does nothing once the process has ended, as its id may be another's by then.
    pub fn signal(&self, signal: Signal) {
        if self.exit_status().is_none() {
            let _ = kill(self.pid(), signal);
        }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The last lines that this process wrote.
    pub fn log_tail(&self) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(log.get(self.log_start..).unwrap_or(&log));
        let earlier = log.lines().count().saturating_sub(LOG_LINES_SHOWN);
        log.lines().skip(earlier).collect::<Vec<_>>().join("\n")
    }
}

impl Drop for Process {
    #[allow(clippy::print_stderr, reason = "the test harness captures this macro alone")]
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- the log of {} ends:\n{}", self.name, self.log_tail());
        }
        self.signal(self.stop_with);
        self.signal(Signal::SIGCONT);
        let deadline = Instant::now() + STOP_GRACE;
        while self.exit_status().is_none() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(2));
        }
        let (child, _) = self.child.get_mut().unwrap_or_else(PoisonError::into_inner);
        let _ = child.kill();
        let _ = child.wait();
    }
}

/// A private temporary directory.
pub struct Scratch {
    directory: TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix("tollbook-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(temporary_root())
            .context("cannot make a temporary directory")?;
        // The pause lets the servers that write here stop first.
        let watchdog = Watchdog::new(r#"sleep 1; rm -rf -- "$1""#, directory.path())?;
        Ok(Self { directory, _watchdog: watchdog })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }
}

/// Root hands directories to an unprivileged user, who could not reach them in a private TMPDIR.
fn temporary_root() -> PathBuf {
    let root = env::temp_dir();
    let is_private = |path: &Path| path.metadata().is_ok_and(|it| it.permissions().mode() & 0o001 == 0);
    if geteuid().is_root() && root.ancestors().any(is_private) { "/tmp".into() } else { root }
}

/// A shell that cleans up if this program dies without running its destructors. It waits on a pipe
/// whose other end only this program holds. Its name is not ours, so that killing by name spares it.
struct Watchdog(Child);

impl Watchdog {
    fn new(script: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let shell = Command::new("/bin/sh")
            .args(["-c", &format!("read -r _; {script}"), "watchdog"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot run /bin/sh")?;
        Ok(Self(shell))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
