//! Reads the lines of `ql3.write_counters`, which say what a batch has left of each limit.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Write;
use crate::domain::limit::{Charge, Rate, Unit};
use crate::domain::quota::{Counted, Quota};

pub struct Counters<'a> {
    /// The database's time, in seconds since 1970, and about when that was here.
    moment: f64,
    heard_at: Instant,
    by_name: HashMap<&'a str, Line<'a>>,
}

struct Line<'a> {
    counted_at: Timestamp,
    rates: &'a str,
    left: &'a str,
}

impl<'a> Counters<'a> {
    pub fn read(text: &'a str) -> Option<Self> {
        let mut lines = text.split('\n');
        let moment = lines.next()?.parse().ok()?;
        let named = lines.map(|line| {
            let mut fields = line.splitn(4, '\t');
            let counted_at = Timestamp::from_second(fields.next()?.parse::<f64>().ok()? as i64).ok()?;
            let (rates, left) = (fields.next()?, fields.next()?);
            Some((fields.next()?, Line { counted_at, rates, left }))
        });
        Some(Self { moment, heard_at: Instant::now(), by_name: named.collect::<Option<_>>()? })
    }

    pub fn quotas_of(&self, Write { event, conditions }: &Write) -> Vec<Quota> {
        let mut quotas = Vec::new();
        let Some(subject) = event.actor.as_ref().map(|actor| actor.subject.to_string()) else { return quotas };
        if conditions.is_limited {
            quotas.extend(self.windows(&subject, Counted::Subject, 1.0));
            if let Some(project) = &event.project {
                quotas.extend(self.windows(&format!("project:{project}"), Counted::Project, 1.0));
            }
        }
        if let Some(Charge { cap, amount }) = &conditions.charge {
            quotas.extend(self.windows(
                &format!("{subject}\t{}", cap.budget),
                Counted::Permission(cap.clone()),
                *amount,
            ));
        }
        quotas
    }

    fn windows(&self, name: &str, of: Counted, asked: f64) -> impl Iterator<Item = Quota> {
        let items = |array: &'a str| array.trim_matches(['{', '}']).split(',');
        let windows = self.by_name.get(name).into_iter().flat_map(move |line| {
            Unit::ALL.iter().zip(items(line.rates).zip(items(line.left))).map(|window| (line.counted_at, window))
        });
        windows.filter_map(move |(counted_at, (&unit, (requests, left)))| {
            let rate = Rate { requests: requests.parse().ok()?, unit };
            let (began, ends) = unit.window_at(counted_at)?;
            let resets_in = Duration::try_from_secs_f64(ends.as_second() as f64 - self.moment).ok()?;
            let (window, resets_at) =
                (ends.duration_since(began).unsigned_abs(), self.heard_at.checked_add(resets_in)?);
            Some(Quota { of: of.clone(), rate, left: left.parse().ok()?, asked, window, resets_at })
        })
    }
}
