//! How a permission's `limit` differs.

use super::{Effect, Note};
use crate::domain::access::Permission;
use crate::domain::limit::Unit;

pub fn compare(old: Option<&Permission>, new: Option<&Permission>) -> Option<Note> {
    let [before, after] = [old, new].map(|permission| permission?.describe_limit());
    let [old_cap, new_cap] = [old, new].map(|permission| permission?.limit.as_deref());
    let effect = match old_cap.zip(new_cap) {
        None => Effect::of(old_cap.is_some(), new_cap.is_some()),
        Some((was, is)) => {
            let [raised, lowered] = [(was, is), (is, was)]
                .map(|(one, other)| Unit::ALL.iter().any(|unit| one.rates.most(*unit) < other.rates.most(*unit)));
            // Two amounts cannot be compared, and a new counter starts from zero.
            let is_other_sum = old.and_then(Permission::amount) != new.and_then(Permission::amount);
            Effect::of(raised || is_other_sum || was.budget != is.budget, lowered || is_other_sum)
        }
    };
    let is_new_counter = old_cap.zip(new_cap).is_some_and(|(was, is)| was.budget != is.budget);
    let anew = if is_new_counter { ", counted from zero" } else { "" };
    (before != after || is_new_counter).then(|| {
        let [before, after] = [before, after].map(|it| it.unwrap_or_else(|| "not set".to_owned()));
        (effect, format!("limit: {before} -> {after}{anew}"))
    })
}
