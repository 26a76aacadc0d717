//! The values in a key file's cells, as people, spreadsheets and PostgreSQL write them.

use std::str::FromStr;

use jiff::Timestamp;

use crate::admin::when::{Future, When};
use crate::domain::Invalid;
use crate::domain::key_bounds::KeyBounds;

type Moment = fn(&str) -> Result<Timestamp, Invalid>;

pub fn version(text: &str) -> Result<i32, Invalid> {
    let version = whole(text).parse().ok().filter(|version| (1..=1_000_000_000).contains(version));
    version.ok_or_else(|| Invalid::new("a version is a whole number from 1 to 1000000000"))
}

/// PostgreSQL writes `\x` before the digits of a `bytea`.
pub fn hash(text: &str) -> &str {
    text.strip_prefix("\\x").unwrap_or(text)
}

pub fn optional<T: FromStr<Err = Invalid>>(text: &str) -> Result<Option<T>, Invalid> {
    (!text.is_empty()).then(|| text.parse()).transpose()
}

/// With spaces, commas or semicolons between them, and perhaps in an array's brackets.
pub fn ranges(text: &str) -> Result<KeyBounds, Invalid> {
    let ranges = text.split([' ', ',', ';', '{', '}', '[', ']', '"', '\'']).filter(|range| !range.is_empty());
    KeyBounds { role: None, from: ranges.map(str::parse).collect::<Result<_, _>>()? }.checked()
}

pub fn start(text: &str, parse: Moment) -> Result<Option<Timestamp>, Invalid> {
    (!matches!(text, "" | "-infinity")).then(|| parse(text)).transpose()
}

/// A key that never expires must be asked for, so an empty cell is an error unless `empty_is_never`.
pub fn expiry(text: &str, parse: Moment, empty_is_never: bool) -> Result<Option<Timestamp>, Invalid> {
    match text.to_ascii_lowercase().as_str() {
        "never" | "infinity" => Ok(None),
        "" if empty_is_never => Ok(None),
        "" => Err(Invalid::new("the cell is empty; write a date or never, or add --empty-expiry-is-never")),
        _ => parse(text).map(Some).map_err(|rule| Invalid(format!("{rule}, or never"))),
    }
}

pub fn date(text: &str) -> Result<Timestamp, Invalid> {
    // Only with the year first does this give a date.
    match text.replace('/', "-").parse() {
        Ok(Future(When::At(moment))) if moment >= Timestamp::UNIX_EPOCH => Ok(moment),
        _ => Err(Invalid::new("write a date as 2027-01-31 or 2027-01-31T09:00:00Z")),
    }
}

pub fn milliseconds(text: &str) -> Result<Timestamp, Invalid> {
    let moment = whole(text).parse::<u64>().ok().and_then(|ms| Timestamp::from_millisecond(ms.try_into().ok()?).ok());
    moment.ok_or_else(|| Invalid::new("write milliseconds since 1970 in full, such as 1801353600000"))
}

/// A data frame writes whole numbers with a point once their column has a gap.
fn whole(number: &str) -> &str {
    number.strip_suffix(".0").unwrap_or(number)
}
