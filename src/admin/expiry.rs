//! When a key or a grant is to end.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::Serialize;

use crate::domain::Invalid;

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub enum Expiry {
    #[default]
    Never,
    At(Timestamp),
    /// Counted from the database's clock.
    After(Span),
}

impl Expiry {
    /// The default expiry of a key.
    pub fn for_keys() -> Self {
        Self::After(Span::new().days(90))
    }

    pub(super) fn resolve(self, start: Timestamp) -> Result<Option<Timestamp>, Invalid> {
        let end = match self {
            Self::Never => return Ok(None),
            Self::At(end) => end,
            Self::After(span) => start.to_zoned_datetime(TimeZone::UTC).checked_add(span).map_err(too_far)?.timestamp(),
        };
        // PostgreSQL keeps microseconds.
        if end.as_microsecond() <= start.as_microsecond() {
            return Err(Invalid(format!(
                "the expiry, {end:.0}, is not in the future; the database's time is {start:.0}"
            )));
        }
        Ok(Some(end))
    }

    /// A grant ends on the very second that lists and access files show.
    pub(super) fn resolve_to_the_second(self, start: Timestamp) -> Result<Option<Timestamp>, Invalid> {
        self.resolve(start)?.map_or(Self::Never, |end| Self::At(whole_second(end))).resolve(start)
    }
}

pub(super) fn whole_second(moment: Timestamp) -> Timestamp {
    Timestamp::from_second(moment.as_second()).unwrap_or(moment)
}

fn too_far(_: jiff::Error) -> Invalid {
    Invalid::new("the expiry is past the year 9999; ask for none instead")
}
