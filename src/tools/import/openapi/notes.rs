//! What the import has to tell its reviewer, grouped so that a large API's notes stay readable.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::support::terminal::printable;

pub const SAME_REQUESTS: &str = "left out: another route matches the same requests, and decides those";

const MAX_LINE_CHARS: usize = 400;

/// Each note, with the operations that it is about.
#[derive(Debug, Default)]
pub struct Notes(BTreeMap<String, Vec<String>>);

impl Notes {
    pub(super) fn add(&mut self, note: impl Display, about: &str) {
        self.0.entry(note.to_string()).or_default().push(printable(about, MAX_LINE_CHARS));
    }

    pub(super) fn add_general(&mut self, note: impl Display) {
        self.0.entry(note.to_string()).or_default();
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(|(note, about)| {
            let heading =
                format!("warning: {}{}", printable(note, MAX_LINE_CHARS), if about.is_empty() { "" } else { ":" });
            std::iter::once(heading).chain(about.iter().map(|label| format!("  {label}")))
        })
    }
}
