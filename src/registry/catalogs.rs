//! The catalogues that routes name. They are read with the registry, and count as part of it: in its digest, in a
//! snapshot, and for a gate that watches it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::{RegistryFile, items};
use super::yaml;
use crate::mcp::catalog::{Catalog, MAX_FILE_BYTES};
use crate::support::text_file;

/// Of all catalogues together.
const MAX_BYTES: usize = 64 * 1024 * 1024;

/// Each file's text, or why it cannot be read.
pub type CatalogTexts = BTreeMap<PathBuf, Result<String, String>>;
pub type Catalogs = BTreeMap<PathBuf, Result<Arc<Catalog>, String>>;

/// Reads those that these registry files name.
pub(super) fn read(files: &[(PathBuf, String)]) -> CatalogTexts {
    let (mut texts, mut bytes) = (CatalogTexts::new(), 0);
    for path in files.iter().flat_map(|(path, text)| named_in(path, text)) {
        texts.entry(path).or_insert_with_key(|path| {
            if bytes > MAX_BYTES {
                return Err(format!("the catalogues together are larger than the limit of {MAX_BYTES} bytes"));
            }
            let text = text_file::read(path, MAX_FILE_BYTES).inspect(|text| bytes += text.len());
            text.map_err(|why| format!("cannot read {}: {why}", path.display()))
        });
    }
    texts
}

pub(super) fn parse(texts: &CatalogTexts) -> Catalogs {
    let parse = |text: &Result<String, String>| {
        let catalog = Catalog::parse(text.as_ref()?)?;
        catalog.check_schemas().map(|()| Arc::new(catalog))
    };
    texts.iter().map(|(path, text)| (path.clone(), parse(text))).collect()
}

fn named_in(path: &Path, text: &str) -> Vec<PathBuf> {
    // A watched registry is read every second, so most are spared the parsing.
    let Some(Ok(file)) = text.contains("catalog").then(|| yaml::parse::<RegistryFile>(text)) else { return Vec::new() };
    let routes = items(&file.routes).iter().map(|route| route.value.unpack());
    let blocks = routes.chain(file.defaults.map(|defaults| defaults.value)).filter_map(|route| route.mcp);
    let directory = path.parent().unwrap_or(Path::new(""));
    blocks.filter_map(|mcp| Some(directory.join(mcp.value.catalog?.value))).collect()
}
