//! How much a subject or a project may have admitted in each fixed UTC window.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::identifier::ProjectId;
use super::subject::Subject;
use super::text::written_as_text;
use super::{Invalid, vocabulary};

/// Any JSON reader takes a count up to this exactly.
const MAX_REQUESTS: u64 = 1_000_000_000_000_000;

vocabulary!(
    /// The shortest first.
    Unit, "a limit's unit" { Second = "s", Minute = "min", Hour = "h", Day = "d", Month = "mo", }
);

impl Unit {
    /// The start and the end of the window that holds `moment`.
    pub fn window_at(self, moment: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let seconds = match self {
            Self::Second => 1,
            Self::Minute => 60,
            Self::Hour => 3_600,
            Self::Day => 86_400,
            Self::Month => {
                let first = Offset::UTC.to_datetime(moment).first_of_month().start_of_day();
                let next = first.checked_add(1.month()).ok()?;
                return Offset::UTC.to_timestamp(first).ok().zip(Offset::UTC.to_timestamp(next).ok());
            }
        };
        let began = moment.as_second().div_euclid(seconds) * seconds;
        Timestamp::from_second(began).ok().zip(Timestamp::from_second(began + seconds).ok())
    }
}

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

    /// The rate of each unit, as PostgreSQL writes an array.
    pub fn as_array(&self) -> String {
        let of_unit = |unit: &Unit| self.0.iter().find(|rate| rate.unit == *unit).map(|rate| rate.requests.to_string());
        let rates: Vec<_> = Unit::ALL.iter().map(|unit| of_unit(unit).unwrap_or_else(|| "NULL".to_owned())).collect();
        format!("{{{}}}", rates.join(","))
    }

    /// `u64::MAX` where there is no rate for the unit.
    pub fn most(&self, unit: Unit) -> u64 {
        self.0.iter().find(|rate| rate.unit == unit).map_or(u64::MAX, |rate| rate.requests)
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

/// Whose requests a stored limit counts. Written `TYPE:ID` or `project:ID`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LimitHolder {
    Subject(Subject),
    Project(ProjectId),
}

impl LimitHolder {
    /// `project`, or the subject's type.
    pub fn kind(&self) -> &'static str {
        self.subject().map_or("project", |subject| subject.kind().as_str())
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Subject(subject) => subject.id(),
            Self::Project(project) => project.as_str(),
        }
    }

    pub fn subject(&self) -> Option<&Subject> {
        if let Self::Subject(subject) = self { Some(subject) } else { None }
    }

    pub fn project(&self) -> Option<&ProjectId> {
        if let Self::Project(project) = self { Some(project) } else { None }
    }
}

written_as_text!(LimitHolder, "`TYPE:ID` for a subject, or `project:ID` for a whole project.");

impl FromStr for LimitHolder {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.strip_prefix("project:") {
            Some(id) => id.parse().map(Self::Project),
            None => text.parse().map(Self::Subject).map_err(|rule| Invalid(format!("{rule}; a project is project:ID"))),
        }
    }
}

impl fmt::Display for LimitHolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind(), self.id())
    }
}

impl Serialize for LimitHolder {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A permission's `limit`, which each subject has to itself.
#[derive(Debug, PartialEq, Eq)]
pub struct Cap {
    /// Such as `refund.limit`.
    pub rule: String,
    /// The name of its counter. A count and a sum have one each, so that neither is read as the other.
    pub budget: String,
    pub rates: Limit,
    /// Whether it adds up amounts. Otherwise it counts requests.
    pub is_sum: bool,
    /// What the registry has a caller told who is past it.
    pub message: Option<String>,
}

impl Cap {
    /// Ends the `budget` of a sum.
    pub const OF_A_SUM: &str = "#amount";
}

/// What one request would take of its permission's limit.
#[derive(Debug, Clone, PartialEq)]
pub struct Charge {
    pub cap: Arc<Cap>,
    /// Finite and not negative, and meant as its shortest decimal form.
    pub amount: f64,
}

impl Charge {
    /// A rate that would refuse it even in an empty window.
    pub fn too_large_for(&self) -> Option<&Rate> {
        self.cap.rates.rates().iter().find(|rate| self.amount > rate.requests as f64)
    }
}

/// The amount is never NaN.
impl Eq for Charge {}
