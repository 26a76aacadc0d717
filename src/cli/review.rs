//! Printing a review as a table, as JSON or as CSV.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

use super::{Failure, output};
use crate::admin::reviews::Review;
use crate::support::spreadsheet::defuse;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
}

#[derive(clap::Args)]
pub struct FormatOptions {
    /// How to print it
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl FormatOptions {
    pub fn chosen(&self) -> Format {
        if self.json { Format::Json } else { self.format }
    }
}

/// The fields of a review's items that are shown. Scripts rely on those of the CSV, so they never change.
pub struct Columns<'a> {
    pub table: &'a [&'a str],
    pub csv: &'a [&'a str],
}

impl Format {
    /// `things` is a plural, such as "keys".
    pub fn print<T: Serialize>(self, things: &str, review: &Review<T>, columns: Columns<'_>) -> Result<(), Failure> {
        review.notes.iter().for_each(|note| output::say(format_args!("note: {note}")));
        let items = review.items.iter().map(|item| serde_json::to_value(item).unwrap_or_default());
        match self {
            Self::Json => output::json(review)?,
            Self::Table if review.items.is_empty() => output::say(format_args!("No {things} found.")),
            Self::Table => {
                let heading = |name: &&str| name.trim_end_matches("_at").trim_end_matches("_id").replace('_', " ");
                let heading =
                    columns.table.iter().map(|name| heading(name).replace("credential", "key").to_uppercase());
                let rows = items.map(|item| columns.table.iter().map(|name| for_people(&item, name)).collect());
                output::aligned(std::iter::once(heading.collect::<Vec<_>>()).chain(rows))?;
            }
            Self::Csv => {
                let mut writer = csv::Writer::from_writer(Vec::new());
                writer.write_record(columns.csv)?;
                for item in items {
                    writer
                        .write_record(columns.csv.iter().map(|name| defuse(&cell(&item, name).unwrap_or_default())))?;
                }
                io::stdout().write_all(&writer.into_inner().map_err(|error| error.into_error())?)?;
            }
        }
        Ok(())
    }
}

fn cell(item: &Value, name: &str) -> Option<String> {
    match item.get(name)? {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        Value::Array(list) => Some(list.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")),
        other => Some(other.to_string()),
    }
}

fn for_people(item: &Value, name: &str) -> String {
    let text = cell(item, name);
    let moment = text.as_ref().filter(|_| name.ends_with("_at")).and_then(|text| text.parse().ok());
    output::or_dash(moment.map(output::time).or(text))
}
