//! Who passes before and after, found by asking the gate's own policy about every kind of caller.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::moves::Move;
use super::{Effect, Note};
use crate::domain::access::{CredentialKind, Role};
use crate::domain::audit::Actor;
use crate::domain::facts::{Facts, Project, ProjectState};
use crate::domain::grant::{Grant, GrantState};
use crate::domain::identifier::{OperationId, ProjectId};
use crate::domain::identity::Identity;
use crate::domain::identity::Standing;
use crate::domain::policy::{self, Action, Seen};
use crate::domain::reason::Reason;
use crate::domain::requirement::{Access, Needs, Requirement};
use crate::domain::subject::{Subject, SubjectType};
use crate::mcp::Message;
use crate::registry::fields::mcp::is_name;
use crate::registry::samples::ANY;
use crate::registry::{Resolved, Route};
use crate::rules::Conditions;

const STANDINGS: [Standing; 3] = [Standing::Writer, Standing::Reader, Standing::NotInGroups];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Passage {
    Refused,
    WithApproval,
    Free,
}

/// One thing that a request can ask for: the route itself, or one call to an MCP server.
pub struct Call {
    /// Empty for the route itself.
    pub name: String,
    /// What the audit calls it under the old registry.
    pub audited_as: Option<OperationId>,
    /// `None` where nobody passes.
    pub old: Option<Access>,
    pub new: Option<Access>,
}

pub fn calls(moved: &Move) -> Vec<Call> {
    let [old, new] = [&moved.old, &moved.new].map(|side| side.as_ref().map(|found| &*found.route));
    let blocks: Vec<_> = [old, new].into_iter().flatten().filter_map(|route| route.mcp.as_ref()).collect();
    let mut messages = vec![(String::new(), Message::of_method("ping"))];
    if !blocks.is_empty() {
        let reviewed = blocks.iter().filter_map(|it| it.catalog()).flat_map(|it| it.tools()).map(|tool| &tool.name);
        let tools = blocks.iter().flat_map(|it| it.tools.keys()).chain(reviewed.filter(|name| is_name(name)));
        let tools: BTreeSet<_> = tools.map(String::as_str).chain(["*"]).collect();
        let methods = blocks.iter().flat_map(|it| it.methods.keys()).map(String::as_str);
        let methods: BTreeSet<_> = methods.chain(["resources/read", "prompts/get"]).collect();
        messages.extend(tools.iter().map(|tool| (format!("tool {tool}: "), Message::of_tool(&tool.replace('*', ANY)))));
        messages.extend(methods.iter().map(|method| (format!("{method}: "), Message::of_method(method))));
    }
    let call = |(name, message): (String, Message)| {
        let [old, new] = [old, new].map(|route| route.map(|route| demand(route, &name, &message)).unzip());
        Call { name, audited_as: old.1, old: old.0.flatten(), new: new.0.flatten() }
    };
    messages.into_iter().map(call).collect()
}

fn demand(route: &Route, name: &str, message: &Message) -> (Option<Access>, OperationId) {
    let rules = route.mcp.as_ref().filter(|_| !name.is_empty());
    let Some(demand) = rules.map(|rules| rules.demand(&route.operation, message)) else {
        return (Some(route.access.clone()), route.operation.clone());
    };
    let access = demand.permissions.map(|permissions| match permissions.first() {
        Some(&permission) => Access::Protected(Requirement::of_permission(permission.clone())),
        None => route.access.clone(),
    });
    (access, demand.operation)
}

/// As if shadow mode were off. A change of mode is a note of its own.
pub fn compare(moved: &Move) -> Vec<Note> {
    let [old_project, new_project] = [&moved.old, &moved.new].map(|side| side.as_ref()?.project.as_ref());
    let is_elsewhere = old_project.zip(new_project).is_some_and(|(old, new)| old != new);
    let describe = |side: &Option<Resolved>, access: &Option<Access>| match (side, access) {
        (None, _) => "no route".to_owned(),
        (Some(_), None) => "nobody".to_owned(),
        (Some(found), Some(access)) if found.route.shadow && (moved.old.is_none() || moved.new.is_none()) => {
            format!("anyone (SHADOW MODE); once enforced: {}", found.route.callers(access))
        }
        (Some(found), Some(access)) => found.route.callers(access),
    };
    let differs = |call: &Call| match (&moved.old, &moved.new) {
        // A removed route gets one note, and not another for each of its MCP calls.
        (_, None) => call.name.is_empty(),
        _ => without_conditions(&call.old) != without_conditions(&call.new) || (is_elsewhere && call.name.is_empty()),
    };
    let note = |call: Call| {
        let (old, new) = (describe(&moved.old, &call.old), describe(&moved.new, &call.new));
        let text = match old == new {
            true if is_elsewhere => format!("{old}, but the project is read from another part of the path"),
            true => format!("{}{old}, but its `read_only` differs", call.name),
            false => format!("{}{old} -> {new}", call.name),
        };
        (if is_elsewhere { Effect::Both } else { effect(call.old.as_ref(), call.new.as_ref()) }, text)
    };
    calls(moved).into_iter().filter(differs).map(note).collect()
}

/// Conditions and limits get notes of their own.
fn without_conditions(access: &Option<Access>) -> Option<Access> {
    let mut access = access.clone();
    if let Some(Access::Protected(requirement)) = &mut access {
        for way in &mut requirement.ways {
            if let Needs::Permission(permission) = &mut way.needs {
                (permission.conditions, permission.limit) = (Conditions::default(), None);
            }
        }
    }
    access
}

/// Whether a sample's project stands for whichever one the caller names.
pub fn is_callers_choice(project: &ProjectId) -> bool {
    project.as_str().contains(ANY)
}

fn effect(old: Option<&Access>, new: Option<&Access>) -> Effect {
    let (mut widens, mut narrows) = (false, false);
    let subjects = [SubjectType::User, SubjectType::Agent, SubjectType::McpClient].map(|it| Subject::new(it, ANY));
    let mut callers = Vec::new();
    for (subject, kind) in
        subjects.iter().flatten().flat_map(|it| CredentialKind::ALL.iter().map(move |kind| (it, *kind)))
    {
        let caller = Identity::new(Actor { subject: subject.clone(), authentication_id: "".into() }, kind);
        callers.extend(STANDINGS.map(|standing| Identity { standing, ..caller.clone() }));
    }
    let custom = [old, new].into_iter().filter_map(|access| match access? {
        Access::Protected(requirement) => Some(&requirement.permission()?.also),
        Access::Public => None,
    });
    let roles = Role::BUILT_IN.iter().chain(custom.flatten()).map(Some).chain([None]);
    for (role, state) in roles.flat_map(|role| ProjectState::ALL.iter().map(move |state| (role, *state))) {
        let grant =
            role.map(|&role| Grant { group: None, version: 1, state: GrantState::Active, role, expires_at: None });
        let facts = facts(Timestamp::UNIX_EPOCH, Some(state), grant.into_iter().collect());
        for caller in &callers {
            let [old, new] = [old, new].map(|access| passage(access, caller, None, &facts).0);
            (widens, narrows) = (widens || new > old, narrows || new < old);
        }
    }
    Effect::of(widens, narrows)
}

pub fn facts(read_at: Timestamp, project: Option<ProjectState>, grants: Box<[Grant]>) -> Facts {
    let project = Ok(project.map(|state| Project { version: 1, state }));
    Facts { read_at, key: Ok(None), subject: Ok(None), person: None, is_limited: false, project, grants: Ok(grants) }
}

/// Also returns the reason, where the policy gave one.
pub fn passage(
    access: Option<&Access>,
    caller: &Identity,
    project: Option<&ProjectId>,
    facts: &Facts,
) -> (Passage, Option<Reason>) {
    let requirement = match access {
        None => return (Passage::Refused, None),
        Some(Access::Public) => return (Passage::Free, None),
        Some(Access::Protected(requirement)) => requirement,
    };
    let decision = policy::decide(
        caller,
        Action { requirement, project, barred: None, seen: Seen::Supposed { is_waived: false } },
        facts,
    );
    let passage = match decision.allows() {
        true => Passage::Free,
        false if decision.awaits_approval() && requirement.approval().is_some() => Passage::WithApproval,
        false => Passage::Refused,
    };
    (passage, Some(decision.reason()))
}
