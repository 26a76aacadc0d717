//! `tollbook routes from-mcp`

use std::path::PathBuf;

use anyhow::Context;

use crate::cli::{Failure, output};
use crate::domain::identifier::{OperationId, ProjectId};
use crate::mcp::resource::Resource;
use crate::support::text_file;
use crate::tools::import::mcp::{self, Options};

const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// Print a registry for review, from an MCP server's list of tools
///
/// A tool that the server calls read-only needs the viewer role. Any other needs the operator role
/// and an approval: for agents if the server calls it non-destructive, and otherwise for everyone.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  tollbook routes from-mcp tools.json --operation db --resource https://db.example.com/mcp > routes.yaml")]
pub struct Args {
    /// The result of tools/list, in JSON; several pages may follow one another
    file: PathBuf,
    /// The route's name, with which its permissions and audit rows begin
    #[arg(long, value_name = "NAME", default_value = "mcp")]
    operation: OperationId,
    /// The project whose roles decide
    #[arg(long, value_name = "ID", default_value = "default")]
    project: ProjectId,
    /// The server's URL as clients call it, so that they can sign in [default: none, and the path /mcp]
    #[arg(long, value_name = "URL")]
    resource: Option<Resource>,
}

impl Args {
    pub fn run(self) -> Result<(), Failure> {
        let Self { file, operation, project, resource } = self;
        let text = text_file::read(&file, MAX_FILE_BYTES).with_context(|| format!("cannot read {}", file.display()))?;
        let import = mcp::import(&text, &Options { operation, project, resource, path: None })
            .map_err(|why| Failure::Refused(format!("{}: {why}", file.display())))?;
        output::line(&import.registry)?;
        import.notes.iter().for_each(output::say);
        output::say(format!(
            "Tools written: {}. Review them before use. The gate does not filter what the server lists, \
             and sessions are the server's to keep apart.",
            import.tool_count
        ));
        Ok(())
    }
}
