//! A plan as lines: `+` adds, `-` takes away, and `~` changes.

use std::fmt::Display;
use std::io;

use jiff::Timestamp;

use crate::admin::access::{LimitChange, Plan};
use crate::audit::query::uses::GrantUse;
use crate::cli::output;
use crate::support::plural::counted;
use crate::support::terminal::safe;

const USES_SHOWN: usize = 10;

pub fn print(plan: &Plan, uses_since: Option<Timestamp>) -> io::Result<()> {
    let mut lines: Vec<String> = plan.create_projects.iter().map(|id| format!("+ project {id}")).collect();
    lines.extend(plan.create_roles.iter().map(|role| format!("+ role {role}")));
    for change in &plan.grants {
        lines.extend(difference(&change.subject, &change.project_id, change.before, change.after));
        if let Some((uses, since)) = change.uses.as_ref().zip(uses_since) {
            lines.extend(describe_uses(uses, since).into_iter().map(|line| format!("    {line}")));
        }
    }
    let eligible = plan.eligible.iter();
    lines.extend(
        eligible.filter_map(|it| difference(&it.subject, &it.project_id, it.before.as_ref(), it.after.as_ref())),
    );
    lines.extend(plan.disable.iter().map(|subject| format!("- {subject}: disabled everywhere")));
    lines.extend(plan.limits.iter().map(|LimitChange { subject, before, after }| {
        match (before.is_none(), after.is_none()) {
            (true, _) => format!("+ limit of {subject}: {after}"),
            (_, true) => format!("- limit of {subject}: {before}"),
            _ => format!("~ limit of {subject}: {before} -> {after}"),
        }
    }));
    lines.iter().try_for_each(|line| output::line(safe(line)))
}

fn difference<T: Display>(subject: &str, project_id: &str, before: Option<T>, after: Option<T>) -> Option<String> {
    Some(match (before, after) {
        (None, Some(after)) => format!("+ {subject} in {project_id}: {after}"),
        (Some(before), None) => format!("- {subject} in {project_id}: {before}"),
        (Some(before), Some(after)) => format!("~ {subject} in {project_id}: {before} -> {after}"),
        (None, None) => return None,
    })
}

fn describe_uses(uses: &[GrantUse], since: Timestamp) -> Vec<String> {
    if uses.is_empty() {
        return vec![format!("not used since {since:.0}")];
    }
    let line = |GrantUse { subject, operation_id, requests, last_used_at, .. }: &GrantUse| {
        let (operation, requests) = (output::or_dash(operation_id.as_ref()), counted(*requests, "request"));
        format!("used by {subject} for {operation}: {requests}, the last at {last_used_at:.0}")
    };
    let more = (uses.len() > USES_SHOWN).then(|| format!("and {} more, which --json lists", uses.len() - USES_SHOWN));
    uses.iter().take(USES_SHOWN).map(line).chain(more).collect()
}
