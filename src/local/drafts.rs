//! The routes that `up` writes for a backend that has none yet.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::time::timeout;

use super::directory::{Directory, write_whole};
use super::flags::{Flags, Target};
use super::notice::notice;
use crate::mcp::catalog::{Catalog, MAX_FILE_BYTES};
use crate::registry::Registry;
use crate::support::text_file;
use crate::tools::import::mcp::{self, Offer, Options};
use crate::tools::mcp_listing::{self, Reach};

/// The first migration makes it.
pub const PROJECT: &str = "default";
const FILE: &str = "routes.yaml";
const CATALOG: &str = "tools.json";
/// The server may have been started in the same breath.
const SERVER_WAIT: Duration = Duration::from_secs(20);
/// A start is not held up for longer, only to say that a catalogue is out of date.
const CHANGES_WAIT: Duration = Duration::from_secs(2);

/// Returns the registry's path. A file that exists is the user's, and is never touched.
pub async fn provide(directory: &Directory, flags: &Flags) -> Result<PathBuf> {
    let targets = flags.targets()?;
    let has_services = targets.iter().any(|target| target.service.is_some());
    let ours = if has_services { directory.path().to_owned() } else { directory.path().join(FILE) };
    for target in targets.iter().filter(|_| flags.routes.is_none()) {
        let file = directory.path().join(name_for(target, FILE));
        if file.symlink_metadata().is_ok() {
            drop(timeout(CHANGES_WAIT, tell_of_changes(directory, target, flags)).await);
        } else {
            let draft =
                if target.mcp_path.is_some() { for_mcp(directory, target, flags).await? } else { for_http(target) };
            let service = target.service.as_ref().map(|name| format!("\nservice: \"{name}\"")).unwrap_or_default();
            write_whole(&file, &draft.replacen("version: 1", &format!("version: 1{service}"), 1))?;
            notice(format_args!("Drafted {}. Review it; edits apply as you save them.", file.display()));
        }
    }
    let path = flags.routes.clone().unwrap_or(ours);
    let registry = Registry::load(Some(&path))?;
    for target in targets.iter().filter(|target| target.mcp_path.is_some()) {
        // Routes that were written for an ordinary backend would let an operator call any tool, unseen.
        ensure!(
            registry.routes_of(target.service.as_deref()).any(|route| route.mcp.is_some()),
            "{} has no MCP route for {}; move it away to have one drafted, or choose another --dir",
            path.display(),
            target.url
        );
    }
    Ok(path)
}

fn name_for(target: &Target, file: &str) -> String {
    target.service.as_ref().map_or(file.to_owned(), |service| format!("{service}.{file}"))
}

fn for_http(target: &Target) -> String {
    let name = target.service.as_ref().map(|service| format!("{service}.")).unwrap_or_default();
    include_str!("draft.yaml").replace("NAME.", &name).replace("/PREFIX", &target.prefix).replace("PROJECT", PROJECT)
}

async fn for_mcp(directory: &Directory, target: &Target, flags: &Flags) -> Result<String> {
    let (deadline, mut has_said) = (Instant::now() + SERVER_WAIT, false);
    let offer = loop {
        match ask(target, flags).await {
            Err(error) if is_refused(&error) && Instant::now() < deadline => {
                if !std::mem::replace(&mut has_said, true) {
                    notice(format_args!("Waiting for {} to take connections.", target.url));
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            offer => break offer,
        }
    };
    let cannot = || format!("cannot draft routes from {} (`routes from-mcp` and --routes are another way)", target.url);
    let (offer, name) = (offer.with_context(cannot)?, name_for(target, CATALOG));
    let (operation, file) = (target.service.as_deref().unwrap_or("mcp").parse()?, directory.path().join(&name));
    let options = Options {
        operation,
        project: PROJECT.parse()?,
        resource: None,
        path: Some(target.path()),
        catalog: Some(name),
    };
    let import = mcp::import(&offer, &options).map_err(|why| anyhow!(why)).with_context(cannot)?;
    if file.symlink_metadata().is_err() {
        write_whole(&file, &offer.catalog.to_file())?;
    }
    ensure!(
        reviewed(&file).is_some_and(|reviewed| reviewed.changes_to(&offer.catalog).is_empty()),
        "{} is not the list of the tools of {}; move it away to have it written anew",
        file.display(),
        target.url
    );
    import.notes.iter().for_each(notice);
    Ok(import.registry + "\n")
}

/// Otherwise a tool that was just added to the server would be missing with no word.
async fn tell_of_changes(directory: &Directory, target: &Target, flags: &Flags) -> Option<()> {
    let file = directory.path().join(name_for(target, CATALOG));
    let reviewed = target.mcp_path.as_ref().and_then(|_| reviewed(&file))?;
    if !reviewed.changes_to(&ask(target, flags).await.ok()?.catalog).is_empty() {
        let (url, file) = (&target.url, file.display());
        notice(format_args!(
            "warning: the server's tools differ from {file}, which stays in force. \
             To see how: tollbook routes from-mcp {url} --catalog {file}"
        ));
    }
    Some(())
}

async fn ask(target: &Target, flags: &Flags) -> Result<Offer> {
    mcp_listing::ask(&target.url, Reach { ca: flags.ca_of(target).as_deref(), ..Reach::default() }).await
}

fn reviewed(file: &Path) -> Option<Catalog> {
    Catalog::parse(&text_file::read(file, MAX_FILE_BYTES).ok()?).ok()
}

fn is_refused(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    causes.any(|cause| cause.kind() == std::io::ErrorKind::ConnectionRefused)
}
