//! What a new registry changes about who can do what.
//!
//! It compares requests, not lines: a new route can take requests from an old one whose text has not changed.

mod access;
pub mod callers;
mod conditions;
mod fields;
mod issuers;
mod limits;
mod moves;

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;

pub(super) use self::access::facts;
use self::moves::Move;
use crate::domain::identifier::OperationId;
use crate::domain::vocabulary;
use crate::registry::Registry;
use crate::support::plural::counted;

vocabulary!(Effect, "an effect" {
    Widens = "widens",
    /// It admits some that were refused, and refuses some that were admitted.
    Both = "both",
    Narrows = "narrows",
    Neither = "neither",
});

impl Effect {
    fn of(widens: bool, narrows: bool) -> Self {
        match (widens, narrows) {
            (true, true) => Self::Both,
            (true, false) => Self::Widens,
            (false, true) => Self::Narrows,
            (false, false) => Self::Neither,
        }
    }

    pub fn widens(self) -> bool {
        matches!(self, Self::Widens | Self::Both)
    }

    pub fn narrows(self) -> bool {
        matches!(self, Self::Narrows | Self::Both)
    }
}

/// One difference, in words.
type Note = (Effect, String);

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Change {
    pub effect: Effect,
    /// Some of the requests that it concerns, or the issuer.
    pub what: String,
    pub old_operation: Option<OperationId>,
    pub new_operation: Option<OperationId>,
    pub change: String,
}

#[derive(Clone, Copy)]
pub struct Side<'r> {
    pub registry: &'r Registry,
    /// Where its relative file names start.
    pub directory: &'r Path,
}

pub struct Diff<'r> {
    /// Those that widen come first.
    pub changes: Vec<Change>,
    sides: [Side<'r>; 2],
    /// Those that change nothing are here too.
    moves: Vec<Move>,
}

impl<'r> Diff<'r> {
    pub fn new(old: Side<'r>, new: Side<'r>) -> anyhow::Result<Self> {
        let (mut changes, mut all_moves) = (Vec::new(), Vec::new());
        for (issuer, (effect, change)) in issuers::compare(old, new) {
            changes.push(Change::about(format!("issuer {issuer}"), effect, change));
        }
        for context in moves::contexts(old.registry, new.registry) {
            let found = moves::find(old.registry, new.registry, &context)?;
            // Each new service would otherwise list every route of the files with no service.
            let (hidden, shown): (Vec<_>, Vec<_>) =
                found.iter().partition(|it| context.gains_a_service() && it.new.is_none());
            if !hidden.is_empty() {
                let routes: HashSet<_> = hidden.iter().map(|it| it.operations()).collect();
                let change = format!("no longer sees {} of the files with no service", counted(routes.len(), "route"));
                changes.push(Change::about(context.label.clone(), Effect::Narrows, change));
            }
            changes.extend(shown.into_iter().flat_map(|it| changes_of(it, &context.label)));
            all_moves.extend(found);
        }
        changes.extend(conditions::of_examples(old.registry, new.registry));
        let mut seen = HashSet::new();
        changes.retain(|change| seen.insert(change.clone()));
        changes.sort_by_key(|change| change.effect);
        Ok(Self { changes, sides: [old, new], moves: all_moves })
    }
}

impl Change {
    fn about(what: String, effect: Effect, change: String) -> Self {
        Self { effect, what, old_operation: None, new_operation: None, change }
    }
}

fn changes_of(moved: &Move, context: &str) -> Vec<Change> {
    let mut notes = access::compare(moved);
    for call in access::calls(moved).into_iter().filter(|call| call.old != call.new) {
        let of_call = conditions::compare(call.old.as_ref(), call.new.as_ref());
        notes.extend(of_call.into_iter().map(|(effect, text)| (effect, format!("{}{text}", call.name))));
    }
    if let (Some(old), Some(new)) = (&moved.old, &moved.new) {
        notes.extend(fields::compare(&old.route, &new.route));
        if notes.is_empty() && old.route.operation != new.route.operation {
            notes.push((Effect::Neither, "only the operation differs".to_owned()));
        }
    }
    let (old_operation, new_operation) = moved.operations();
    let what = if context.is_empty() { moved.requests() } else { format!("{} ({context})", moved.requests()) };
    let template = Change { old_operation, new_operation, ..Change::about(what, Effect::Neither, String::new()) };
    notes.into_iter().map(|(effect, change)| Change { effect, change, ..template.clone() }).collect()
}

#[cfg(test)]
mod tests;
