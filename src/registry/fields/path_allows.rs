//! `path_allows:`, which lets a route take paths that servers do not all read alike.

use serde::{Serialize, Serializer};
use serde_saphyr::Spanned;

use super::{Field, Scope};
use crate::domain::vocabulary;
use crate::registry::mapping::Text;

vocabulary!(Allowance, "an entry of `path_allows`" {
    /// Backslashes and double encoding too.
    EncodedSlash = "encoded_slash",
    Semicolon = "semicolon",
    EmptySegment = "empty_segment",
    TrailingSlash = "trailing_slash",
    /// The backend minds letter case, so a path has no reading without it.
    LetterCase = "letter_case",
});

impl Allowance {
    /// Why a path that needs this is refused.
    pub fn refusal(self) -> &'static str {
        match self {
            Self::EncodedSlash => "the path has `%2F`, a backslash or a double escape, and no route for it allows that",
            Self::Semicolon => "the path has a `;`, and no route for it allows that",
            Self::EmptySegment => "the path has `//`, and no route for it allows that",
            Self::TrailingSlash => "the path differs from its route's in the final `/`",
            Self::LetterCase => {
                "a backend that ignores letter case could read the path as that of a route with another rule"
            }
        }
    }
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct PathAllows(u8);

impl PathAllows {
    pub fn add(&mut self, allowance: Allowance) {
        self.0 |= 1 << allowance as u8;
    }

    pub fn contains(self, allowance: Allowance) -> bool {
        self.0 & (1 << allowance as u8) != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = Allowance> {
        Allowance::ALL.iter().copied().filter(move |allowance| self.contains(*allowance))
    }

    /// Every set, each after all of its subsets.
    pub fn every() -> impl Iterator<Item = Self> {
        (0..1 << Allowance::ALL.len()).map(Self)
    }
}

impl FromIterator<Allowance> for PathAllows {
    fn from_iter<I: IntoIterator<Item = Allowance>>(allowances: I) -> Self {
        let mut set = Self::default();
        allowances.into_iter().for_each(|allowance| set.add(allowance));
        set
    }
}

impl Serialize for PathAllows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl Field for PathAllows {
    const NAME: &'static str = "path_allows";
    type Written = Vec<Text>;

    fn check(written: &Spanned<Vec<Text>>, scope: &mut Scope<'_>) -> Self {
        written.value.iter().filter_map(|word| scope.mistakes.parse::<Allowance>(word)).collect()
    }
}
