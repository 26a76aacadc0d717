//! Comparing the packed copy with the rows. No seal covers it, and a change to it would hide a row from searches.
//!
//! Each side adds up a hash of each row's time and facets, by day. The hash has a random key, so nobody can make two
//! sums agree. A row's facets are worked out here again, because the database's functions are what is in doubt.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use serde_json::Value;
use tokio_postgres::Row;

use super::blocks::{self, Scan};
use super::lines::{Counter, Facet, Line, Term, Terms};
use crate::audit::connection::{Audit, Plan};
use crate::audit::event::{Event, Period};
use crate::audit::filter::Filter;
use crate::store::admin_error::AdminError;

const DAY: i64 = 24 * 60 * 60 * 1_000_000;
const ACTIONS: &str = "SELECT id, (term::ql3.audit_action).* FROM ql3.audit_terms WHERE facet = 0";
const OTHER_TERMS: &str = "SELECT id, facet, term FROM ql3.audit_terms WHERE facet > 0";

pub struct PackedCheck {
    period: Period,
    key: RandomState,
    /// For each day, the rows' sum less the copy's.
    balance: Mutex<BTreeMap<i64, u64>>,
}

impl PackedCheck {
    /// `None` if no row of the period is packed.
    pub async fn start(audit: &Audit, period: Period) -> Result<Option<Self>, AdminError> {
        let end = blocks::end(audit, &Filter::during(period)).await?;
        Ok(end.map(|end| Self { period: period.ending_by(end), key: RandomState::new(), balance: Mutex::default() }))
    }

    /// Must be given each of the period's rows once.
    pub fn add_row(&self, row: &Event) {
        if Some(row.occurred_at) >= self.period.until {
            return;
        }
        let details = row.details.as_ref().and_then(|it| serde_json::from_str::<Value>(it.get()).ok());
        let detail = |path| details.as_ref().and_then(|it| it.pointer(path));
        let text = |path| detail(path).and_then(Value::as_str);
        let subject = row.subject();
        let key = match row.authentication_id.as_deref().and_then(|id| id.strip_prefix("api_credential:")) {
            Some(versioned) => versioned.rsplit_once(':').map(|(id, _)| id),
            None => text("/refused/key").or_else(|| text("/change/credential_id")),
        };
        let texts = [
            row.project_id.as_deref(),
            subject.as_deref().or_else(|| text("/refused/subject")),
            key,
            text("/source_ip"),
        ];
        let action = self.action(&row.operation_id, &row.outcome, &row.reasons, row.enforced, detail("/mcp"));
        self.add(row.occurred_at.as_microsecond(), action, texts.map(|text| self.term(text.unwrap_or_default())), 1);
    }

    /// Reads the copy, and returns the first to the last day on which it differs, and how.
    pub async fn finish(&self, audit: &Audit) -> Result<Option<(Period, String)>, AdminError> {
        match self.compare(audit).await {
            // A copy that makes no sense is one more finding, and must not cost the others.
            Err(AdminError::Failed(cause)) => Ok(Some((self.period, format!("could not be read ({cause})")))),
            compared => Ok(compared?.map(|days| (days, "is not as the rows are".to_owned()))),
        }
    }

    async fn compare(&self, audit: &Audit) -> Result<Option<Period>, AdminError> {
        let mut copy = Packed { check: self, hashes: Default::default() };
        let [actions, terms @ ..] = &mut copy.hashes;
        let take_action = |row: Row| {
            let (reasons, mcp): (Vec<String>, Option<Value>) = (row.try_get("reasons")?, row.try_get("mcp")?);
            let (operation, outcome) = (row.try_get("operation_id")?, row.try_get("outcome")?);
            let hash = self.action(operation, outcome, &reasons, row.try_get("enforced")?, mcp.as_ref());
            actions.insert(row.try_get::<_, i32>("id")?.cast_unsigned(), hash);
            Ok(())
        };
        audit.each_row(Plan::Any, ACTIONS, &[], take_action).await?;
        let take_term = |row: Row| {
            let (id, facet): (i32, i16) = (row.try_get(0)?, row.try_get(1)?);
            if let Some(hashes) = terms.get_mut(facet.unsigned_abs() as usize - 1) {
                hashes.insert(id.cast_unsigned(), self.term(row.try_get(2)?));
            }
            Ok(())
        };
        audit.each_row(Plan::Any, OTHER_TERMS, &[], take_term).await?;
        // A search looks for only one of a text's numbers.
        for hashes in terms {
            let mut seen = HashSet::new();
            hashes.retain(|_, hash| seen.insert(*hash));
        }

        let scan = Scan {
            filter: &Filter::during(self.period),
            condition: ("true", &[]),
            facets: &Facet::OPTIONAL,
            bucket_seconds: Some(0),
            max_lines: i64::MAX,
            max_size: usize::MAX,
        };
        scan.run(audit, &mut Terms::default(), &mut copy).await?;
        let mut balance = self.balance.lock().unwrap_or_else(PoisonError::into_inner);
        balance.retain(|_, sum| *sum != 0);
        let start_of = |day: i64| Timestamp::from_microsecond(day * DAY).ok();
        let days = balance.keys().next().zip(balance.keys().next_back());
        Ok(days.map(|(first, last)| Period { since: start_of(*first), until: start_of(last + 1) }))
    }

    fn action(&self, operation: &str, outcome: &str, reasons: &[String], enforced: bool, mcp: Option<&Value>) -> u64 {
        self.key.hash_one((operation, outcome, reasons, enforced, mcp.filter(|it| !it.is_null())))
    }

    fn term(&self, text: &str) -> u64 {
        match text {
            "" => 0,
            // As the packer stores it.
            _ if text.contains('\n') => self.key.hash_one(text.replace('\n', "\r")),
            _ => self.key.hash_one(text),
        }
    }

    fn add(&self, time: i64, action: u64, terms: [u64; 4], rows: i64) {
        let hash = self.key.hash_one((time, action, terms)).wrapping_mul(rows.cast_unsigned());
        let mut balance = self.balance.lock().unwrap_or_else(PoisonError::into_inner);
        let sum = balance.entry(time.div_euclid(DAY)).or_default();
        *sum = sum.wrapping_add(hash);
    }
}

struct Packed<'a> {
    check: &'a PackedCheck,
    /// For each [`Facet`], those of its terms.
    hashes: [HashMap<Term, u64>; 5],
}

impl Counter for Packed<'_> {
    fn add(&mut self, line: &Line) {
        let hash =
            |facet: Facet, term| self.hashes.get(facet as usize).and_then(|it| it.get(&term)).map_or(0, |it| *it);
        let terms = [
            hash(Facet::Project, line.project),
            hash(Facet::Subject, line.subject),
            hash(Facet::Key, line.key),
            hash(Facet::Address, line.address),
        ];
        self.check.add(line.last_at, hash(Facet::Action, line.action.stored), terms, -line.requests);
    }

    fn size(&self) -> usize {
        0
    }
}
