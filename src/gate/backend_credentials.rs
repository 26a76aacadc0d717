//! The backends' own `Authorization` values, from the files that a registry names. No request waits for a disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use crate::domain::secret::Secret;
use crate::registry::{Registry, Route};
use crate::support::text_file;

const MAX_BYTES: u64 = 16 * 1024;

/// It never holds any of the file's text.
#[derive(Debug, thiserror::Error)]
#[error("the `authorization_file` {} cannot be used: {why}", path.display())]
pub struct UnusableFile {
    path: PathBuf,
    why: String,
}

pub struct BackendCredentials(HashMap<PathBuf, RwLock<Loaded>>);

struct Loaded {
    value: Secret,
    is_failing: bool,
}

impl BackendCredentials {
    /// Reads every file, and so blocks.
    pub fn load(registry: &Registry) -> Result<Self, UnusableFile> {
        let loaded = registry
            .authorization_files()
            .into_iter()
            .map(|path| Ok((path.to_owned(), RwLock::new(Loaded { value: read(path)?, is_failing: false }))));
        loaded.collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn for_route(&self, route: &Route) -> Option<Secret> {
        let loaded = self.0.get(&route.backend.authorization_file.as_ref()?.path)?;
        Some(loaded.read().unwrap_or_else(PoisonError::into_inner).value.clone())
    }

    /// Reads every file again, and returns how many cannot be used. Each of those keeps its last good
    /// value, because a file that is being rewritten is empty for a moment.
    pub fn refresh(&self) -> usize {
        let mut failing = 0;
        for (path, loaded) in &self.0 {
            let found = read(path);
            let mut loaded = loaded.write().unwrap_or_else(PoisonError::into_inner);
            let was_failing = std::mem::replace(&mut loaded.is_failing, found.is_err());
            failing += usize::from(found.is_err());
            match found {
                Ok(value) if was_failing || value.expose() != loaded.value.expose() => {
                    tracing::info!(file = %path.display(), "read a backend's credential again");
                    loaded.value = value;
                }
                Err(error) if !was_failing => tracing::warn!(%error, "a backend's last good credential stays in use"),
                Ok(_) | Err(_) => {}
            }
        }
        failing
    }
}

pub fn read(path: &Path) -> Result<Secret, UnusableFile> {
    let unusable = |why: &str| UnusableFile { path: path.to_owned(), why: why.to_owned() };
    // Opening a pipe would wait for its writer.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(unusable("it is not a regular file"));
    }
    let text = Secret::from(text_file::read(path, MAX_BYTES).map_err(|cause| unusable(&cause.to_string()))?);
    let value = text.expose().trim_ascii();
    if value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
        return Err(unusable("it is not one line of ASCII; write the header's value there, such as `Basic BASE64`"));
    }
    if value.split_once(':').is_some_and(|(name, _)| name.eq_ignore_ascii_case("authorization")) {
        return Err(unusable("it starts with the header's name; keep only the value"));
    }
    Ok(value.into())
}
