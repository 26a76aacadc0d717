//! The audit's packed copy, which `0003/blocks.sql` lays out and makes. It covers every row up to some moment.
//!
//! PostgreSQL takes seconds to group ten million rows. So it only hands over the columns that are asked for, and they
//! are summed here. Each row's time is kept, which makes a count over any period exact.

use std::collections::BTreeSet;

use jiff::Timestamp;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::lines::{Action, Counter, Facet, Line, Term, Terms};
use crate::audit::connection::{Audit, Parameters, Plan};
use crate::audit::event::Period;
use crate::audit::filter::{Filter, MATCHING};
use crate::audit::horizon;
use crate::store::admin_error::AdminError;

/// How many blocks the first statement of a scan reads. Each further one reads twice as many, up to the most.
const FIRST_PAGE: i64 = 4;
const LARGEST_PAGE: i64 = 512;

/// Packs the next rows, and returns how many. The last few thousand are left until they fill a block.
/// Unless it `waits`, it leaves them to whoever is packing already.
pub async fn pack(audit: &Audit, waits: bool) -> Result<i64, AdminError> {
    // New rows are dated after the packed ones, so a server's clock that is far ahead must not be believed.
    let horizon = audit.now().await?.min(Timestamp::now());
    horizon::wait_for_writers(audit).await?;
    audit.call("SELECT ql3.pack_audit($1, $2)", &[(&horizon, Type::TIMESTAMPTZ), (&waits, Type::BOOL)]).await
}

/// Brings the blocks into line with rows that have gone or come back.
pub async fn repack(audit: &Audit) -> Result<(), AdminError> {
    audit.call::<String>("SELECT ql3.repack_audit()::text", &[]).await.map(drop)
}

/// Where the blocks end, if they hold part of the filter's period and all that it asks about.
pub(super) async fn end(audit: &Audit, filter: &Filter) -> Result<Option<Timestamp>, AdminError> {
    if !filter.params.is_empty() || filter.result.is_some() || filter.hides_failed {
        return Ok(None);
    }
    let end: Option<Timestamp> =
        audit.value("SELECT (SELECT ends FROM ql3.audit_blocks ORDER BY starts DESC LIMIT 1)", &[]).await?;
    Ok(end.filter(|end| filter.period.since < Some(*end)))
}

/// What the filter asks of each of [`Facet::OPTIONAL`].
pub(super) fn texts_asked(filter: &Filter) -> [Option<String>; 4] {
    [
        filter.project.as_ref().map(ToString::to_string),
        filter.subject.as_ref().map(ToString::to_string),
        filter.key.as_ref().map(ToString::to_string),
        filter.source_ip.map(|address| address.to_canonical().to_string()),
    ]
}

/// The last `wanted` moments at which packed rows match the filter and a [`Scan::condition`], newest first.
pub(super) async fn last_times(
    audit: &Audit,
    filter: &Filter,
    condition: (&str, Parameters<'_>),
    wanted: usize,
) -> Result<Vec<Timestamp>, AdminError> {
    let max_size = wanted.saturating_sub(1);
    let scan = Scan { filter, condition, facets: &[], bucket_seconds: Some(0), max_lines: i64::MAX, max_size };
    let mut times = Times::default();
    scan.run(audit, &mut Terms::default(), &mut times).await?;
    Ok(times.0.iter().rev().take(wanted).filter_map(|time| Timestamp::from_microsecond(*time).ok()).collect())
}

#[derive(Default)]
struct Times(BTreeSet<i64>);

impl Counter for Times {
    fn add(&mut self, line: &Line) {
        self.0.insert(line.last_at);
    }

    fn size(&self) -> usize {
        self.0.len()
    }
}

/// A reading of the blocks in the filter's period, newest first.
pub(super) struct Scan<'a> {
    pub filter: &'a Filter,
    /// A further condition in SQL on the action, with its parameters from `$11`.
    pub condition: (&'a str, Parameters<'a>),
    /// The others may be given as 0.
    pub facets: &'a [Facet],
    /// No line crosses a multiple of this many seconds. With 0, each row is a line.
    pub bucket_seconds: Option<i64>,
    /// It stops before the next block once it has read more lines than this, or the counter is larger than that.
    pub max_lines: i64,
    pub max_size: usize,
}

impl Scan<'_> {
    /// If it stopped early, returns the moment since which it has read everything.
    pub async fn run(
        &self,
        audit: &Audit,
        terms: &mut Terms,
        counter: &mut impl Counter,
    ) -> Result<Option<Timestamp>, AdminError> {
        let Some(sieve) = self.sieve(audit, terms).await? else { return Ok(None) };
        let asked = sieve.asked.map(|term| term.map(Term::cast_signed));
        let facets: Vec<_> = self.facets.iter().map(|facet| *facet as i16).collect();
        let (mut period, mut page, mut lines) = (self.filter.period, FIRST_PAGE, 0);
        let mut columns = Columns::default();
        loop {
            let (mut blocks, mut oldest, mut has_stopped) = (0, period.until, false);
            let parameters: Parameters = &[
                (&period.since, Type::TIMESTAMPTZ),
                (&period.until, Type::TIMESTAMPTZ),
                (&asked.as_slice(), Type::INT4_ARRAY),
                (&facets, Type::INT2_ARRAY),
                (&self.bucket_seconds, Type::INT8),
                (&page, Type::INT8),
            ];
            let take = |block: Row| {
                has_stopped |= lines > self.max_lines || counter.size() > self.max_size;
                if !has_stopped {
                    columns.read(&block, oldest.filter(|_| blocks > 0))?;
                    columns.give(&sieve, period, counter);
                    (blocks, oldest) = (blocks + 1, Some(columns.starts));
                    lines += columns.actions.len() as i64;
                }
                Ok(())
            };
            audit.each_row(Plan::InOrder, include_str!("sql/blocks.sql"), parameters, take).await?;
            if has_stopped || blocks < page {
                return Ok(oldest.filter(|_| has_stopped));
            }
            (period.until, page) = (oldest, LARGEST_PAGE.min(page * 2));
        }
    }

    /// `None` where no line can match.
    async fn sieve(&self, audit: &Audit, terms: &mut Terms) -> Result<Option<Sieve>, AdminError> {
        let mut sieve = Sieve { actions: Vec::new(), asked: [None; 4] };
        let texts = texts_asked(self.filter);
        for (place, facet) in Facet::OPTIONAL.into_iter().enumerate() {
            let (Some(Some(text)), Some(asked)) = (texts.get(place), sieve.asked.get_mut(place)) else { continue };
            let sql = "SELECT (SELECT id FROM ql3.id_of_term($1, $2))";
            let parameters: Parameters = &[(&(facet as i16), Type::INT2), (text, Type::TEXT)];
            let Some(id) = audit.value::<Option<i32>>(sql, parameters).await? else { return Ok(None) };
            *asked = Some(id.cast_unsigned());
        }

        // The rest of the filter judges each action as it would a row.
        let (period, (condition, parameters)) = (Period::default(), self.condition);
        let rest = Filter { period, project: None, subject: None, key: None, source_ip: None, ..self.filter.clone() };
        let sql = format!("{} WHERE {MATCHING} AND {condition} ORDER BY id", include_str!("sql/actions.sql"));
        for row in rest.rows(audit, Plan::Any, &sql, parameters).await? {
            sieve.actions.resize(row.try_get::<_, i32>("id")?.cast_unsigned() as usize, None);
            sieve.actions.push(Some(Action { stored: sieve.actions.len() as Term, ..terms.action(&row)? }));
        }
        Ok((!sieve.actions.is_empty()).then_some(sieve))
    }
}

/// The filter, in the blocks' numbers.
struct Sieve {
    /// Those that match, by their number.
    actions: Vec<Option<Action>>,
    /// For each of [`Facet::OPTIONAL`].
    asked: [Option<Term>; 4],
}

/// One block, unpacked.
#[derive(Default)]
struct Columns {
    starts: Timestamp,
    actions: Vec<u64>,
    facets: [Vec<u64>; 4],
    repeats: Vec<u64>,
    steps: Vec<u64>,
    /// Empty where the lines need not be taken apart.
    other_times: Vec<u64>,
}

impl Columns {
    /// `next` is where the block after it starts, if that is known.
    fn read(&mut self, block: &Row, next: Option<Timestamp>) -> Result<(), AdminError> {
        self.starts = block.try_get("starts")?;
        let lines = block.try_get::<_, i32>("lines")?.cast_unsigned() as usize;
        let others = block.try_get::<_, i32>("others")?.cast_unsigned() as usize;
        let [projects, subjects, keys, addresses] = &mut self.facets;
        for (name, count, numbers) in [
            ("actions", lines, &mut self.actions),
            ("projects", lines, projects),
            ("subjects", lines, subjects),
            ("keys", lines, keys),
            ("addresses", lines, addresses),
            ("repeats", lines, &mut self.repeats),
            ("steps", lines, &mut self.steps),
            ("other_times", others, &mut self.other_times),
        ] {
            unpack(block.try_get::<_, Option<&[u8]>>(name)?.unwrap_or_default(), count, numbers)?;
        }
        // Blocks are found by their bounds, so wrong ones would hide rows.
        let ends: Timestamp = block.try_get("ends")?;
        let last = self.steps.iter().fold(0_u64, |sum, step| sum.wrapping_add(*step));
        let fits = self.starts.as_microsecond().checked_add_unsigned(last) == Some(ends.as_microsecond() - 1)
            && self.other_times.iter().all(|time| *time <= last)
            && next.is_none_or(|next| ends <= next);
        if fits { Ok(()) } else { Err(damaged()) }
    }

    fn give(&self, sieve: &Sieve, period: Period, counter: &mut impl Counter) {
        let bound = |moment: Option<Timestamp>, open| moment.map_or(open, Timestamp::as_microsecond);
        let (starts, period) =
            (self.starts.as_microsecond(), bound(period.since, i64::MIN)..bound(period.until, i64::MAX));
        // A line fits if the bits under the mask agree, which takes no branch for each facet.
        let [mask, asked] =
            [|_| Term::MAX, |term| term].map(|bits: fn(Term) -> Term| sieve.asked.map(|term| term.map_or(0, bits)));
        let [projects, subjects, keys, addresses] = &self.facets;
        let facets = projects.iter().zip(subjects).zip(keys.iter().zip(addresses));
        let lines = self.actions.iter().zip(facets).zip(self.repeats.iter().zip(&self.steps));
        let (mut other_times, mut last_time) = (self.other_times.as_slice(), 0_u64);
        for ((action, ((project, subject), (key, address))), (repeats, step)) in lines {
            last_time = last_time.saturating_add(*step);
            let others = other_times.split_off(..*repeats as usize).unwrap_or_default();
            let terms = [*project as Term, *subject as Term, *key as Term, *address as Term];
            let misfit =
                terms.iter().zip(mask).zip(asked).fold(0, |all, ((term, mask), asked)| all | ((term & mask) ^ asked));
            let (0, Some(Some(action))) = (misfit, sieve.actions.get(*action as usize)) else { continue };

            let [project, subject, key, address] = terms;
            let (mut time, mut requests) = (last_time, (1 + *repeats - others.len() as u64).cast_signed());
            let mut others = others.iter();
            loop {
                let last_at = starts.saturating_add_unsigned(time);
                if period.contains(&last_at) {
                    counter.add(&Line { action, project, subject, key, address, requests, last_at, why: None });
                }
                let Some(other) = others.next() else { break };
                (time, requests) = (*other, 1);
            }
        }
    }
}

fn unpack(packed: &[u8], count: usize, numbers: &mut Vec<u64>) -> Result<(), AdminError> {
    fn of_width<const WIDTH: usize>(packed: &[u8], numbers: &mut Vec<u64>) {
        let number = |bytes: &[u8; WIDTH]| bytes.iter().fold(0, |number, byte| (number << 8) | u64::from(*byte));
        numbers.extend(packed.as_chunks().0.iter().map(number));
    }
    numbers.clear();
    match packed.len().checked_div(count).unwrap_or(0) {
        0 if packed.is_empty() => numbers.resize(count, 0),
        1 => of_width::<1>(packed, numbers),
        2 => of_width::<2>(packed, numbers),
        3 => of_width::<3>(packed, numbers),
        4 => of_width::<4>(packed, numbers),
        5 => of_width::<5>(packed, numbers),
        6 => of_width::<6>(packed, numbers),
        7 => of_width::<7>(packed, numbers),
        8 => of_width::<8>(packed, numbers),
        _ => {}
    }
    if numbers.len() == count { Ok(()) } else { Err(damaged()) }
}

fn damaged() -> AdminError {
    let advice = "a block of the audit's packed copy is damaged; have the owner run TRUNCATE ql3.audit_blocks";
    AdminError::Failed(advice.to_owned())
}
