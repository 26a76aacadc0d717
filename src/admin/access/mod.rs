//! Access as a file: writing it out, comparing the database with it, and making the database match it.

mod applied;
mod apply;
mod export;
mod file;
mod grants;
mod held;
mod plan;
mod project_entry;
mod steps;
mod submitted;

pub use self::apply::ApplyFile;
pub use self::export::{Exported, export};
pub use self::file::{AccessFile, MAX_FILE_BYTES};
pub use self::held::HeldLine;
pub use self::plan::{EligibilityChange, GrantChange, LimitChange, Plan, PlanWithUses, USES_SINCE, plan};
pub use self::submitted::Submitted;

const ROWS_PER_STATEMENT: usize = 1_000;
