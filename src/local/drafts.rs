//! The routes that `up` writes for a backend that has none yet.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use super::directory::{Directory, write_whole};
use super::flags::{Flags, Target};
use super::notice::notice;
use crate::registry::Registry;
use crate::tools::import::mcp::{self, Options};
use crate::tools::mcp_listing;

/// The first migration makes it.
pub const PROJECT: &str = "default";
const FILE: &str = "routes.yaml";
/// The server may have been started in the same breath.
const SERVER_WAIT: Duration = Duration::from_secs(20);

/// Returns the registry's path. A file that exists is the user's, and is never touched.
pub async fn provide(directory: &Directory, flags: &Flags) -> Result<PathBuf> {
    let targets = flags.targets()?;
    let has_services = targets.iter().any(|target| target.service.is_some());
    let ours = if has_services { directory.path().to_owned() } else { directory.path().join(FILE) };
    for target in targets.iter().filter(|_| flags.routes.is_none()) {
        let name = target.service.as_ref().map_or(FILE.to_owned(), |service| format!("{service}.{FILE}"));
        let file = directory.path().join(name);
        if file.symlink_metadata().is_err() {
            let draft = if target.mcp_path.is_some() { for_mcp(target, flags).await? } else { for_http(target) };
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

fn for_http(target: &Target) -> String {
    let name = target.service.as_ref().map(|service| format!("{service}.")).unwrap_or_default();
    include_str!("draft.yaml").replace("NAME.", &name).replace("/PREFIX", &target.prefix).replace("PROJECT", PROJECT)
}

async fn for_mcp(target: &Target, flags: &Flags) -> Result<String> {
    let (deadline, mut has_said) = (Instant::now() + SERVER_WAIT, false);
    let ca = flags.ca_of(target);
    let listing = loop {
        match mcp_listing::list_tools(&target.url, ca.as_deref()).await {
            Err(error) if is_refused(&error) && Instant::now() < deadline => {
                if !std::mem::replace(&mut has_said, true) {
                    notice(format_args!("Waiting for {} to take connections.", target.url));
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            listing => break listing,
        }
    };
    let operation = target.service.as_deref().unwrap_or("mcp").parse()?;
    let options = Options { operation, project: PROJECT.parse()?, resource: None, path: Some(target.path()) };
    let import = listing.and_then(|listing| mcp::import(&listing, &options).map_err(|why| anyhow!(why)));
    let import = import.with_context(|| {
        format!("cannot draft routes from {} (`routes from-mcp` and --routes are another way)", target.url)
    })?;
    import.notes.iter().for_each(notice);
    Ok(import.registry + "\n")
}

fn is_refused(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    causes.any(|cause| cause.kind() == std::io::ErrorKind::ConnectionRefused)
}
