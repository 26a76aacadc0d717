//! Who called most, on what, from where, and who was refused most.

use std::collections::HashMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::explanation;
use super::groups::{Groups, Key};
use super::lines::{Facet, Line, Term, Terms};
use crate::audit::connection::Audit;
use crate::domain::reason::{Outcome, Reason};
use crate::domain::text::Moment;
use crate::store::admin_error::AdminError;

const CALLERS: usize = 10;
const ADDRESSES: usize = 10;
const REFUSALS: usize = 20;

/// The largest first.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub(super) struct Rankings {
    callers: Vec<Caller>,
    operations: Vec<Operation>,
    /// How many there are in all.
    operation_count: i64,
    addresses: Vec<Address>,
    refusals: Vec<Refusal>,
    /// How many there are in all.
    refusal_count: i64,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Caller {
    subject: String,
    requests: i64,
    refused: i64,
    #[schemars(with = "Moment")]
    last_at: Timestamp,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Operation {
    project_id: Option<String>,
    operation_id: String,
    requests: i64,
    refused: i64,
    #[schemars(with = "Moment")]
    last_at: Timestamp,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Address {
    source_ip: String,
    requests: i64,
    #[schemars(with = "Moment")]
    last_at: Timestamp,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Refusal {
    subject: Option<String>,
    project_id: Option<String>,
    /// Empty for a request that found no route.
    operation_id: String,
    outcome: String,
    /// A reason code, or for a refusal that never has a row, its error.
    reason: String,
    meaning: String,
    requests: i64,
    /// How many of the requests have no row.
    unrecorded: i64,
    #[schemars(with = "Moment")]
    last_at: Timestamp,
}

#[derive(Default)]
pub(super) struct Ranker {
    callers: Groups,
    operations: Groups,
    addresses: Groups,
    refusals: Groups,
    /// Of each of the `refusals`, how many have no row, and why they were refused.
    unrecorded: HashMap<Key, (i64, String)>,
}

impl Ranker {
    pub const FACETS: &[Facet] = &[Facet::Project, Facet::Subject, Facet::Address];

    #[inline]
    pub fn add(&mut self, line: &Line) {
        let Line { action, project, subject, address, .. } = *line;
        if subject != 0 {
            self.callers.add([subject, 0, 0, 0], line);
        }
        if action.operation != 0 {
            self.operations.add([project, action.operation, 0, 0], line);
        }
        if address != 0 {
            self.addresses.add([address, 0, 0, 0], line);
        }
        if action.outcome != Outcome::Allowed {
            let key = [subject, project, action.operation, action.cause];
            self.refusals.add(key, line);
            if let Some(why) = line.why {
                let (requests, meaning) = self.unrecorded.entry(key).or_default();
                *requests += line.requests;
                *meaning = why.max(meaning.as_str()).to_owned();
            }
        }
    }

    pub fn size(&self) -> usize {
        self.callers.size() + self.operations.size() + self.addresses.size() + self.refusals.size()
    }

    /// Lists that many `operations`.
    pub async fn rank(
        &mut self,
        audit: &Audit,
        terms: &Terms,
        operations: usize,
        refused_first: bool,
    ) -> Result<Rankings, AdminError> {
        Ok(Rankings {
            callers: self.callers(audit, terms).await?,
            operations: self.operations(audit, terms, operations, refused_first).await?,
            operation_count: self.operations.count(),
            addresses: self.addresses(audit, terms).await?,
            refusals: self.refusals(audit, terms).await?,
            refusal_count: self.refusals.count(),
        })
    }

    async fn callers(&mut self, audit: &Audit, terms: &Terms) -> Result<Vec<Caller>, AdminError> {
        let (keys, sums) = self.callers.largest(CALLERS);
        let subjects: Vec<_> = keys.iter().map(|[subject, ..]| [*subject]).collect();
        let mut refused = vec![0; subjects.len()];
        for ([subject, ..], sum) in self.refusals.iter() {
            if let Some((_, refused)) = subjects.iter().zip(&mut refused).find(|(listed, _)| **listed == [subject]) {
                *refused += sum.requests;
            }
        }
        let found = terms.texts(audit, [Facet::Subject], subjects).await?.into_iter().zip(sums).zip(refused);
        let callers = found.map(|(([subject], sum), refused)| Caller {
            subject: subject.unwrap_or_default(),
            requests: sum.requests,
            refused,
            last_at: sum.last_at(),
        });
        Ok(callers.collect())
    }

    async fn operations(
        &mut self,
        audit: &Audit,
        terms: &Terms,
        limit: usize,
        refused_first: bool,
    ) -> Result<Vec<Operation>, AdminError> {
        let mut refused = foldhash::HashMap::<[Term; 2], i64>::default();
        for ([_, project, operation, _], sum) in self.refusals.iter() {
            *refused.entry([project, operation]).or_default() += sum.requests;
        }
        let refused = |&[project, operation, ..]: &Key| refused.get(&[project, operation]).copied().unwrap_or(0);
        let (keys, sums) = self.operations.largest_by(limit, |key| if refused_first { refused(key) } else { 0 });
        let refused: Vec<_> = keys.iter().map(refused).collect();
        let keys = keys.into_iter().map(|[project, operation, ..]| [project, operation]).collect();
        let found = terms.texts(audit, [Facet::Project, Facet::Action], keys).await?.into_iter().zip(sums).zip(refused);
        let operations = found.map(|(([project_id, operation], sum), refused)| Operation {
            project_id,
            operation_id: operation.unwrap_or_default(),
            requests: sum.requests,
            refused,
            last_at: sum.last_at(),
        });
        Ok(operations.collect())
    }

    async fn addresses(&mut self, audit: &Audit, terms: &Terms) -> Result<Vec<Address>, AdminError> {
        let (keys, sums) = self.addresses.largest(ADDRESSES);
        let keys = keys.into_iter().map(|[address, ..]| [address]).collect();
        let found = terms.texts(audit, [Facet::Address], keys).await?.into_iter().zip(sums);
        let addresses = found.map(|([address], sum)| Address {
            source_ip: address.unwrap_or_default(),
            requests: sum.requests,
            last_at: sum.last_at(),
        });
        Ok(addresses.collect())
    }

    async fn refusals(&mut self, audit: &Audit, terms: &Terms) -> Result<Vec<Refusal>, AdminError> {
        let (keys, sums) = self.refusals.largest(REFUSALS);
        let facets = [Facet::Subject, Facet::Project, Facet::Action, Facet::Action];
        let found = terms.texts(audit, facets, keys.clone()).await?.into_iter().zip(sums).zip(keys);
        let refusals = found.map(|(([subject, project_id, operation, cause], sum), key)| {
            let (outcome, reason) = cause.as_deref().and_then(|cause| cause.split_once(' ')).unwrap_or_default();
            let (unrecorded, why) = self.unrecorded.get(&key).cloned().unwrap_or_default();
            let is_coded = why.is_empty() || reason.parse::<Reason>().is_ok();
            Refusal {
                subject,
                project_id,
                operation_id: operation.unwrap_or_default(),
                outcome: outcome.to_owned(),
                reason: reason.to_owned(),
                meaning: if is_coded { explanation::meaning(reason).to_owned() } else { why },
                requests: sum.requests,
                unrecorded,
                last_at: sum.last_at(),
            }
        });
        Ok(refusals.collect())
    }
}
