//! Decisions that could take long are made off the thread that serves everyone else's checks.

use tokio::task::spawn_blocking;

use super::request::Request;
use super::turns::{Busy, Size, Turn, Turns};
use crate::domain::content::SHORT_BODY_BYTES;
use crate::domain::facts::Facts;
use crate::domain::identity::Identity;
use crate::domain::policy::Decision;
use crate::domain::reason::Reason;
use crate::domain::requirement::Requirement;
use crate::domain::subject::Subject;

/// One at a time, so that a parsed body is in memory only once. The gate's slots already bound how many wait.
const ONE_BY_ONE: Size = Size { turns: 1, places: 1 << 20 };

#[derive(Clone, Copy)]
pub enum Work {
    LongBody,
    /// A rule's loop. It has a queue of its own, so that a short request never waits for a long one.
    Loop,
}

/// Each subject has one request at a time in the running, so that none can keep another waiting for long.
pub struct Aside {
    long_bodies: Turns,
    loops: Turns,
}

impl Aside {
    pub fn new() -> Self {
        Self { long_bodies: Turns::new(ONE_BY_ONE, ONE_BY_ONE), loops: Turns::new(ONE_BY_ONE, ONE_BY_ONE) }
    }

    pub async fn turn(&self, work: Work, subject: &Subject) -> Result<Turn, Reason> {
        let turns = match work {
            Work::LongBody => &self.long_bodies,
            Work::Loop => &self.loops,
        };
        async { turns.join(subject)?.turn().await }.await.map_err(|Busy| Reason::Cancelled)
    }
}

impl Request {
    /// `None` if it can be decided on the spot. It may parse a short body, so ask only for a known caller.
    pub(super) fn work(&self) -> Option<Work> {
        self.line()?;
        if self.call.body.bytes.len() > SHORT_BODY_BYTES {
            return Some(Work::LongBody);
        }
        let prerequisites = self.read_intent().into_iter().flat_map(|intent| &intent.prerequisites);
        let mut permissions = prerequisites.chain([self.requirement()]).filter_map(Requirement::permission);
        permissions.any(|it| it.conditions.has_loop()).then_some(Work::Loop)
    }

    pub(super) async fn decide_aside(&self, caller: &Identity, facts: &Facts, turn: Turn) -> Result<Decision, Reason> {
        let (copy, caller, facts) = (self.clone(), caller.clone(), facts.clone());
        let deciding = spawn_blocking(move || {
            let _turn = turn;
            (copy.decide(&caller, &facts), copy)
        });
        let (decision, copy) = deciding.await.map_err(|_| Reason::Cancelled)?;
        self.keep_intent_of(copy);
        Ok(decision)
    }
}
