//! Where the registry comes from: a file, a directory of files, or the built-in one.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Registry;
use super::assembly::Assembly;
use super::catalogs::{self, CatalogTexts};
use crate::support::text_file;

pub const BUILT_IN: &str = include_str!("built_in.yaml");

/// For one file, and for all of a directory's together.
const MAX_BYTES: u64 = 16 * 1024 * 1024;
const MAX_FILES: usize = 1_000;
/// The extension of a file that holds [`Files`] as JSON. `up` gives its gate one, which no later edit can break.
pub const SNAPSHOT: &str = "tollbook-snapshot";

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{report}")]
    Mistaken { report: String },
}

/// A registry's text, read but not yet checked.
#[derive(Serialize, Deserialize)]
pub struct Files {
    texts: Vec<(PathBuf, String)>,
    catalogs: CatalogTexts,
    digest: String,
}

impl Files {
    /// Those at `path`, or else the built-in one.
    pub fn read(path: Option<&Path>) -> Result<Self, LoadError> {
        match path {
            None => Ok(Self::one("the built-in registry".into(), BUILT_IN.to_owned())),
            Some(path) if path.is_dir() => Self::read_directory(path),
            Some(path) if path.extension().is_some_and(|it| it == SNAPSHOT) => {
                fs::read(path).and_then(|json| Ok(serde_json::from_slice(&json)?)).map_err(unreadable(path))
            }
            Some(path) => Ok(Self::one(path.into(), text_file::read(path, MAX_BYTES).map_err(unreadable(path))?)),
        }
    }

    /// The SHA-256 of a file, or of what `sha256sum` prints for a directory's files. With catalogues, it is that of
    /// this and of each catalogue's, a line each.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// Fails with the mistakes of every file.
    pub fn check(&self) -> Result<Registry, LoadError> {
        let (mut assembly, mut reports) = (Assembly::default(), Vec::new());
        assembly.catalogs = catalogs::parse(&self.catalogs);
        for (number, (path, text)) in (1..).zip(&self.texts) {
            // One file may hold only issuers, or a service that has no routes yet.
            let needs_routes = number == self.texts.len() && assembly.routes.is_empty() && reports.is_empty();
            if let Err(mistakes) = assembly.add(text, path, needs_routes) {
                reports.push(mistakes.report(path));
            }
        }
        // A file with a mistake may have lost the permission that another names.
        if reports.is_empty() {
            reports.extend(assembly.resolve_used().into_iter().map(|(path, mistakes)| mistakes.report(path)));
        }
        reports.extend(assembly.ambiguous_id());
        if !reports.is_empty() {
            return Err(LoadError::Mistaken { report: reports.join("\n") });
        }
        Ok(Registry { digest: self.digest.clone(), ..assembly.registry })
    }

    fn one(path: PathBuf, text: String) -> Self {
        Self::new(sha256(&text), vec![(path, text)])
    }

    fn new(mut digest: String, texts: Vec<(PathBuf, String)>) -> Self {
        let catalogs = catalogs::read(&texts);
        if !catalogs.is_empty() {
            let sums = catalogs.values().map(|text| sha256(text.as_deref().unwrap_or_default()));
            digest = sha256(&[digest].into_iter().chain(sums).map(|sum| sum + "\n").collect::<String>());
        }
        Self { texts, catalogs, digest }
    }

    fn read_directory(directory: &Path) -> Result<Self, LoadError> {
        let (mut texts, mut sums, mut bytes) = (Vec::new(), String::new(), 0);
        for path in list(directory).map_err(unreadable(directory))? {
            let text = text_file::read(&path, MAX_BYTES).map_err(unreadable(&path))?;
            bytes += text.len() as u64;
            if bytes > MAX_BYTES {
                let why = format!("its files together are larger than the limit of {MAX_BYTES} bytes");
                return Err(unreadable(directory)(io::Error::other(why)));
            }
            sums += &format!("{}  {}\n", sha256(&text), path.file_name().unwrap_or_default().display());
            texts.push((path, text));
        }
        Ok(Self::new(sha256(&sums), texts))
    }
}

impl Registry {
    /// The registry at `path`, or else the built-in one.
    pub fn load(path: Option<&Path>) -> Result<Self, LoadError> {
        Files::read(path)?.check()
    }
}

/// By name. Hidden files are an editor's, or the inner workings of a mounted ConfigMap.
fn list(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default().to_ascii_lowercase();
        if !is_hidden && ["yaml", "yml"].contains(&extension.as_str()) {
            paths.push(path);
        }
        if paths.len() > MAX_FILES {
            return Err(io::Error::other(format!("it holds more than the limit of {MAX_FILES} registry files")));
        }
    }
    if paths.is_empty() {
        return Err(io::Error::other("it holds no file whose name ends in .yaml or .yml"));
    }
    paths.sort();
    Ok(paths)
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> LoadError {
    move |cause| LoadError::Unreadable { path: path.to_owned(), cause }
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
