//! `used` in a decision. The gate guesses the answers, and the commit confirms them in the subject's turn. If a guess
//! was wrong there is no row, and the request is decided afresh with what the commit found.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use quick_cache::sync::Cache;

use super::request::Request;
use crate::domain::policy::Decision;
use crate::domain::requirement::Requirement;
use crate::domain::subject::Subject;
use crate::registry::Registry;
use crate::registry::used::full_name;
use crate::rules::{Lately, Question};
use crate::store::batch::Share;
use crate::store::permission_uses::{Assumed, Found, Uses};

const MAX_SUBJECTS: usize = 10_000;
const MAX_REMEMBERED_QUESTIONS: usize = 8;

/// What commits last found of each subject. It only makes guesses better.
pub struct Guesses(Cache<Share, Arc<Lately>>);

impl Guesses {
    pub fn new() -> Self {
        Self(Cache::new(MAX_SUBJECTS))
    }
}

/// The answers that one request is decided on.
pub struct Assumptions {
    guesses: Option<Arc<Guesses>>,
    /// Once read, this changes only between decisions, so that the commit confirms what the decision saw.
    fixed: Mutex<Option<Arc<Lately>>>,
}

impl Assumptions {
    pub(super) fn guessing(guesses: Arc<Guesses>) -> Self {
        Self { guesses: Some(guesses), fixed: Mutex::default() }
    }

    pub fn given(lately: Lately) -> Self {
        Self { guesses: None, fixed: Mutex::new(Some(lately.into())) }
    }

    pub(super) fn of(&self, subject: &Subject) -> Arc<Lately> {
        let guess = || self.guesses.as_ref().and_then(|it| it.0.get(&Share::of(subject))).unwrap_or_default();
        self.fixed().get_or_insert_with(guess).clone()
    }

    fn fixed(&self) -> MutexGuard<'_, Option<Arc<Lately>>> {
        self.fixed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Request {
    /// Those of every permission that it needs.
    fn questions(&self) -> impl Iterator<Item = &Question> {
        questions_of(self.requirement()).chain(self.prerequisites().flat_map(questions_of))
    }

    fn prerequisites(&self) -> impl Iterator<Item = &Requirement> {
        self.intent().into_iter().flat_map(|intent| &intent.prerequisites)
    }

    /// What the commit must confirm and note. `None` where that is nothing.
    pub fn uses(&self, registry: &Registry, subject: &Subject, decision: &Decision) -> Option<Box<Uses>> {
        if registry.watched().is_empty() {
            return None;
        }
        decision.grant()?;
        let could_pass = (decision.allows() || decision.awaits_approval()) && !self.is_handshake();
        let noted = self.requirement().permission().filter(|_| could_pass).and_then(|it| it.watching.get().cloned());
        let was_asked = decision.conditions().iter().any(|it| !it.condition.expression.questions().is_empty())
            || self.prerequisites().flat_map(questions_of).next().is_some();
        let mut assumed = Vec::new();
        if let Some(lately) = self.assumptions.as_ref().filter(|_| was_asked).map(|it| it.of(subject)) {
            // The registry watches whatever its routes ask about.
            assumed.extend(self.questions().filter_map(|question| {
                let name = full_name(self.resolved.route.service.as_deref(), &question.permission);
                let permission = registry.watched().get(&name)?.clone();
                Some(Assumed { permission, within: question.within, was_used: lately.answer(question) })
            }));
        }
        (noted.is_some() || !assumed.is_empty()).then(|| Box::new(Uses { noted, assumed }))
    }

    /// Takes what the database found for each question, for the next decision.
    pub fn learn(&self, subject: &Subject, found: &[Found]) {
        let Some(assumptions) = &self.assumptions else { return };
        let answered = |wanted: fn(&Found) -> bool| {
            self.questions().zip(found).filter(move |(_, found)| wanted(found)).map(|(question, _)| question.clone())
        };
        let earlier = assumptions.of(subject);
        let of_others = earlier.used.iter().filter(|question| self.questions().all(|asked| asked != *question));
        let used: Vec<_> = answered(|it| *it == Found::Used).chain(of_others.cloned()).collect();
        if let Some(guesses) = &assumptions.guesses {
            let used = used.iter().take(MAX_REMEMBERED_QUESTIONS).cloned().collect();
            guesses.0.insert(Share::of(subject), Lately { used, unknown: Vec::new() }.into());
        }
        let unknown = answered(|it| matches!(it, Found::InDoubt | Found::NotWatched)).collect();
        *assumptions.fixed() = Some(Lately { used, unknown }.into());
    }
}

fn questions_of(requirement: &Requirement) -> impl Iterator<Item = &Question> {
    requirement.permission().into_iter().flat_map(|it| it.conditions.questions())
}
