//! What a count is made from: lines of requests that agree in every facet, with numbers in place of text.

use std::collections::HashMap;

use tokio_postgres::Row;
use tokio_postgres::types::Type;

use crate::audit::connection::{Audit, Parameters, Plan};
use crate::domain::reason::Outcome;
use crate::store::admin_error::AdminError;

/// Stands for a text: 0 for none, one of `ql3.audit_terms`, or one that a count's [`Terms`] made up.
pub(super) type Term = u32;

/// The database's numbers end below this.
pub(super) const FIRST_MADE_UP: Term = 1 << 31;

/// The values are those of `ql3.audit_terms`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Facet {
    /// Also stands for an [`Action`]'s parts.
    Action = 0,
    Project = 1,
    Subject = 2,
    Key = 3,
    Address = 4,
}

impl Facet {
    /// Those that a count reads only if it asks for them.
    pub const OPTIONAL: [Self; 4] = [Self::Project, Self::Subject, Self::Key, Self::Address];
}

/// What was asked, and what came of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Action {
    pub operation: Term,
    pub outcome: Outcome,
    /// The outcome and the first reason, with a space between them.
    pub cause: Term,
    /// The same with every reason.
    pub causes: Term,
    pub is_handshake: bool,
    /// Its number in the blocks, if it came from there.
    pub stored: Term,
}

pub(super) struct Line<'a> {
    pub action: &'a Action,
    pub project: Term,
    pub subject: Term,
    pub key: Term,
    pub address: Term,
    pub requests: i64,
    /// In microseconds.
    pub last_at: i64,
    /// Only for refusals that have no row.
    pub why: Option<&'a str>,
}

pub(super) trait Counter: Send {
    fn add(&mut self, line: &Line);
    /// How many entries it holds that only the audit's size bounds.
    fn size(&self) -> usize;
}

/// Gives numbers to the texts that have none in the database, and turns all numbers back into text.
#[derive(Default)]
pub(super) struct Terms {
    numbers: HashMap<String, Term>,
    texts: Vec<String>,
}

impl Terms {
    pub fn number(&mut self, text: &str) -> Term {
        if text.is_empty() {
            return 0;
        }
        if let Some(number) = self.numbers.get(text) {
            return *number;
        }
        let number = FIRST_MADE_UP.saturating_add(self.texts.len() as Term);
        self.numbers.insert(text.to_owned(), number);
        self.texts.push(text.to_owned());
        number
    }

    pub fn size(&self) -> usize {
        self.texts.len()
    }

    /// From a row that starts with `operation_id`, `outcome`, `reasons` and `is_handshake`.
    pub fn action(&mut self, row: &Row) -> Result<Action, AdminError> {
        let (outcome, reasons): (&str, Vec<&str>) = (row.try_get(1)?, row.try_get(2)?);
        Ok(Action {
            operation: self.number(row.try_get(0)?),
            outcome: outcome.parse()?,
            cause: self.number(&format!("{outcome} {}", reasons.first().unwrap_or(&""))),
            causes: self.number(&format!("{outcome} {}", reasons.join(" "))),
            is_handshake: row.try_get::<_, Option<bool>>(3)? == Some(true),
            stored: 0,
        })
    }

    /// The texts of each key, whose places belong to `facets`.
    pub async fn texts<const N: usize>(
        &self,
        audit: &Audit,
        facets: [Facet; N],
        keys: Vec<[Term; N]>,
    ) -> Result<Vec<[Option<String>; N]>, AdminError> {
        let mut found: Vec<[Option<String>; N]> = keys.iter().map(|_| [const { None }; N]).collect();
        for (place, facet) in facets.into_iter().enumerate() {
            let numbers: Vec<Term> = keys.iter().filter_map(|key| key.get(place).copied()).collect();
            let stored = stored_texts(audit, facet, &numbers).await?;
            for (text, number) in found.iter_mut().filter_map(|texts| texts.get_mut(place)).zip(numbers) {
                *text = match number.checked_sub(FIRST_MADE_UP) {
                    Some(index) => self.texts.get(index as usize).cloned(),
                    None => stored.get(&number).cloned(),
                };
            }
        }
        Ok(found)
    }
}

async fn stored_texts(audit: &Audit, facet: Facet, numbers: &[Term]) -> Result<HashMap<Term, String>, AdminError> {
    let mut ids: Vec<_> = numbers.iter().map(|number| number.cast_signed()).filter(|id| *id > 0).collect();
    ids.sort_unstable();
    ids.dedup();
    let mut texts = HashMap::with_capacity(ids.len());
    if !ids.is_empty() {
        let sql = "SELECT id, (SELECT term FROM ql3.term_of_id($1, id)) FROM unnest($2) id";
        let parameters: Parameters = &[(&(facet as i16), Type::INT2), (&ids, Type::INT4_ARRAY)];
        let take = |row: Row| {
            let (id, text): (i32, Option<String>) = (row.try_get(0)?, row.try_get(1)?);
            texts.extend(text.map(|text| (id.cast_unsigned(), text)));
            Ok(())
        };
        audit.each_row(Plan::InOrder, sql, parameters, take).await?;
    }
    Ok(texts)
}
