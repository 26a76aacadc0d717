//! Durations and dates as people type them. A time with no offset is UTC, like all that we print.

use std::str::FromStr;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan};
use serde::{Serialize, Serializer};

use crate::admin::expiry::Expiry;
use crate::domain::Invalid;
use crate::domain::text::written_as_text;

/// A moment, where a bare duration counts backwards: `--since 2h` is `--since '2h ago'`.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Past(pub When);

/// A moment, where a bare duration counts forwards: `--expires 90d`.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Future(pub When);

/// Not yet tied to a clock, so that the caller can use the database's.
#[derive(Debug, Clone, Copy)]
pub enum When {
    At(Timestamp),
    /// Negative for the past.
    FromNow(Span),
    /// The midnight, in UTC, that is this many days from the last one.
    Midnight(i8),
}

impl Past {
    pub fn resolve(self, now: Timestamp) -> Timestamp {
        self.0.resolve(now)
    }
}

impl Future {
    pub fn resolve(self, now: Timestamp) -> Timestamp {
        self.0.resolve(now)
    }
}

written_as_text!(Past, "`2h`, `7d`, `yesterday`, `2027-01-31` or `2027-01-31T09:00:00Z`.");
written_as_text!(Future, "`14d`, `tomorrow`, `2027-01-31` or `2027-01-31T09:00:00Z`.");
written_as_text!(Expiry, "`12h`, `90d`, `2027-01-31`, `2027-01-31T09:00:00Z` or `never`.", expiry);

impl FromStr for Past {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        When::parse(text, Span::negate).map(Self).ok_or_else(|| {
            Invalid::new("write a duration (30m, 2h ago, 7d, 1y), yesterday, 2027-01-31 or 2027-01-31T09:00:00Z")
        })
    }
}

impl FromStr for Future {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        When::parse(text, |span| span).map(Self).ok_or_else(|| {
            Invalid::new("write a duration (12h, 90d, 2w, 6mo, 1y), tomorrow, 2027-01-31 or 2027-01-31T09:00:00Z")
        })
    }
}

impl When {
    fn parse(text: &str, direct_bare_duration: fn(Span) -> Span) -> Option<Self> {
        let text = text.trim();
        let words = text.to_ascii_lowercase();
        let when = match words.as_str() {
            "now" => Self::FromNow(Span::new()),
            "yesterday" => Self::Midnight(-1),
            "today" => Self::Midnight(0),
            "tomorrow" => Self::Midnight(1),
            _ => {
                if let Some(duration) = words.strip_prefix("in ") {
                    Self::FromNow(duration.parse().ok()?)
                } else if let Ok(span) = words.parse::<Span>() {
                    // `6M` is months to some and minutes to others.
                    if !words.starts_with('p') && text.ends_with('M') {
                        return None;
                    }
                    Self::FromNow(if span.is_negative() { span } else { direct_bare_duration(span) })
                } else {
                    Self::At(text.parse().ok().or_else(|| in_utc(text.strip_suffix(" UTC").unwrap_or(text)))?)
                }
            }
        };
        // PostgreSQL and JSON readers disagree about years before the common era.
        (when.resolve(Timestamp::now()).to_zoned_datetime(TimeZone::UTC).year() >= 1).then_some(when)
    }

    /// Stops at the ends of the calendar.
    pub fn resolve(self, now: Timestamp) -> Timestamp {
        let now = now.to_zoned_datetime(TimeZone::UTC);
        match self {
            Self::At(moment) => moment,
            Self::FromNow(span) => now.saturating_add(span).timestamp(),
            Self::Midnight(days) => {
                let day = now.saturating_add(days.days());
                day.start_of_day().unwrap_or(day).timestamp()
            }
        }
    }
}

/// As text that means the same to [`Past`] and to [`Future`].
impl Serialize for When {
    fn serialize<S: Serializer>(&self, text: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::At(moment) => text.collect_str(moment),
            Self::FromNow(span) if span.is_negative() => text.collect_str(span),
            Self::FromNow(span) => text.collect_str(&format_args!("in {span}")),
            Self::Midnight(..0) => text.serialize_str("yesterday"),
            Self::Midnight(0) => text.serialize_str("today"),
            Self::Midnight(1..) => text.serialize_str("tomorrow"),
        }
    }
}

impl Expiry {
    /// As [`expiry`] reads it. Its plain serialization is fixed, since idempotency keys have stored it.
    pub fn as_text<S: Serializer>(&self, text: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Never => text.serialize_str("never"),
            Self::At(end) => When::At(end).serialize(text),
            Self::After(span) => When::FromNow(span).serialize(text),
        }
    }
}

/// The value of `--expires`.
pub fn expiry(text: &str) -> Result<Expiry, Invalid> {
    if text.trim().eq_ignore_ascii_case("never") {
        return Ok(Expiry::Never);
    }
    match text.parse().map_err(|rule| Invalid(format!("{rule}, or never")))? {
        Future(When::FromNow(span)) => Ok(Expiry::After(span)),
        date => Ok(Expiry::At(date.resolve(Timestamp::now()))),
    }
}

pub(super) fn in_utc(text: &str) -> Option<Timestamp> {
    TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_duration_takes_its_direction_from_the_option() {
        let now = "2027-01-31T10:30:00Z".parse().unwrap();
        for (text, past, future) in [
            ("90d", "2026-11-02T10:30:00Z", "2027-05-01T10:30:00Z"),
            ("12h", "2027-01-30T22:30:00Z", "2027-01-31T22:30:00Z"),
            ("2 Weeks", "2027-01-17T10:30:00Z", "2027-02-14T10:30:00Z"),
            ("1mo", "2026-12-31T10:30:00Z", "2027-02-28T10:30:00Z"),
            ("1y", "2026-01-31T10:30:00Z", "2028-01-31T10:30:00Z"),
            ("1h30m", "2027-01-31T09:00:00Z", "2027-01-31T12:00:00Z"),
        ] {
            assert_eq!(text.parse::<Past>().unwrap().resolve(now).to_string(), past, "{text}");
            assert_eq!(text.parse::<Future>().unwrap().resolve(now).to_string(), future, "{text}");
        }
    }

    #[test]
    fn everything_else_means_the_same_to_both() {
        let now = "2027-01-31T10:30:00Z".parse().unwrap();
        for (text, moment) in [
            ("2h ago", "2027-01-31T08:30:00Z"),
            ("in 2 days", "2027-02-02T10:30:00Z"),
            (" Yesterday ", "2027-01-30T00:00:00Z"),
            ("today", "2027-01-31T00:00:00Z"),
            ("tomorrow", "2027-02-01T00:00:00Z"),
            ("now", "2027-01-31T10:30:00Z"),
            ("2027-03-01", "2027-03-01T00:00:00Z"),
            ("2027-03-01 09:15", "2027-03-01T09:15:00Z"),
            ("2027-03-01 09:15:07 UTC", "2027-03-01T09:15:07Z"),
            ("2027-03-01T09:00:00+02:00", "2027-03-01T07:00:00Z"),
        ] {
            assert_eq!(text.parse::<Past>().unwrap().resolve(now).to_string(), moment, "{text}");
            assert_eq!(text.parse::<Future>().unwrap().resolve(now).to_string(), moment, "{text}");
        }
    }

    #[test]
    fn what_could_mean_two_things_or_nothing_is_refused() {
        for text in ["", "90", "6M", "01/02/2027", "2027-02-30", "soon", "5000y", "99999999999999999999d"] {
            assert!(text.parse::<Past>().is_err(), "{text}");
        }
    }
}
