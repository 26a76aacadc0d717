//! What the tests of `up` and of the demo share.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::{Pid, User, geteuid};

use super::local::tools;
use super::{BINARY, Scratch, Variables, children, scratch};

/// Copies the binary to where anyone can run it.
pub fn binary_in(directory: &Scratch) -> String {
    let binary = directory.file("tollbook");
    // Copied by this process, the file could not be run while another test's fork still held it open.
    assert!(Command::new("cp").args([BINARY, &binary]).status().unwrap().success());
    binary
}

/// Has root run the command as `nobody`.
pub fn as_ordinary_user(command: &mut Command) -> &mut Command {
    let nobody = User::from_name("nobody").unwrap().unwrap();
    if geteuid().is_root() { command.uid(nobody.uid.as_raw()).gid(nobody.gid.as_raw()) } else { command }
}

/// The Envoy and PostgreSQL that the other tests use.
pub fn servers() -> Variables {
    Variables::new()
        .with("TOLLBOOK_ENVOY", tools::envoy().unwrap().display())
        .with("TOLLBOOK_POSTGRES_BIN", tools::postgres().unwrap().directory.display())
}

/// Like `/tmp`, for a process that runs as another user.
pub fn shared_directory() -> Scratch {
    let directory = scratch();
    fs::set_permissions(directory.path(), Permissions::from_mode(0o1777)).unwrap();
    directory
}

pub fn descendants(parent: Pid) -> Vec<Pid> {
    children(parent).into_iter().flat_map(|child| descendants(child).into_iter().chain([child])).collect()
}

/// A process that has ended but is not yet reaped has no command line.
pub fn is_running(pid: &Pid) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
}
