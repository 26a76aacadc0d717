//! Generates what the binary embeds.

use std::env;
use std::error::Error;
use std::path::PathBuf;

#[path = "build/console.rs"]
mod console;
#[path = "build/proto.rs"]
mod proto;

fn main() -> Result<(), Box<dyn Error>> {
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    console::write_script(&out_dir)?;
    console::write_style(&out_dir)?;
    proto::compile(&out_dir)?;
    Ok(())
}
