//! How other commands find the installation that `up` made, so that they need no variables.

use std::io::{self, IsTerminal};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::database::Logins;
use super::directory::{self, Directory, make_private};
use super::notice::notice;
use super::stack::SETTINGS;
use super::variables::{self, is_same_setting};
use crate::config;
use crate::config::env::Variables;
use crate::store::bootstrap::Login;
use crate::support::shell::quoted;

/// Holds a link to each running installation.
const RUNNING: &str = "running";

/// The installation that this process has taken its settings from.
pub struct Adopted {
    directory: Directory,
    is_private: bool,
}

impl Adopted {
    /// For a command that has failed.
    pub fn hint(&self) -> Option<String> {
        let path = quoted(&self.directory.path().to_string_lossy());
        (self.is_private && !self.directory.is_running()).then(|| {
            format!("note: the installation is stopped, and its database with it; run `tollbook up --dir {path}`")
        })
    }
}

/// Fills in the settings that the user has not set. One who names a database means some other installation, so that
/// none is looked for.
pub fn adopt(login: Login) -> Result<Option<Adopted>> {
    let own = variables::of_the_user();
    let directory = match own.get(directory::VARIABLE).map(Path::new) {
        Some(path) => {
            ensure!(Directory::is_at(path), "{}: `tollbook up` has not run on {}", directory::VARIABLE, path.display());
            Some(Directory::open(path).context(directory::VARIABLE)?)
        }
        None if own.keys().any(|name| is_same_setting(name, config::database::URL)) => None,
        None => find(),
    };
    let Some(directory) = directory else { return Ok(None) };
    let settings: Option<Variables> = directory.read_json(SETTINGS)?;
    let Some((logins, settings)) = Logins::read(&directory)?.zip(settings) else {
        notice(format_args!("note: `tollbook up` has not finished setting up {}", directory.path().display()));
        return Ok(None);
    };
    if io::stderr().is_terminal() && !own.contains_key(directory::VARIABLE) {
        notice(format_args!("Using the installation in {}.", directory.path().display()));
    }
    let mut all = logins.variables(login, &settings)?;
    for (name, value) in &own {
        if all.iter().any(|(theirs, other)| is_same_setting(theirs, name) && other != value) {
            notice(format_args!("note: {name} is set, and is used in place of the installation's own"));
        }
        variables::set(&mut all, name, value);
    }
    config::env::replace(all);
    Ok(Some(Adopted { directory, is_private: logins.is_private() }))
}

/// Whether a variable names a database or an installation.
pub fn is_told() -> bool {
    variables::of_the_user()
        .keys()
        .any(|name| name == directory::VARIABLE || is_same_setting(name, config::database::URL))
}

pub fn is_any_running() -> bool {
    links().iter().any(|link| running_at(link).is_some())
}

/// The one that the working directory is in, or else the one that runs, or else the default one.
fn find() -> Option<Directory> {
    let trusted = |path: &Path| {
        let opened = Directory::is_at(path).then(|| Directory::open(path))?;
        opened.inspect_err(|error| notice(format_args!("warning: {error:#}"))).ok()
    };
    if let Some(around) = env::current_dir().unwrap_or_default().ancestors().find_map(trusted) {
        return Some(around);
    }
    let mut running: Vec<_> = links().iter().filter_map(|link| running_at(link)).collect();
    if running.len() > 1 {
        let paths = running.iter().map(|it| it.path().display().to_string()).collect::<Vec<_>>().join(", ");
        notice(format_args!(
            "warning: several installations run ({paths}); go into one, or set {}",
            directory::VARIABLE
        ));
        return None;
    }
    running.pop().or_else(|| trusted(&default_path()?))
}

/// Not in the working directory, which a backend may well be serving.
pub fn default_path() -> Option<PathBuf> {
    Some(users_folder()?.join("default"))
}

/// Lets this user's commands find a running installation from anywhere, and says whether they will.
pub fn announce(directory: &Directory) -> bool {
    for stale in links().iter().filter(|link| running_at(link).is_none()) {
        drop(fs::remove_file(stale));
    }
    if let Some(folder) = users_folder().map(|folder| folder.join(RUNNING)).filter(|it| make_private(it).is_ok()) {
        let name = hex::encode(Sha256::digest(directory.path().as_os_str().as_encoded_bytes()));
        drop(symlink(directory.path(), folder.join(name)));
    }
    links().iter().filter_map(|link| running_at(link)).eq([directory.clone()])
}

fn running_at(link: &Path) -> Option<Directory> {
    Directory::open(&fs::read_link(link).ok()?).ok().filter(Directory::is_running)
}

fn links() -> Vec<PathBuf> {
    let entries = users_folder().and_then(|folder| fs::read_dir(folder.join(RUNNING)).ok());
    entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

pub fn users_folder() -> Option<PathBuf> {
    let named = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = named("XDG_DATA_HOME").or_else(|| Some(named("HOME")?.join(".local/share")))?.join("tollbook");
    // Under sudo, the home may be another user's.
    let nearest = folder.ancestors().find_map(|path| path.metadata().ok())?;
    (nearest.uid() == nix::unistd::geteuid().as_raw()).then_some(folder)
}
