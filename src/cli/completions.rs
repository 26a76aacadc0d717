//! `tollbook completions`

use std::io::{self, Write};

use clap::CommandFactory;

use super::{Cli, Failure};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(tollbook completions bash)
  tollbook completions zsh > \"${fpath[1]}/_tollbook\"
  tollbook completions fish > ~/.config/fish/completions/tollbook.fish")]
pub struct Args {
    /// The shell that will read it
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self) -> Result<(), Failure> {
        // The generator panics when it cannot write, so it is not given stdout.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "tollbook", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
