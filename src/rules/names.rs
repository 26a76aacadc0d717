//! Names that some backend takes for one another.

use crate::support::letter_case::fold;

/// A name, with the form that it shares with its lookalikes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name {
    pub exact: String,
    pub loose: String,
}

impl Name {
    pub fn new(exact: &str) -> Self {
        Self { exact: exact.to_owned(), loose: loosely(exact) }
    }
}

/// Go ignores letter case, Protobuf's JSON takes `dryRun` for `dry_run`, and C ends a name at NUL. A leading `_` counts,
/// since `_id` beside `id` is ordinary.
pub fn loosely(name: &str) -> String {
    let name = name.split('\0').next().unwrap_or_default();
    let mut loose = fold(name).into_owned();
    let mut has_begun = false;
    loose.retain(|letter| {
        let is_joiner = matches!(letter, '_' | '-');
        has_begun |= !is_joiner;
        !(is_joiner && has_begun)
    });
    loose
}

/// Rails, PHP and Express also take `a[]`, `a[b]` and `[a]` for `a`, and PHP `a.b` for `a_b`.
pub fn loosely_in_query(name: &str) -> String {
    let stem = name.trim_start_matches([' ', '[', ']']).split(['[', ']']).next().unwrap_or_default();
    loosely(&stem.replace(['.', ' '], "_"))
}
