//! Which of the audit's recent callers the new registry would refuse, by the roles that they hold now.
//!
//! The audit has no path, query or list of groups. Where the answer rests on one, it is "perhaps".

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use serde::Serialize;

use super::access::{self, Call, Passage, is_callers_choice};
use super::moves::Move;
use super::{Diff, conditions, fields, issuers};
use crate::admin::AdminError;
use crate::audit::Audit;
use crate::audit::query::callers::{self, Caller, Roles};
use crate::domain::access::CredentialKind;
use crate::domain::audit::Actor;
use crate::domain::circle::Circle;
use crate::domain::group::{GroupId, Groups};
use crate::domain::identifier::{OperationId, ProjectId};
use crate::domain::identity::Identity;
use crate::domain::identity::Standing;
use crate::domain::reason::Reason;
use crate::domain::requirement::Access;
use crate::domain::subject::Subject;
use crate::registry::{Resolved, Route};

#[derive(Serialize)]
pub struct Impact {
    pub since: Timestamp,
    /// False if there were too many callers, and only the busiest were looked at.
    pub is_complete: bool,
    /// The certain ones first, and the busiest of those.
    pub refused: Vec<Refused>,
    /// Public operations that narrow. The audit knows nothing of their callers.
    pub unaudited: BTreeSet<OperationId>,
}

#[derive(Serialize)]
pub struct Refused {
    pub subject: Option<Subject>,
    pub project: Option<ProjectId>,
    pub operation: OperationId,
    pub requests: i64,
    pub last_seen: Timestamp,
    pub certain: bool,
    pub why: String,
}

/// Whether it is certain, and why.
type Loss = (bool, String);

pub async fn refused(diff: &Diff<'_>, audit: &Audit, since: Timestamp) -> Result<Impact, AdminError> {
    let narrowing = diff.changes.iter().filter(|change| change.effect.narrows());
    let narrowed: HashSet<_> = narrowing.filter_map(|change| change.old_operation.as_ref()).collect();
    let lost: HashSet<_> = diff.moves.iter().filter(|it| it.new.is_none()).filter_map(|it| it.operations().0).collect();
    let mut ways: HashMap<OperationId, Vec<(&Move, Call)>> = HashMap::new();
    let mut unaudited = BTreeSet::new();
    for moved in &diff.moves {
        let Some(Resolved { route, .. }) = &moved.old else { continue };
        let is_narrowed = narrowed.contains(&route.operation);
        if route.access == Access::Public {
            unaudited.extend(is_narrowed.then(|| route.operation.clone()));
        } else if is_narrowed || lost.contains(&route.operation) {
            for call in access::calls(moved) {
                let Some(operation) = call.audited_as.clone() else { continue };
                ways.entry(operation).or_default().push((moved, call));
            }
        }
    }
    let [old, new] = diff.sides;
    let issuers: HashMap<&str, Loss> = (issuers::compare(old, new).into_iter())
        .filter(|(_, (effect, _))| effect.narrows())
        .map(|(name, (_, text))| (name, (issuers::named(new, name).is_none(), format!("issuer {name}: {text}"))))
        .collect();

    let operations: Vec<_> = ways.keys().map(OperationId::as_str).collect();
    let (seen, is_complete) =
        callers::recent(audit, since, &operations, &Vec::from_iter(issuers.keys().copied())).await?;
    let new_projects = diff.moves.iter().filter_map(|it| it.new.as_ref()?.project.as_ref());
    let roles = Roles::read(audit, &seen, new_projects).await?;

    let mut lines = BTreeMap::new();
    for caller in seen {
        let by_route = ways.get(&caller.operation).and_then(|ways| by_any_way(&caller, ways, &roles));
        let by_issuer = caller.issuer().filter(|_| caller.was_allowed).and_then(|name| issuers.get(name)).cloned();
        let Some((certain, why)) = by_issuer.into_iter().chain(by_route).max_by_key(|loss| loss.0) else { continue };
        let Caller { subject, project, operation, requests, last_seen, .. } = caller;
        // A subject with several keys gets one line.
        let key = (!certain, subject.clone(), project.clone(), operation.clone(), why.clone());
        let line =
            lines.entry(key).or_insert(Refused { subject, project, operation, requests: 0, last_seen, certain, why });
        (line.requests, line.last_seen) = (line.requests + requests, line.last_seen.max(last_seen));
    }
    let mut refused: Vec<_> = lines.into_values().collect();
    refused.sort_by_key(|line| (!line.certain, -line.requests));
    Ok(Impact { since, is_complete, refused, unaudited })
}

/// An operation's requests may now go to several routes, and the audit does not say which this caller sent.
fn by_any_way(caller: &Caller, ways: &[(&Move, Call)], roles: &Roles) -> Option<Loss> {
    let fits = |old: &Resolved| old.project == caller.project || old.project.as_ref().is_some_and(is_callers_choice);
    let losses: Vec<_> = (ways.iter())
        .filter_map(|(moved, call)| {
            let old = moved.old.as_ref().filter(|old| fits(old))?;
            Some(by_one_way(caller, old, moved.new.as_ref(), call, roles))
        })
        .collect();
    let is_on_every_way = losses.iter().all(|loss| matches!(loss, Some((true, _))));
    let (is_certain, why) = losses.into_iter().flatten().max_by_key(|loss| loss.0)?;
    let aside = if is_certain && !is_on_every_way { ", for some of the operation's requests" } else { "" };
    Some((is_on_every_way, format!("{why}{aside}")))
}

fn by_one_way(caller: &Caller, old: &Resolved, new: Option<&Resolved>, call: &Call, roles: &Roles) -> Option<Loss> {
    let passages = |route: &Route, access: &Option<Access>, project: Option<&ProjectId>| match route.shadow {
        true => [(Passage::Free, None); 2],
        false => bounds(caller, call, access.as_ref(), project, roles),
    };
    let [(old_worst, _), (old_best, _)] = passages(&old.route, &call.old, caller.project.as_ref());
    if !(caller.was_allowed || old.route.shadow) || old_best == Passage::Refused {
        return None;
    }
    let Some(new) = new else { return Some((true, "route_not_found".to_owned())) };
    if new.route.shadow {
        return None;
    }
    let is_read = new.route.credentials.can_carry(caller.credential);
    if new.route.access != Access::Public && (caller.subject.is_none() || !is_read) {
        return Some((true, "has no good credential that the route reads".to_owned()));
    }
    let project = match &new.project {
        Some(_) if new.project == old.project => caller.project.as_ref(),
        Some(it) if is_callers_choice(it) => {
            return Some((false, "needs a role in the project that it names".to_owned()));
        }
        fixed => fixed.as_ref(),
    };
    let [(new_worst, worst_reason), (new_best, best_reason)] = passages(&new.route, &call.new, project);
    let code = |reason: Option<Reason>| reason.unwrap_or(Reason::McpCallUnlisted).to_string();
    if new_best < old_worst {
        Some((true, code(best_reason)))
    } else if new_worst < old_worst || new_best < old_best {
        Some((false, format!("{}, depending on its groups", code(worst_reason))))
    } else {
        let notes = conditions::compare(call.old.as_ref(), call.new.as_ref()).into_iter();
        let notes = notes.chain(fields::compare(&old.route, &new.route));
        // The mode was judged above, and a preflight has no row.
        let is_unknown = |text: &str| !text.starts_with("mode") && !text.starts_with("cors_preflight");
        notes.filter(|(effect, text)| effect.narrows() && is_unknown(text)).map(|(_, text)| (false, text)).next()
    }
}

/// With only the groups that the audit shows the caller to have, and with every group that could help.
fn bounds(
    caller: &Caller,
    call: &Call,
    access: Option<&Access>,
    project: Option<&ProjectId>,
    roles: &Roles,
) -> [(Passage, Option<Reason>); 2] {
    let Some(subject) = &caller.subject else {
        return [(if access == Some(&Access::Public) { Passage::Free } else { Passage::Refused }, None); 2];
    };
    let (state, grants) = roles.of(subject, project);
    let any_group: Vec<_> = grants.iter().filter_map(|grant| grant.group.clone()).collect();
    let facts = access::facts(roles.read_at, state, grants);
    let shown_standing = match &call.old {
        Some(Access::Protected(old)) if caller.was_allowed => match old.circle() {
            Some(Circle::ConsoleUsers) => Standing::Reader,
            Some(Circle::ConsoleWriters) => Standing::Writer,
            _ => Standing::NotInGroups,
        },
        _ => Standing::NotInGroups,
    };
    [(shown_standing, &caller.groups), (Standing::Writer, &any_group)].map(|(standing, groups)| {
        let mut identity =
            Identity::new(Actor { subject: subject.clone(), authentication_id: "".into() }, caller.credential);
        identity.key_project.clone_from(&caller.key_project);
        if let Some(issuer) = caller.issuer() {
            let ids = groups.iter().map(GroupId::id);
            identity.groups = Groups::new(issuer, ids.filter_map(|id| id.strip_prefix(issuer)?.strip_prefix(':')));
            (identity.credential, identity.standing) = (CredentialKind::of_token_for(subject), standing);
        }
        access::passage(access, &identity, project, &facts)
    })
}
