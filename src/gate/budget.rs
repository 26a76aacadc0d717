//! Keeps bad credentials from filling the audit.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(60);

pub struct FailureBudget<Source> {
    per_source: u32,
    total: u32,
    window: Mutex<Option<Window<Source>>>,
}

/// Begins with the first failure after the last one ended.
struct Window<Source> {
    ends: Instant,
    spent: u32,
    /// A source is added only by spending, so `total` bounds this table too.
    spent_by: HashMap<Source, u32>,
}

impl<Source: Hash + Eq> FailureBudget<Source> {
    pub fn new(per_source: u32, total: u32) -> Self {
        Self { per_source, total, window: Mutex::new(None) }
    }

    /// Takes one row from the budget, or says how long it is until there is more.
    pub fn spend(&self, source: Source, now: Instant) -> Result<(), Duration> {
        let mut window = self.window.lock().unwrap_or_else(PoisonError::into_inner);
        window.take_if(|window| window.ends <= now);
        let window = window.get_or_insert_with(|| Window { ends: now + WINDOW, spent: 0, spent_by: HashMap::new() });
        if window.spent < self.total {
            let spent_by_source = window.spent_by.entry(source).or_default();
            if *spent_by_source < self.per_source {
                *spent_by_source += 1;
                window.spent += 1;
                return Ok(());
            }
        }
        Err(window.ends - now)
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::*;

    fn source(number: u32) -> Option<IpAddr> {
        Some(IpAddr::from(number.to_be_bytes()))
    }

    #[test]
    fn a_spent_source_waits_out_the_minute_and_costs_the_others_nothing() {
        let (budget, start) = (FailureBudget::new(2, 3), Instant::now());
        let later = start + Duration::from_secs(45);
        assert_eq!([budget.spend(source(1), start), budget.spend(source(1), start)], [Ok(()), Ok(())]);
        for _ in 0..10 {
            assert_eq!(budget.spend(source(1), later), Err(Duration::from_secs(15)));
        }
        assert_eq!(budget.spend(source(2), later), Ok(()));
        assert_eq!(budget.spend(source(1), start + WINDOW), Ok(()));
    }

    #[test]
    fn many_sources_share_the_total_and_cannot_grow_the_table() {
        let (budget, now) = (FailureBudget::new(300, 1_200), Instant::now());
        assert_eq!((0..100_000).filter(|&number| budget.spend(source(number), now).is_ok()).count(), 1_200);
        assert_eq!(budget.window.lock().unwrap().as_ref().unwrap().spent_by.len(), 1_200);
    }
}
