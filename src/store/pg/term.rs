//! One server's time as the primary.
//!
//! A primary that has been replaced can go on answering lookups, with stale facts. Its own commits
//! wait for a standby that has left, so it admits nothing; but a check that read its facts there
//! must not commit on the new primary instead. So a check is decided and recorded within one term.

use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct Term(CancellationToken);

impl Term {
    pub fn is_over(&self) -> bool {
        self.0.is_cancelled()
    }

    /// `None` if the term ends before `work` does, which is then dropped.
    pub async fn contain<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.0.run_until_cancelled(work).await.filter(|_| !self.is_over())
    }
}

/// The current term, with the time at which its server started.
#[derive(Default)]
pub struct Terms(Mutex<(Option<Timestamp>, Term)>);

impl Terms {
    pub fn current(&self) -> Term {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).1.clone()
    }

    /// Makes this server the primary, and says whether that is news.
    pub fn follow(&self, server_started: Timestamp) -> (Term, bool) {
        let (started, term) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let previous = started.replace(server_started);
        if previous.is_some_and(|previous| previous != server_started) {
            std::mem::take(term).0.cancel();
        }
        (term.clone(), previous != Some(server_started))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_term_ends_when_another_server_is_followed_and_not_before() {
        let terms = Terms::default();
        let (first, _) = terms.follow(Timestamp::MIN);
        assert!(!terms.follow(Timestamp::MIN).1 && !first.is_over());
        let (second, is_new) = terms.follow(Timestamp::MAX);
        assert!(is_new && first.is_over() && !second.is_over());
    }
}
