//! Access as a file: writing it out, comparing the database with it, and making the database match it.

mod applied;
mod apply;
mod export;
mod file;
mod held;
mod plan;
mod steps;

pub use self::apply::ApplyFile;
pub use self::export::export;
pub use self::file::{AccessFile, MAX_FILE_BYTES};
pub use self::held::HeldLine;
pub use self::plan::{GrantChange, LimitChange, Plan, plan};

const ROWS_PER_STATEMENT: usize = 1_000;
