//! How a permission's conditions differ. Two expressions cannot be compared, so a changed one may go either way.

use std::collections::BTreeSet;

use super::{Change, Effect, Note, limits};
use crate::domain::access::Permission;
use crate::domain::requirement::Access;
use crate::registry::Registry;
use crate::registry::examples::Expected;
use crate::rules::Kind;
use crate::support::terminal::quoted;
use crate::tools::diagnose::examples;

/// Nothing where either side lets nobody in, since the change of access says it all.
pub fn compare(old: Option<&Access>, new: Option<&Access>) -> Vec<Note> {
    let Some((old, new)) = old.zip(new) else { return Vec::new() };
    let [old, new] = [old, new].map(|it| if let Access::Protected(needs) = it { needs.permission() } else { None });
    let note = |kind: Kind| {
        let [before, after] = [old, new].map(|permission| sources(permission, kind));
        // With no `approval_unless` every request is held, as if its condition were false.
        let [is_closed_before, is_closed_after] =
            [&before, &after].map(|it| kind == Kind::ApprovalUnless && it.is_empty());
        let effect = match (is_closed_before, is_closed_after) {
            (false, false) => Effect::of(!before.is_subset(&after), !after.is_subset(&before)),
            (true, _) => Effect::of(old.is_some_and(Permission::asks_for_approval), false),
            (false, true) => Effect::of(false, new.is_some_and(Permission::asks_for_approval)),
        };
        (before != after).then(|| (effect, format!("{}: {} -> {}", kind.field(), shown(&before), shown(&after))))
    };
    [Kind::Require, Kind::ApprovalUnless].into_iter().filter_map(note).chain(limits::compare(old, new)).collect()
}

fn sources(permission: Option<&Permission>, kind: Kind) -> BTreeSet<String> {
    permission.into_iter().flat_map(|it| it.conditions.of(kind)).map(|it| format!("`{}`", it.expression)).collect()
}

fn shown(sources: &BTreeSet<String>) -> String {
    if sources.is_empty() { "not set".to_owned() } else { Vec::from_iter(sources.iter().cloned()).join(" and ") }
}

/// The tests of either registry whose request fares differently under the other.
pub fn of_examples(old: &Registry, new: &Registry) -> Vec<Change> {
    let rank = |verdict| [Expected::Refused, Expected::Held].iter().position(|it| *it == verdict).unwrap_or(2);
    let changes = old.examples().iter().chain(new.examples()).filter_map(|example| {
        let [before, after] = [old, new].map(|registry| examples::run(registry, example));
        before.differs_from(&after).then(|| Change {
            effect: Effect::of(rank(after.verdict) > rank(before.verdict), rank(after.verdict) < rank(before.verdict)),
            what: format!("test {}", quoted(&example.name)),
            change: format!("{before} -> {after}"),
            old_operation: before.operation,
            new_operation: after.operation,
        })
    });
    changes.collect()
}
