//! The start of a path, in a form that Envoy, the gate and any backend all read alike.

use std::fmt;
use std::str::FromStr;

use crate::domain::Invalid;
use crate::registry::Route;
use crate::registry::pattern::Segment;

/// Whole segments, with no final slash.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Prefix(String);

impl Prefix {
    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = &str> {
        self.0.split('/').skip(1)
    }

    /// Whether the route's path spells it out.
    pub(super) fn starts(&self, route: &Route) -> bool {
        let mut theirs = route.path.segments().iter();
        self.segments().all(|ours| matches!(theirs.next(), Some(Segment::Literal(text)) if text == ours))
    }
}

impl FromStr for Prefix {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let prefix = Self(text.strip_suffix('/').unwrap_or(text).to_owned());
        let is_plain = |segment: &str| {
            !matches!(segment, "" | "." | "..")
                && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte))
        };
        if prefix.0.starts_with('/') && prefix.segments().all(is_plain) {
            Ok(prefix)
        } else {
            Err(Invalid::new("must be like /orders or /team/a, in ASCII letters, digits, '-', '.', '_' and '~'"))
        }
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
