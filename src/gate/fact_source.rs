//! Where the gate gets its facts: from what it remembers of a caller, or else from a lookup.

use std::sync::Arc;

use tokio::time::Instant;

use super::Gate;
use super::aside::Aside;
use super::evaluate::FactSource;
use super::fact_cache::CacheKey;
use super::metrics::Stage;
use crate::authn::PresentedCredential;
use crate::domain::facts::{FactQuery, Facts};
use crate::domain::reason::Reason;
use crate::store::batch::Share;
use crate::store::changes::{Position, Watch};
use crate::store::pg::term::Term;

/// Serves one evaluation.
pub(super) struct CacheOrLookup<'a> {
    pub gate: &'a Gate,
    pub share: Share,
    pub may_use_cache: bool,
    pub started: Instant,
    pub found: Option<Found>,
}

/// Where the facts came from.
pub(super) struct Found {
    pub query: FactQuery,
    pub key: CacheKey,
    pub origin: Origin,
    /// The row must commit within it.
    pub term: Term,
}

#[derive(Clone, Copy)]
pub(super) enum Origin {
    Cache(Watch),
    Lookup(Position),
}

impl FactSource for CacheOrLookup<'_> {
    fn aside(&self) -> Option<Arc<Aside>> {
        Some(self.gate.aside.clone())
    }

    async fn facts(&mut self, query: FactQuery, credential: &PresentedCredential) -> Result<Facts, Reason> {
        let Gate { cache, database, metrics, .. } = self.gate;
        metrics.time(Stage::Credential, self.started);
        let key = cache.key(credential, &query);
        let (facts, origin, term) = match self.may_use_cache.then(|| cache.get(key, &query)).flatten() {
            Some((facts, watch)) => (facts, Origin::Cache(watch), database.term()),
            None => {
                let (facts, position, term) = Box::pin(self.gate.look_up(self.share, &query)).await?;
                (facts, Origin::Lookup(position), term)
            }
        };
        self.found = Some(Found { query, key, origin, term });
        Ok(facts)
    }
}

impl Gate {
    pub(super) async fn look_up(&self, share: Share, query: &FactQuery) -> Result<(Facts, Position, Term), Reason> {
        loop {
            let (term, started) = (self.database.term(), Instant::now());
            let mut found = self.lookup.facts_for(share, query.clone()).await;
            if let Some(people) = found.as_ref().ok().and_then(|(facts, _)| self.people_to_note(facts, query)) {
                found = self.lookup.note(share, people, query.clone()).await;
            }
            self.metrics.time(Stage::Lookup, started);
            // If the primary changed meanwhile, the facts may be the old one's.
            if !term.is_over() {
                let (facts, position) = found.map_err(|_| Reason::DatabaseUnavailable)?;
                return Ok((facts, position, term));
            }
        }
    }
}
