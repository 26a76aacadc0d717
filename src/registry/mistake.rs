//! What is wrong with a file, and where.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};
use std::path::Path;
use std::str::FromStr;

use serde_saphyr::{Location, Spanned};

use crate::support::terminal::{printable, quoted};

const MAX_REPORTED: usize = 200;
const MAX_MESSAGE_CHARS: usize = 1000;

#[derive(Debug, Default)]
pub struct Mistakes(BTreeSet<Mistake>, References);

/// Names that a later file may declare, each with the mistake that it is if none does.
#[derive(Debug, Default)]
pub struct References(Vec<(String, Mistakes)>);

impl References {
    pub fn unless(self, is_known: impl Fn(&str) -> bool) -> Mistakes {
        let unknown = self.0.into_iter().filter(|(name, _)| !is_known(name));
        Mistakes(unknown.flat_map(|(_, mistakes)| mistakes.0).collect(), Self::default())
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Mistake {
    line: u64,
    column: u64,
    message: String,
}

impl Mistakes {
    pub fn add(&mut self, at: Location, message: impl Display) {
        self.add_at((at.line(), at.column()), message);
    }

    /// For a mistake at byte `offset` of a value. `source` is the file's text, where the value may be quoted or folded.
    pub fn add_within(&mut self, text: &Spanned<String>, offset: usize, source: &str, message: impl Display) {
        let start = (text.defined.line(), text.defined.column());
        let lines = (1..).zip(source.lines()).skip_while(|(line, _)| *line < start.0);
        let written =
            lines.flat_map(|(line, text)| (1..).zip(text.chars()).map(move |(column, it)| ((line, column), it)));
        let mut written = written.skip_while(|(place, _)| *place < start).take(4 * text.value.len() + 1024);
        let mut letters = text.value.char_indices().filter(|(at, letter)| *at <= offset && !letter.is_whitespace());
        let place = letters.try_fold(start, |_, (_, letter)| Some(written.find(|(_, it)| *it == letter)?.0));
        self.add_at(place.unwrap_or(start), message);
    }

    fn add_at(&mut self, (line, column): (u64, u64), message: impl Display) {
        let message = printable(&message.to_string(), MAX_MESSAGE_CHARS);
        self.0.insert(Mistake { line: line.max(1), column: column.max(1), message });
    }

    /// `otherwise` adds the mistakes that hold only if `name` turns out to be unknown.
    pub fn refer_to(&mut self, name: &str, otherwise: impl FnOnce(&mut Self)) {
        let mut mistakes = Self::default();
        otherwise(&mut mistakes);
        self.1.0.push((name.to_owned(), mistakes));
    }

    pub fn take_references(&mut self) -> References {
        std::mem::take(&mut self.1)
    }

    /// Adds a mistake in place of giving a value.
    pub fn instead<T>(&mut self, at: Location, message: impl Display) -> Option<T> {
        self.add(at, message);
        None
    }

    pub fn parse<T: FromStr<Err: Display>>(&mut self, text: &Spanned<String>) -> Option<T> {
        self.check(text, str::parse)
    }

    pub fn check<T, E: Display>(
        &mut self,
        text: &Spanned<String>,
        rule: impl FnOnce(&str) -> Result<T, E>,
    ) -> Option<T> {
        rule(&text.value).map_err(|why| self.add(text.referenced, format!("{}: {why}", quoted(&text.value)))).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One `FILE:LINE:COLUMN: message` a line, in the file's order, under a count if there are several.
    pub fn report(&self, path: &Path) -> String {
        let path = path.display();
        let mut report = match self.0.len() {
            1 => String::new(),
            count @ ..=MAX_REPORTED => format!("{path} has {count} mistakes:"),
            count => format!("{path} has {count} mistakes; the first {MAX_REPORTED} are:"),
        };
        for Mistake { line, column, message } in self.0.iter().take(MAX_REPORTED) {
            let _ = write!(report, "\n{path}:{line}:{column}: {message}");
        }
        report.trim_start().to_owned()
    }
}
