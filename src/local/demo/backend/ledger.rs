//! Usage records, and exact sums of them.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const MOST_RECORDS: usize = 50_000;

#[derive(Default)]
pub struct Ledger {
    records: BTreeMap<Source, Counters<i64>>,
    /// The start of the latest window that was dropped to make room.
    dropped_through: Option<Timestamp>,
}

/// Who used what, where and when. The time comes first, so that the oldest record sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Source {
    pub window_start: Timestamp,
    pub window_end: Timestamp,
    pub dataplane: String,
    pub team: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub user: String,
    pub model: String,
}

/// A record holds `i64`s. Sums are `i128`s, which no number of records here can overflow.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters<N: Default> {
    pub spent_micro_usd: N,
    pub input_tokens: N,
    pub output_tokens: N,
    pub cache_read_tokens: N,
    pub cache_write_5m_tokens: N,
    pub cache_write_1h_tokens: N,
}

impl Ledger {
    /// A record that is sent again replaces itself, so a retried batch counts once.
    pub fn record(&mut self, source: Source, counters: Counters<i64>) {
        self.records.insert(source, counters);
        if self.records.len() > MOST_RECORDS
            && let Some((oldest, _)) = self.records.pop_first()
        {
            self.dropped_through = self.dropped_through.max(Some(oldest.window_start));
        }
    }

    /// The records whose window starts in `period`, oldest first.
    pub fn during(&self, period: &Range<Timestamp>) -> impl Iterator<Item = (&Source, &Counters<i64>)> {
        self.records.iter().filter(|(source, _)| period.contains(&source.window_start))
    }

    pub fn is_incomplete_since(&self, start: Timestamp) -> bool {
        self.dropped_through.is_some_and(|dropped| dropped >= start)
    }
}

impl Counters<i64> {
    pub fn values(&self) -> [i64; 6] {
        [
            self.spent_micro_usd,
            self.input_tokens,
            self.output_tokens,
            self.cache_read_tokens,
            self.cache_write_5m_tokens,
            self.cache_write_1h_tokens,
        ]
    }
}

impl Counters<i128> {
    pub fn add(&mut self, record: &Counters<i64>) {
        self.spent_micro_usd += i128::from(record.spent_micro_usd);
        self.input_tokens += i128::from(record.input_tokens);
        self.output_tokens += i128::from(record.output_tokens);
        self.cache_read_tokens += i128::from(record.cache_read_tokens);
        self.cache_write_5m_tokens += i128::from(record.cache_write_5m_tokens);
        self.cache_write_1h_tokens += i128::from(record.cache_write_1h_tokens);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: usize) -> Timestamp {
        Timestamp::from_second(second.try_into().unwrap()).unwrap()
    }

    #[test]
    fn a_full_ledger_drops_its_oldest_record_and_says_so() {
        let mut ledger = Ledger::default();
        for second in 0..=MOST_RECORDS {
            assert!(!ledger.is_incomplete_since(at(0)));
            let source = Source {
                window_start: at(second),
                window_end: at(second + 1),
                dataplane: "node".into(),
                team: "team".into(),
                user: String::new(),
                model: "model".into(),
            };
            ledger.record(source, Counters::default());
        }
        assert_eq!(ledger.during(&(at(0)..Timestamp::MAX)).count(), MOST_RECORDS);
        assert!(ledger.is_incomplete_since(at(0)));
        assert!(!ledger.is_incomplete_since(at(1)));
    }
}
