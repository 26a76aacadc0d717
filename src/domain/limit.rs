//! How many requests a subject may have admitted in each fixed UTC window.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Invalid, vocabulary};

/// Any JSON reader takes a count up to this exactly.
const MAX_REQUESTS: u64 = 1_000_000_000_000_000;

vocabulary!(
    /// The shortest first.
    Unit, "a limit's unit" { Second = "s", Minute = "min", Hour = "h", Day = "d", Month = "mo", }
);

/// Written `100/s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rate {
    pub requests: u64,
    pub unit: Unit,
}

impl FromStr for Rate {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let malformed = || Invalid::new("a limit is a whole number and a unit, such as 100/s or 1000000/mo");
        let (requests, unit) = text.split_once('/').ok_or_else(malformed)?;
        let requests = requests.trim().parse().map_err(|_| malformed())?;
        if requests > MAX_REQUESTS {
            return Err(Invalid(format!("a limit is at most {MAX_REQUESTS} requests")));
        }
        Ok(Self { requests, unit: unit.trim().parse()? })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.requests, self.unit)
    }
}

/// At most one rate for each unit, the shortest window first. With none, there is no limit.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Limit(Vec<Rate>);

impl Limit {
    pub fn new(mut rates: Vec<Rate>) -> Result<Self, Invalid> {
        rates.sort_by_key(|rate| rate.unit);
        match rates.iter().zip(rates.iter().skip(1)).find(|(one, next)| one.unit == next.unit) {
            Some((one, next)) => Err(Invalid(format!("{one} and {next} have the same unit; keep one"))),
            None => Ok(Self(rates)),
        }
    }

    pub fn rates(&self) -> &[Rate] {
        &self.0
    }

    pub fn is_none(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_none() {
            return f.write_str("none");
        }
        f.write_str(&self.0.iter().map(Rate::to_string).collect::<Vec<_>>().join(" "))
    }
}
