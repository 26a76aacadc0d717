//! Would the gate still admit an open request? The same policy answers, on fresh facts and today's registry.

use std::borrow::Cow;
use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::ticket::{Admitted, Ticket};
use crate::authn::Recalled;
use crate::config::serve::Mode;
use crate::domain::access::{Permission, Role};
use crate::domain::approval::ApprovalRule;
use crate::domain::carrier::Carrier;
use crate::domain::facts::Facts;
use crate::domain::identifier::ProjectId;
use crate::domain::identity::Identity;
use crate::domain::issuer::Issuer;
use crate::domain::policy::{self, Action, Decision, Seen};
use crate::domain::reason::{Outcome, Reason};
use crate::domain::requirement::{Access, Requirement};
use crate::domain::result::{Cause, Closing};
use crate::domain::subject::Subject;
use crate::gate::check::Check;
use crate::gate::request::as_taken_by;
use crate::gate::{Gate, Rules, is_enforced};
use crate::mcp::{Ask, Message};
use crate::registry::Route;
use crate::rules::{Kind, Variable};
use crate::store::batch::Share;
use crate::store::changes::Watch;

/// What an admission rested on, beside its caller.
#[derive(Serialize, Deserialize)]
pub struct Basis {
    /// An MCP message's method, and what it asked for.
    message: Option<(Option<String>, Ask)>,
    is_approved: bool,
    role: Option<Role>,
    /// The arguments are not kept, so a condition can only be seen to be the same.
    conditions: Vec<[u8; 8]>,
    /// Nor is the token, so the same goes for how its issuer's entry reads it.
    readings: Vec<[u8; 8]>,
    /// Where the credential was.
    carriers: Vec<Carrier>,
}

pub(super) enum Verdict {
    Holds(Confirmed),
    Lost(Closing),
    /// The database did not say.
    Unknown,
}

pub(super) struct Confirmed {
    watch: Option<Watch>,
    rules: Weak<Rules>,
    /// When the key or the grant ends.
    pub ends: Option<Instant>,
}

/// What a request needs under one registry.
struct Demand<'r> {
    route: Option<&'r Route>,
    project: Option<&'r ProjectId>,
    requirements: Vec<Requirement>,
}

impl Basis {
    pub(in crate::gate) fn of(
        request: &Check,
        caller: &Identity,
        facts: &Facts,
        decision: &Decision,
        is_approved: bool,
    ) -> Self {
        let (intent, role) = (request.intent(), decision.grant().map(|grant| grant.role));
        let (caller, project) =
            (as_taken_by(Some(&*request.resolved.route), caller), request.resolved.project.as_ref());
        let requirements = intent.iter().flat_map(|intent| &intent.prerequisites).chain([request.requirement()]);
        let (headers, peer) = (&*request.call.headers, request.call.peer.as_deref());
        Self {
            message: intent.and_then(|intent| intent.asked.clone()),
            is_approved,
            role,
            conditions: requirements.flat_map(|it| conditions(&caller, it, project, facts, is_approved)).collect(),
            readings: readings(&caller.actor.subject, issuers_of(&request.rules)),
            carriers: request.resolved.route.credentials.that_carried(&request.offered, headers, peer),
        }
    }

    /// For want of the registry that admitted it: the role that the caller had.
    fn same_role(&self) -> Option<Requirement> {
        let (role, name) = (self.role?, "followed".parse().ok()?);
        let lowest_role = if role >= Role::Viewer { role } else { Role::Owner };
        let permission = Permission::plain(name, lowest_role, true);
        let permission = Permission { also: [role].into(), approval: Some(ApprovalRule::Never), ..permission };
        Some(Requirement::of_permission(permission))
    }

    /// Whether the route would still find this caller's credential, and read it as it did.
    fn check_credential(&self, caller: &Recalled, route: &Route, issuers: &[Issuer]) -> Result<(), Closing> {
        if !self.carriers.iter().any(|it| route.credentials.has(it)) {
            return Err(Reason::CredentialMissing.into());
        }
        let is_token = caller.token_ends().is_some();
        if is_token && readings(&caller.subject, issuers).iter().any(|it| !self.readings.contains(it)) {
            return Err(Closing::Other(Cause::RuleChanged));
        }
        Ok(())
    }

    fn requirements(&self, route: &Route) -> Result<Vec<Requirement>, Reason> {
        let Access::Protected(own) = &route.access else { return Ok(Vec::new()) };
        let mut requirements = vec![own.clone()];
        if let Some((rules, (method, ask))) = route.mcp.as_ref().zip(self.message.as_ref()) {
            let message = Message::outline(method.clone(), ask.clone());
            let needed = rules.demand(&route.operation, &message).permissions.ok_or(Reason::McpCallUnlisted)?;
            requirements.extend(needed.into_iter().cloned().map(Requirement::of_permission));
        }
        Ok(requirements)
    }
}

fn issuers_of(rules: &Rules) -> &[Issuer] {
    rules.authenticator.oidc().map_or(&[][..], |it| it.issuers())
}

fn digest(text: String) -> Option<[u8; 8]> {
    Sha256::digest(text).first_chunk().copied()
}

/// A digest of what the subject's entry takes from a token, and another of what it takes for the person who caps it.
fn readings(subject: &Subject, issuers: &[Issuer]) -> Vec<[u8; 8]> {
    let Some(own) = issuers.iter().find(|it| subject.is_named_by(&it.name, it.subject_type)) else {
        return Vec::new();
    };
    let read_by = |entry: &Issuer| {
        let Issuer { name, url, tokens, subject_claim, groups_claim, applies_access, .. } = entry;
        let person_claim = entry.person_claim();
        digest(format!("{name} {url} {tokens:?} {applies_access} {subject_claim:?} {person_claim:?} {groups_claim:?}"))
    };
    [Some(own), own.acted_for(issuers).ok().flatten()].into_iter().flatten().filter_map(read_by).collect()
}

/// A digest of each condition that this caller's right rests on, together with the role if they read that.
fn conditions(
    caller: &Identity,
    requirement: &Requirement,
    project: Option<&ProjectId>,
    facts: &Facts,
    is_approved: bool,
) -> Vec<[u8; 8]> {
    let Some(conditions) = requirement.permission().map(|it| &it.conditions).filter(|it| !it.is_empty()) else {
        return Vec::new();
    };
    let action = Action { requirement, project, barred: None, seen: Seen::Supposed { is_waived: false } };
    let unwaived = policy::decide(caller, action, facts);
    let role = unwaived.grant().map(|grant| grant.role).filter(|_| conditions.reads(Variable::Role));
    let needed = conditions.all().iter().filter(|condition| match condition.kind {
        Kind::Require => true,
        Kind::ApprovalUnless => unwaived.awaits_approval() && !is_approved,
        Kind::Amount => false,
    });
    let texts = needed.map(|it| format!("{} {role:?} {}", it.kind.field(), it.expression.source()));
    texts.filter_map(digest).collect()
}

impl Confirmed {
    pub fn still_holds(&self, gate: &Gate, rules: &Arc<Rules>, now: Instant) -> bool {
        self.watch.is_some_and(|watch| gate.changes.is_unchanged(watch))
            && self.rules.as_ptr() == Arc::as_ptr(rules)
            && self.ends.is_none_or(|end| now < end)
    }
}

impl Gate {
    pub(super) async fn evaluate_again(&self, ticket: &Ticket, rules: &Arc<Rules>) -> Verdict {
        match self.confirm_right(ticket, rules).await {
            Ok(confirmed) => Verdict::Holds(confirmed),
            Err(Closing::Refused(reason))
                if matches!(
                    reason.outcome(),
                    Outcome::AuthenticationUnavailable | Outcome::AuthorizationUnavailable
                ) =>
            {
                Verdict::Unknown
            }
            Err(closing) => Verdict::Lost(closing),
        }
    }

    /// By today's registry, since a reload takes a route into shadow mode and out of it.
    pub(super) fn enforces(&self, ticket: &Ticket, rules: &Rules) -> bool {
        if ticket.is_newer_than(rules) {
            return ticket.enforced;
        }
        // During a rollout, the gate that admitted it may have another mode than this one.
        let mode = if ticket.enforced { Mode::Enforce } else { self.settings.mode };
        is_enforced(mode, rules.registry.route_for(&ticket.line()).as_deref())
    }

    async fn confirm_right(&self, ticket: &Ticket, rules: &Arc<Rules>) -> Result<Confirmed, Closing> {
        // What shadow mode passed despite a refusal has no right to confirm.
        let Admitted { basis, caller, project, .. } =
            ticket.admitted.as_ref().ok_or(Closing::Other(Cause::RuleChanged))?;
        let resolved = (!ticket.is_newer_than(rules)).then(|| rules.registry.resolve(&ticket.line())).transpose();
        let resolved = resolved.map_err(|_| Closing::Other(Cause::RouteRemoved))?;
        let (demand, caller) = match &resolved {
            Some(resolved) => {
                let (route, issuers) = (&*resolved.route, issuers_of(rules));
                let (project, requirements) = (resolved.project.as_ref(), basis.requirements(route)?);
                if route.access == Access::Public {
                    return Ok(Confirmed { watch: None, rules: Arc::downgrade(rules), ends: None });
                }
                let caller = caller.under(issuers, route.mcp_resource().map(|it| it.audience()))?;
                basis.check_credential(&caller, route, issuers)?;
                (Demand { route: Some(route), project, requirements }, Cow::Owned(caller))
            }
            None => {
                let requirements = basis.same_role().filter(|_| project.is_some()).into_iter().collect();
                (Demand { route: None, project: project.as_ref(), requirements }, Cow::Borrowed(caller))
            }
        };

        let query = caller.query(demand.project);
        let (facts, position, _) = self.look_up(Share::OPEN_REQUESTS, &query).await?;
        let (now, identity) = (Instant::now(), caller.confirm(&facts)?);
        let after = |end: Timestamp, now: Timestamp| Duration::try_from(end.duration_since(now)).unwrap_or_default();
        let by_database = demand.judge(&identity, &facts, basis)?.map(|end| after(end, facts.read_at));
        let token_ends =
            caller.token_ends().filter(|_| demand.route.is_some_and(|route| route.close_at_token_expiry.0));
        let by_token = token_ends.map(|end| after(end, Timestamp::now()));
        if by_token == Some(Duration::ZERO) {
            return Err(Reason::TokenExpired.into());
        }
        Ok(Confirmed {
            watch: self.changes.watch(position, &identity.actor.subject, facts.acts_for().map(|it| &it.person), &query),
            rules: Arc::downgrade(rules),
            ends: by_database.into_iter().chain(by_token).min().and_then(|left| now.checked_add(left)),
        })
    }
}

impl Demand<'_> {
    /// Returns when the key or a grant ends.
    fn judge(&self, caller: &Identity, facts: &Facts, basis: &Basis) -> Result<Option<Timestamp>, Closing> {
        let (caller, mut until) = (as_taken_by(self.route, caller), caller.key_expires_at);
        for requirement in &self.requirements {
            let action = Action { requirement, project: self.project, barred: None, seen: Seen::AT_BEST };
            let decision = policy::decide(&caller, action, facts);
            let passes = decision.allows() || (decision.awaits_approval() && basis.is_approved);
            if !passes {
                return Err(decision.reason().into());
            }
            let conditions = conditions(&caller, requirement, self.project, facts, basis.is_approved);
            if conditions.iter().any(|it| !basis.conditions.contains(it)) {
                return Err(Closing::Other(Cause::RuleChanged));
            }
            until = until.into_iter().chain(decision.until()).min();
        }
        Ok(until)
    }
}
