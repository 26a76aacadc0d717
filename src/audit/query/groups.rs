//! Sums of lines by some of their terms.

use std::cmp::Reverse;
use std::mem;

use foldhash::HashMap;
use jiff::Timestamp;

use super::lines::{FIRST_MADE_UP, Line, Term};

/// Sums are kept in pages of cells where they can be, which is several times quicker than a map.
const PAGE_CELLS: usize = 512;
/// For the pages and the tables that find them.
const MAX_PAGED_BYTES: usize = 24 << 20;
/// Each sum is a wait for memory. The waits overlap only in a short loop, so this many are added together.
const BATCH: usize = 256;

/// Places that are not needed hold 0.
pub(super) type Key = [Term; 4];

/// Ordered as a ranking is: by requests, and then by the latest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sum {
    pub requests: i64,
    last_at: i64,
}

impl Sum {
    const NONE: Self = Self { requests: 0, last_at: i64::MIN };

    fn add(&mut self, more: Self) {
        *self = Self { requests: self.requests + more.requests, last_at: self.last_at.max(more.last_at) };
    }

    pub fn last_at(self) -> Timestamp {
        Timestamp::from_microsecond(self.last_at).unwrap_or_default()
    }
}

/// A [`Sum`] in half the room, since among a million subjects the time goes to waiting for memory.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Cell(u64);

impl Cell {
    const EMPTY: Self = Self(0);
    /// Its sum no longer fits, and is in the map.
    const MOVED: Self = Self(u64::MAX << Self::COUNT_BITS);
    /// The rest reach from 1970 to 2112.
    const COUNT_BITS: u32 = 12;
    const MAX_COUNT: u64 = (1 << Self::COUNT_BITS) - 1;

    fn plus(self, more: Sum) -> Option<Self> {
        let requests = (self.0 & Self::MAX_COUNT).saturating_add(more.requests.cast_unsigned());
        let last_at = (self.0 >> Self::COUNT_BITS).max(more.last_at.cast_unsigned());
        (requests <= Self::MAX_COUNT && last_at < Self::MOVED.0 >> Self::COUNT_BITS)
            .then_some(Self(last_at << Self::COUNT_BITS | requests))
    }

    fn sum(self) -> Option<Sum> {
        let (requests, last_at) = (self.0 & Self::MAX_COUNT, self.0 >> Self::COUNT_BITS);
        (requests > 0).then_some(Sum { requests: requests.cast_signed(), last_at: last_at.cast_signed() })
    }
}

type Page = Option<Box<[Cell; PAGE_CELLS]>>;

#[derive(Default)]
pub(super) struct Groups {
    /// For keys of one term, and then for those of a term and each made-up one, such as an operation.
    tables: Vec<Vec<Page>>,
    paged_bytes: usize,
    map: HashMap<Key, Sum>,
    batch: Vec<(Key, Sum)>,
}

impl Groups {
    #[inline(always)]
    pub fn add(&mut self, key: Key, line: &Line) {
        self.batch.push((key, Sum { requests: line.requests, last_at: line.last_at }));
        if self.batch.len() == BATCH {
            self.add_batch();
        }
    }

    #[inline(never)]
    fn add_batch(&mut self) {
        let mut batch = mem::take(&mut self.batch);
        for (key, more) in batch.drain(..) {
            if let Some(cell) = self.cell(key)
                && let Some(sum) = cell.plus(more)
            {
                *cell = sum;
            } else {
                self.add_slowly(key, more);
            }
        }
        self.batch = batch;
    }

    #[inline(always)]
    fn cell(&mut self, key: Key) -> Option<&mut Cell> {
        let (table, term) = place(key)?;
        self.tables.get_mut(table)?.get_mut(term / PAGE_CELLS)?.as_mut()?.get_mut(term % PAGE_CELLS)
    }

    #[inline(never)]
    fn add_slowly(&mut self, key: Key, mut more: Sum) {
        if self.cell(key).is_none() {
            self.add_page(key);
        }
        if let Some(cell) = self.cell(key) {
            let before = mem::replace(cell, cell.plus(more).unwrap_or(Cell::MOVED));
            if *cell != Cell::MOVED {
                return;
            }
            more.add(before.sum().unwrap_or(Sum::NONE));
        }
        self.map.entry(key).or_insert(Sum::NONE).add(more);
    }

    /// Room only runs out, so a key that once got no page never does.
    fn add_page(&mut self, key: Key) -> Option<()> {
        let (table, term) = place(key)?;
        let (tables, pages) = (self.tables.len().max(table + 1), self.tables.get(table).map_or(0, Vec::len));
        let length = pages.max(term / PAGE_CELLS + 1);
        let bytes = (tables - self.tables.len()) * size_of::<Vec<Page>>()
            + (length - pages) * size_of::<Page>()
            + size_of::<[Cell; PAGE_CELLS]>();
        self.paged_bytes = Some(self.paged_bytes + bytes).filter(|bytes| *bytes <= MAX_PAGED_BYTES)?;
        self.tables.resize_with(tables, Vec::new);
        let pages = self.tables.get_mut(table)?;
        pages.resize(length, None);
        *pages.get_mut(term / PAGE_CELLS)? = Some(Box::new([Cell::EMPTY; PAGE_CELLS]));
        Some(())
    }

    /// See [`Counter::size`](super::lines::Counter::size).
    pub fn size(&self) -> usize {
        self.map.len()
    }

    pub fn count(&mut self) -> i64 {
        self.iter().count() as i64
    }

    pub fn iter(&mut self) -> impl Iterator<Item = (Key, Sum)> {
        self.add_batch();
        let tables = self.tables.iter().zip([0].into_iter().chain(FIRST_MADE_UP..));
        let pages = tables.flat_map(|(pages, second)| {
            pages
                .iter()
                .enumerate()
                .filter_map(move |(number, page)| Some((page.as_ref()?, number * PAGE_CELLS, second)))
        });
        let paged = pages.flat_map(|(page, start, second)| {
            page.iter().zip(start..).filter_map(move |(cell, term)| Some(([term as Term, second, 0, 0], cell.sum()?)))
        });
        paged.chain(self.map.iter().map(|(key, sum)| (*key, *sum)))
    }

    /// The largest first.
    pub fn largest(&mut self, limit: usize) -> (Vec<Key>, Vec<Sum>) {
        self.largest_by(limit, |_| 0)
    }

    /// By `rank`, and then by size. It never holds much more than `limit` groups.
    pub fn largest_by(&mut self, limit: usize, rank: impl Fn(&Key) -> i64) -> (Vec<Key>, Vec<Sum>) {
        let (mut kept, mut least) = (Vec::new(), None);
        for (key, sum) in self.iter() {
            let entry = Reverse((rank(&key), sum, key));
            if least.is_none_or(|least| entry < least) {
                kept.push(entry);
            }
            if kept.len() > limit.saturating_mul(2) {
                least = Some(*kept.select_nth_unstable(limit).1);
                kept.truncate(limit);
            }
        }
        kept.sort_unstable();
        kept.into_iter().take(limit).map(|Reverse((_, sum, key))| (key, sum)).unzip()
    }
}

/// A key's table, and its place among that table's cells.
#[inline(always)]
fn place(key: Key) -> Option<(usize, usize)> {
    match key {
        [term @ ..FIRST_MADE_UP, 0, 0, 0] => Some((0, term as usize)),
        [term @ ..FIRST_MADE_UP, second @ (FIRST_MADE_UP..), 0, 0] => {
            Some(((second - FIRST_MADE_UP) as usize + 1, term as usize))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::super::lines::Action;
    use super::*;
    use crate::domain::reason::Outcome;

    #[test]
    fn sums_are_exact_whether_they_fit_a_cell_outgrow_it_or_find_no_room() {
        let outcome = Outcome::Allowed;
        let action = Action { operation: 0, outcome, cause: 0, causes: 0, is_handshake: false, stored: 0 };
        let (mut groups, mut expected) = (Groups::default(), BTreeMap::new());
        let mut seed = 1_u64;
        let mut draw = |below: usize| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as usize % below
        };
        let latest = (Cell::MOVED.0 >> Cell::COUNT_BITS).cast_signed();
        for _ in 0..40_000 {
            let term = [draw(2_000), draw(8_000) * PAGE_CELLS, (1 << 31) - 2 + draw(4)][draw(3)] as Term;
            let second = [0, 0, 0, 7, FIRST_MADE_UP, FIRST_MADE_UP + 1, Term::MAX][draw(7)];
            let key = [term, second, Term::from(draw(20) == 0), 0];
            let requests = [1, 1, 1, 2_047, 4_095, 1 << 40][draw(6)];
            let last_at =
                [draw(1 << 30) as i64, draw(3) as i64 - 1, latest - 1 + draw(3) as i64][draw(20).saturating_sub(17)];
            groups.add(
                key,
                &Line { action: &action, project: 0, subject: 0, key: 0, address: 0, requests, last_at, why: None },
            );
            expected.entry(key).or_insert(Sum::NONE).add(Sum { requests, last_at });
        }

        assert!(groups.paged_bytes > MAX_PAGED_BYTES - 8_192);
        let mut found = Vec::from_iter(groups.iter());
        found.sort_unstable();
        assert!(found == Vec::from_iter(expected));
    }
}
