//! `max_body:`, the most of a request's body that the gate reads, on a route that reads bodies at all.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use serde_saphyr::Spanned;

use super::{Field, Scope};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
/// Larger units first.
const UNITS: [(&str, usize); 6] = [("MiB", MIB), ("MB", 1_000_000), ("KiB", KIB), ("kB", 1_000), ("B", 1), ("", 1)];

/// In bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct MaxBody(usize);

impl MaxBody {
    pub const LARGEST: Self = Self(16 * MIB);
    /// What the MCP SDKs' servers take.
    pub const OF_MCP_SERVERS: Self = Self(4 * MIB);

    pub const fn bytes(self) -> usize {
        self.0
    }
}

impl Default for MaxBody {
    fn default() -> Self {
        Self(MIB)
    }
}

impl FromStr for MaxBody {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (count, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
        let unit = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()));
        let bytes = count.parse::<usize>().ok().zip(unit).and_then(|(count, (_, unit))| count.checked_mul(*unit));
        let size = bytes.filter(|bytes| (1..=Self::LARGEST.0).contains(bytes)).map(Self);
        size.ok_or("`max_body` is a whole number and a unit, such as 64KiB or 4MiB, and at most 16MiB")
    }
}

impl fmt::Display for MaxBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, unit) = UNITS.into_iter().find(|(_, unit)| self.0.is_multiple_of(*unit)).unwrap_or(("B", 1));
        write!(f, "{}{name}", self.0 / unit)
    }
}

impl Serialize for MaxBody {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Field for MaxBody {
    const NAME: &'static str = "max_body";
    type Written = String;

    fn check(written: &Spanned<String>, scope: &mut Scope<'_>) -> Self {
        scope.mistakes.parse(written).unwrap_or_default()
    }
}
