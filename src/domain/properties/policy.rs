use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::{facts, identity, seeded};
use crate::domain::access::{CredentialKind, Permission, Role};
use crate::domain::approval::ApprovalRule;
use crate::domain::facts::{Corrupt, Fact, Project, ProjectState};
use crate::domain::grant::{Grant, GrantState};
use crate::domain::group::{GroupId, Groups};
use crate::domain::identity::Identity;
use crate::domain::identity::Standing;
use crate::domain::policy::{Action, Decision, Seen, decide};
use crate::domain::reason::Outcome;
use crate::domain::requirement::Requirement;
use crate::domain::subject::SubjectType;

const GROUPS: [&str; 3] = ["a", "b", "c"];

/// A caller with a key or an OIDC token, on a route of the project `p`.
#[derive(Debug, Clone)]
struct Case {
    permission: Permission,
    credential: (CredentialKind, Standing),
    subject: SubjectType,
    groups: Vec<&'static str>,
    key_project: Option<&'static str>,
    key_expires_at: Option<Timestamp>,
    project: Fact<Project>,
    grants: Result<Vec<Grant>, Corrupt>,
}

impl Case {
    fn decide_for(&self, requirement: &Requirement) -> Decision {
        let caller = Identity {
            groups: Groups::new("sso", self.groups.iter().copied()),
            key_project: self.key_project.map(|id| id.parse().unwrap()),
            key_expires_at: self.key_expires_at,
            standing: self.credential.1,
            ..identity(self.subject, self.credential.0)
        };
        let action = Action { requirement, project: Some(&"p".parse().unwrap()), barred: None, seen: Seen::AT_BEST };
        decide(&caller, action, &facts(self.project, self.grants.clone()))
    }

    fn decide(&self) -> Decision {
        self.decide_for(&Requirement::of_permission(self.permission.clone()))
    }

    fn is_enough(&self, grant: &Grant) -> bool {
        match grant.role {
            Role::Custom(_) => self.permission.also.contains(&grant.role),
            built_in => built_in >= self.permission.lowest_role,
        }
    }

    fn live_grants(&self) -> impl Iterator<Item = &Grant> {
        let is_member = |group: &GroupId| self.groups.iter().any(|name| group.id() == format!("sso:{name}"));
        self.grants.iter().flatten().filter(move |grant| {
            grant.state == GrantState::Active
                && grant.expires_at.is_none_or(|end| end.as_second() > 0)
                && grant.group.as_ref().is_none_or(is_member)
        })
    }
}

fn fact<T: std::fmt::Debug + Clone>(row: impl Strategy<Value = T>) -> impl Strategy<Value = Fact<T>> {
    prop_oneof![8 => row.prop_map(|row| Ok(Some(row))), 1 => Just(Ok(None)), 1 => Just(Err(Corrupt))]
}

fn custom_roles() -> Vec<Role> {
    ["billing", "zookeeper"].map(|name| Role::custom(name).unwrap()).into()
}

fn credentials() -> impl Strategy<Value = (CredentialKind, Standing)> {
    use Standing::*;
    let standings = select(vec![Writer, Reader, NotInGroups, GroupsClaimMissing, GroupsOverage]);
    (select(vec![CredentialKind::ApiKey, CredentialKind::SignOn, CredentialKind::Token]), standings)
}

/// The facts are read at second 0.
fn ends(seconds: std::ops::Range<i64>) -> impl Strategy<Value = Option<Timestamp>> {
    prop::option::of(seconds.prop_map(|second| Timestamp::from_second(second).unwrap()))
}

prop_compose! {
    fn grants()(
        group in prop::option::of(select(vec!["sso:a", "sso:b", "sso:c", "other:a"])),
        version in 1..99,
        state in select(GrantState::ALL),
        role in select([Role::BUILT_IN, &custom_roles()].concat()),
        expires_at in ends(-1..3),
    ) -> Grant {
        Grant { group: group.map(|id| GroupId::new(id).unwrap()), version, state, role, expires_at }
    }
}

prop_compose! {
    fn cases()(
        (lowest_role, also) in (select(Role::BUILT_IN), subsequence(custom_roles(), 0..=2)),
        (read_only, approval) in (any::<bool>(), prop::option::weighted(0.2, select(ApprovalRule::ALL))),
        credential in credentials(),
        subject in select(SubjectType::ALL),
        groups in subsequence(GROUPS.to_vec(), 0..=GROUPS.len()),
        key_project in select(vec![None, None, None, Some("p"), Some("other")]),
        key_expires_at in ends(1..4),
        project in fact((1..99, select(ProjectState::ALL)).prop_map(|(version, state)| Project { version, state })),
        grants in prop_oneof![9 => prop::collection::vec(grants(), 0..5).prop_map(Ok), 1 => Just(Err(Corrupt))],
    ) -> Case {
        let permission = Permission { name: "p".parse().unwrap(), lowest_role, also: also.into_iter().collect(), read_only, approval, approval_wait: None, conditions: Default::default(), limit: None, watching: Default::default() };
        Case { permission, credential, subject, groups, key_project, key_expires_at, project, grants }
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_caller_passes_exactly_when_every_condition_holds(case in cases()) {
        let expected = case.project.ok().flatten().is_some_and(|project| {
            let is_open = case.subject != SubjectType::Agent || case.permission.approval == Some(ApprovalRule::Never);
            let may_write = project.state == ProjectState::Active && is_open;
            case.key_project != Some("other")
                && case.live_grants().any(|grant| case.is_enough(grant))
                && (case.permission.read_only || may_write)
                && match case.permission.approval {
                    None => true,
                    Some(ApprovalRule::Agents) => ![SubjectType::Agent, SubjectType::McpClient].contains(&case.subject),
                    Some(ApprovalRule::Everyone) => false,
                    Some(ApprovalRule::Never) => true,
                }
        });
        prop_assert_eq!(case.decide().allows(), expected);
    }

    #[test]
    fn an_allow_names_the_highest_grant_and_ends_with_it_or_with_the_key(case in cases()) {
        let decision = case.decide();
        if decision.allows() {
            let grant = decision.grant().unwrap();
            prop_assert!(case.live_grants().any(|live| live == grant));
            prop_assert!(case.is_enough(grant));
            prop_assert!(case.live_grants().all(|live| live.role <= grant.role || !case.is_enough(live)));
            prop_assert_eq!(decision.versions().binding, Some(grant.version));
            prop_assert_eq!(decision.until(), [grant.expires_at, case.key_expires_at].into_iter().flatten().min());
        }
    }

    #[test]
    fn approval_is_asked_only_for_what_a_person_could_otherwise_do(case in cases()) {
        let asks = case.decide().reason().outcome() == Outcome::ApprovalRequired;
        let permission = Permission { approval: None, ..case.permission.clone() };
        let as_user = Case { subject: SubjectType::User, permission, ..case.clone() };
        prop_assert_eq!(asks, as_user.decide().allows() && !case.decide().allows());
    }

    #[test]
    fn corrupt_facts_are_an_outage_and_sound_ones_give_their_version(case in cases()) {
        let decision = Case { key_project: None, ..case.clone() }.decide();
        let is_corrupt = case.project.is_err() || case.grants.is_err();
        prop_assert_eq!(decision.reason().outcome() == Outcome::AuthorizationUnavailable, is_corrupt);
        if let (Ok(Some(project)), false) = (case.project, is_corrupt) {
            prop_assert_eq!(decision.versions().project, Some(project.version));
        }
    }

    #[test]
    fn console_standing_and_static_tokens_open_no_project(case in cases(), credential in credentials()) {
        prop_assert_eq!(Case { credential, ..case.clone() }.decide(), case.decide());
        for credential in [CredentialKind::StaticToken, CredentialKind::PolicyWriteToken] {
            let with_token = Case { credential: (credential, case.credential.1), ..case.clone() };
            prop_assert!(!with_token.decide().allows());
        }
    }

    #[test]
    fn a_console_permission_changes_the_verdict_for_keys_alone(
        case in cases(),
        writes in any::<bool>(),
    ) {
        let with = case.decide_for(&Requirement::of_console(writes, Some(case.permission.clone())));
        let without = case.decide_for(&Requirement::of_console(writes, None));
        if case.credential.0 == CredentialKind::ApiKey {
            prop_assert_eq!((with, without.reason().outcome()), (case.decide(), Outcome::Denied));
        } else {
            prop_assert_eq!(with, without);
        }
    }
}
