//! Counts by kind in bounded memory. `ql3.add_tallies` bounds them on disk in the same way.

use std::cmp::Reverse;
use std::collections::HashMap;

use tokio::time::Instant;

use crate::domain::unrecorded::Unrecorded;

/// Past this, all but the busiest [`KEPT_KINDS`] lose detail. The room between the two is where a new kind can prove busy.
const MAX_KINDS: usize = 1_000;
const KEPT_KINDS: usize = 500;

#[derive(Default)]
pub struct Counts(pub HashMap<Unrecorded, Count>);

#[derive(Clone, Copy)]
pub struct Count {
    pub requests: u64,
    pub first: Instant,
    pub last: Instant,
}

impl Counts {
    pub fn count(&mut self, kind: Unrecorded, now: Instant) {
        self.add(kind, Count { requests: 1, first: now, last: now });
        if self.0.len() > MAX_KINDS {
            self.fold(Unrecorded::without_caller);
            if self.0.len() > KEPT_KINDS.midpoint(MAX_KINDS) {
                self.fold(Unrecorded::cause_alone);
            }
        }
    }

    fn add(&mut self, kind: Unrecorded, more: Count) {
        let count = self.0.entry(kind).or_insert(Count { requests: 0, ..more });
        count.requests += more.requests;
        (count.first, count.last) = (count.first.min(more.first), count.last.max(more.last));
    }

    fn fold(&mut self, coarser: fn(Unrecorded) -> Unrecorded) {
        let mut all: Vec<_> = self.0.drain().collect();
        all.sort_unstable_by_key(|(_, count)| Reverse((count.requests, count.last)));
        for (place, (kind, count)) in all.into_iter().enumerate() {
            self.add(if place < KEPT_KINDS { kind } else { coarser(kind) }, count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_loses_no_request_and_crowds_out_no_busy_kind() {
        let kind = |project: &str, subject: &str| Unrecorded {
            project_id: project.to_owned(),
            subject: subject.to_owned(),
            ..Unrecorded::default()
        };
        let (mut counts, start) = (Counts::default(), Instant::now());
        for number in 0..20_000_u32 {
            let (name, now) = (number.to_string(), start + std::time::Duration::from_micros(number.into()));
            counts.count(if number < 10_000 { kind("shop", &name) } else { kind(&name, "") }, now);
            if number >= 5_000 && number % 100 == 0 {
                counts.count(kind("bank", "late"), now);
            }
            assert!(counts.0.len() <= MAX_KINDS);
        }

        let sum = |is_wanted: fn(&Unrecorded) -> bool| -> u64 {
            counts.0.iter().filter(|(kind, _)| is_wanted(kind)).map(|(_, count)| count.requests).sum()
        };
        assert_eq!((sum(|_| true), sum(|kind| kind.subject == "late")), (20_150, 150));
        assert_eq!(sum(|kind| kind.project_id == "shop"), 10_000);
    }
}
