//! Keyset pages: a page starts after the last item of the one before, so changes made in between
//! neither repeat an item nor skip one.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::Invalid;

pub const DEFAULT_LIMIT: u16 = 100;
pub const MAX_LIMIT: u16 = 1_000;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PageRequest {
    #[serde(default = "default_limit", deserialize_with = "limit")]
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    pub limit: u16,
    /// The `next` of the page before.
    pub after: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Absent on the last page.
    pub next: Option<String>,
}

fn default_limit() -> u16 {
    DEFAULT_LIMIT
}

fn limit<'de, D: Deserializer<'de>>(number: D) -> Result<u16, D::Error> {
    let limit = u16::deserialize(number).ok().filter(|limit| (1..=MAX_LIMIT).contains(limit));
    limit.ok_or_else(|| serde::de::Error::custom(format!("must be from 1 to {MAX_LIMIT}")))
}

impl PageRequest {
    pub fn first(limit: u16) -> Self {
        Self { limit, after: None }
    }

    pub fn position<T>(&self, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Invalid> {
        let not_ours = || Invalid::new("that is not a position in this list; use the one that the page before gave");
        self.after.as_deref().map(|text| parse(text).ok_or_else(not_ours)).transpose()
    }

    /// One more than is shown, which tells whether another page follows.
    pub fn rows_to_fetch(&self) -> i64 {
        i64::from(self.limit) + 1
    }

    pub fn of<T>(&self, mut items: Vec<T>, position: impl Fn(&T) -> String) -> Page<T> {
        let more = items.len() > self.limit.into();
        items.truncate(self.limit.into());
        Page { next: items.last().filter(|_| more).map(position), items }
    }
}
