//! A row, in a sentence.

use crate::audit::event::Event;
use crate::domain::reason::{Outcome, Reason};

pub fn of(event: &Event) -> String {
    let when = format!("{:.0}", event.occurred_at);
    let who = event.subject().unwrap_or_else(|| "an unidentified caller".to_owned());
    let place = event.project_id.as_ref().map(|project| format!(" in project {project}")).unwrap_or_default();
    let why = event.reasons.iter().map(|code| meaning(code)).collect::<Vec<_>>().join(", and ");
    let (verdict, aside) = match (event.outcome == Outcome::Allowed.as_str(), event.enforced) {
        (true, _) => ("was allowed", ""),
        (false, true) => ("was refused", ""),
        (false, false) => ("would have been refused", "; shadow mode let the request pass"),
    };
    format!("At {when}, {who} {verdict} {}{place} because {why}{aside}.", event.action())
}

/// A clause that can follow "because".
pub fn meaning(reason_code: &str) -> &'static str {
    reason_code.parse().map_or("of a reason that only a newer Tollbook knows", Reason::meaning)
}
