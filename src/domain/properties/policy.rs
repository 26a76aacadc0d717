use proptest::prelude::*;
use proptest::sample::select;

use super::{facts, seeded};
use crate::domain::access::{ConsoleLevel, ConsoleStanding, CredentialKind, Permission, Requirement, Role};
use crate::domain::audit::{Fence, Outcome};
use crate::domain::facts::{Binding, Corrupt, Fact, GrantState, Project, ProjectState};
use crate::domain::policy::{Decision, decide};
use crate::domain::subject::SubjectType;

/// A caller with a key or an OIDC token, on a project's route.
#[derive(Debug, Clone)]
struct Case {
    permission: Permission,
    credential: CredentialKind,
    subject: SubjectType,
    project: Fact<Project>,
    binding: Fact<Binding>,
}

impl Case {
    fn decide_for(&self, requirement: &Requirement) -> Decision {
        decide(requirement, self.credential, self.subject, &facts(self.project, self.binding))
    }

    fn decide(&self) -> Decision {
        self.decide_for(&Requirement::Project(self.permission.clone()))
    }

    fn is_allowed(&self) -> bool {
        self.decide().reason.outcome() == Outcome::Allowed
    }
}

fn fact<T: std::fmt::Debug + Clone>(row: impl Strategy<Value = T>) -> impl Strategy<Value = Fact<T>> {
    prop_oneof![8 => row.prop_map(|row| Ok(Some(row))), 1 => Just(Ok(None)), 1 => Just(Err(Corrupt))]
}

fn credentials() -> impl Strategy<Value = CredentialKind> {
    use ConsoleStanding::*;
    let standings = select(vec![Writer, Reader, NotInGroups, GroupsClaimMissing, GroupsOverage]);
    prop_oneof![Just(CredentialKind::ApiKey), standings.prop_map(CredentialKind::Oidc)]
}

prop_compose! {
    fn cases()(
        lowest_role in select(Role::ALL),
        read_only in any::<bool>(),
        credential in credentials(),
        subject in select(SubjectType::ALL),
        project in fact((1..99, select(ProjectState::ALL)).prop_map(|(version, state)| Project { version, state })),
        binding in fact(
            (1..99, select(GrantState::ALL), select(Role::ALL))
                .prop_map(|(version, state, role)| Binding { version, state, role })
        ),
    ) -> Case {
        let permission = Permission { name: "p".parse().unwrap(), lowest_role, read_only };
        Case { permission, credential, subject, project, binding }
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_caller_passes_exactly_when_every_condition_holds(case in cases()) {
        let expected = match (case.project, case.binding) {
            (Ok(Some(project)), Ok(Some(binding))) => {
                let may_write = project.state == ProjectState::Active && case.subject != SubjectType::Agent;
                binding.state == GrantState::Active
                    && binding.role >= case.permission.lowest_role
                    && (case.permission.read_only || may_write)
            }
            _ => false,
        };
        prop_assert_eq!(case.is_allowed(), expected);
    }

    #[test]
    fn approval_is_asked_only_for_what_a_person_could_do(case in cases()) {
        let asks = case.decide().reason.outcome() == Outcome::ApprovalRequired;
        let as_user = Case { subject: SubjectType::User, ..case.clone() };
        prop_assert_eq!(asks, as_user.is_allowed() && !case.is_allowed());
    }

    #[test]
    fn corrupt_facts_are_an_outage_and_sound_ones_are_fenced(case in cases()) {
        let decision = case.decide();
        let is_corrupt = case.project.is_err() || case.binding.is_err();
        prop_assert_eq!(decision.reason.outcome() == Outcome::AuthorizationUnavailable, is_corrupt);
        if let (Ok(Some(project)), Ok(binding)) = (case.project, case.binding) {
            let binding_version = binding.map(|binding| binding.version);
            prop_assert_eq!(decision.fence, Fence { project_version: Some(project.version), binding_version });
        }
    }

    #[test]
    fn groups_and_static_tokens_open_no_project(case in cases(), credential in credentials()) {
        prop_assert_eq!(Case { credential, ..case.clone() }.decide(), case.decide());
        for credential in [CredentialKind::StaticToken, CredentialKind::PolicyWriteToken] {
            let with_token = Case { credential, ..case.clone() };
            prop_assert!(!with_token.is_allowed());
        }
    }

    #[test]
    fn a_console_permission_changes_the_verdict_for_keys_alone(
        case in cases(),
        level in select(vec![ConsoleLevel::Read, ConsoleLevel::Write]),
    ) {
        let with = case.decide_for(&Requirement::Console { level, keys_pass_by: Some(case.permission.clone()) });
        let without = case.decide_for(&Requirement::Console { level, keys_pass_by: None });
        if case.credential == CredentialKind::ApiKey {
            prop_assert_eq!((with, without.reason.outcome()), (case.decide(), Outcome::Denied));
        } else {
            prop_assert_eq!(with, without);
        }
    }
}
