//! Every kind of caller against every built-in route, so that widened access shows in a diff.

use std::fmt::Write;

use jiff::Timestamp;

use super::Registry;
use crate::domain::access::{CredentialKind, Role};
use crate::domain::facts::{Facts, Project, ProjectState};
use crate::domain::grant::{Grant, GrantState};
use crate::domain::group::Groups;
use crate::domain::identity::Identity;
use crate::domain::identity::Standing;
use crate::domain::policy::{Action, Seen, decide};
use crate::domain::properties::{facts, identity};
use crate::domain::reason::{Outcome, Reason};
use crate::domain::requirement::Access;
use crate::domain::subject::SubjectType;

const TABLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/registry/tests/access_matrix.txt");

const PROJECT: &str = "this";

const MARKS: [(Reason, char); 16] = [
    (Reason::RoleGrant, 'R'),
    (Reason::ConsoleGroup, 'G'),
    (Reason::StaticToken, 'S'),
    (Reason::PolicyWriteToken, 'W'),
    (Reason::AgentActionRequiresApproval, '?'),
    (Reason::CredentialKindRefused, '.'),
    (Reason::GroupNotAllowed, 'g'),
    (Reason::GroupsClaimMissing, 'c'),
    (Reason::GroupsOverage, 'o'),
    (Reason::WriteGroupRequired, 'w'),
    (Reason::ProjectNotFound, 'n'),
    (Reason::SubjectUnbound, 'u'),
    (Reason::GrantExpired, 'e'),
    (Reason::KeyOutsideProject, 'k'),
    (Reason::ProjectArchived, 'a'),
    (Reason::PermissionMissing, 'm'),
];

const CREDENTIALS: [(&str, CredentialKind, Standing); 8] = [
    ("static token", CredentialKind::StaticToken, Standing::NotInGroups),
    ("policy-write token", CredentialKind::PolicyWriteToken, Standing::NotInGroups),
    ("API key", CredentialKind::ApiKey, Standing::NotInGroups),
    ("OIDC, may write", CredentialKind::SignOn, Standing::Writer),
    ("OIDC, may not write", CredentialKind::SignOn, Standing::Reader),
    ("OIDC, in no allowed group", CredentialKind::SignOn, Standing::NotInGroups),
    ("OIDC, no groups claim", CredentialKind::SignOn, Standing::GroupsClaimMissing),
    ("OIDC, too many groups", CredentialKind::SignOn, Standing::GroupsOverage),
];

#[test]
fn access_is_what_the_committed_table_says() {
    let rendered = render(&Registry::load(None).unwrap());
    if std::env::var_os("UPDATE_ACCESS_MATRIX").is_some() {
        std::fs::write(TABLE, &rendered).unwrap();
        panic!("the table was rewritten; review its diff, and run again without UPDATE_ACCESS_MATRIX");
    }
    let committed = std::fs::read_to_string(TABLE).unwrap();
    let hint = "access changed; if that is meant, run this test with UPDATE_ACCESS_MATRIX=1";
    for (number, (now, before)) in (1..).zip(rendered.lines().zip(committed.lines())) {
        assert_eq!(now, before, "line {number}: {hint}");
    }
    assert_eq!(rendered.lines().count(), committed.lines().count(), "{hint}");
}

fn render(registry: &Registry) -> String {
    let mut text = "Who may call the built-in routes. Written by access_matrix.rs.\n\n".to_owned();
    text += "A capital letter passes; every other mark is a 403.\n   P  public\n";
    for (reason, mark) in MARKS {
        writeln!(text, "{mark:>4}  {reason}").unwrap();
    }
    text += "\nRoutes\n";
    for (number, route) in (1..).zip(registry.routes()) {
        writeln!(text, "{number:>4}  {:<22}{:<8}{}", route.operation, route.method, route.path).unwrap();
    }
    text += "\nPermissions\n";
    let mut permissions: Vec<_> = registry.permissions.iter().collect();
    permissions.sort_by_key(|permission| (permission.lowest_role, &permission.name));
    for permission in permissions {
        let read_only = if permission.read_only { " (read-only)" } else { "" };
        writeln!(text, "      {:<10}{}{read_only}", permission.lowest_role, permission.name).unwrap();
    }

    let numbers: String = (1..=registry.routes().len()).map(|number| format!("{number:>3}")).collect();
    let row = |standing: &str, caller: &Identity, facts: &Facts| {
        let marks = registry.routes().iter().map(|route| format!("{:>3}", mark(&route.access, caller, facts)));
        format!("  {standing:<38}{}\n", marks.collect::<String>())
    };
    for (name, credential, of_groups) in CREDENTIALS {
        for subject in subjects(credential) {
            writeln!(text, "\n{:<40}{numbers}", format!("{name}: {subject}")).unwrap();
            for (standing, facts) in standings() {
                text += &row(&standing, &Identity { standing: of_groups, ..identity(subject, credential) }, &facts);
            }
        }
    }
    let active = Ok(Some(Project { version: 1, state: ProjectState::Active }));
    for (name, caller, standings) in conditional_callers() {
        writeln!(text, "\n{name:<40}{numbers}").unwrap();
        for (standing, grants) in standings {
            text += &row(standing, &caller, &facts(active, Ok(grants)));
        }
    }
    text
}

fn subjects(credential: CredentialKind) -> Vec<SubjectType> {
    match credential {
        CredentialKind::StaticToken | CredentialKind::PolicyWriteToken => vec![SubjectType::System],
        _ => SubjectType::ALL.iter().copied().filter(|subject| subject.can_hold_credentials()).collect(),
    }
}

fn standings() -> Vec<(String, Facts)> {
    let binding = |state, role| vec![Grant { group: None, version: 1, state, role, expires_at: None }];
    let mut bindings = vec![("unbound", vec![]), ("revoked owner", binding(GrantState::Revoked, Role::Owner))];
    bindings.extend(Role::BUILT_IN.iter().map(|role| (role.as_str(), binding(GrantState::Active, *role))));

    let mut standings = vec![("no such project".to_owned(), facts(Ok(None), Ok(vec![])))];
    for &state in ProjectState::ALL {
        let project = Ok(Some(Project { version: 1, state }));
        standings.extend(
            bindings.iter().map(|(name, rows)| (format!("{state} project, {name}"), facts(project, Ok(rows.clone())))),
        );
    }
    standings
}

type Standings = Vec<(&'static str, Vec<Grant>)>;

/// Groups, grants that end and keys for one project. The facts are read at the epoch.
fn conditional_callers() -> Vec<(&'static str, Identity, Standings)> {
    let own = |role| Grant { group: None, version: 1, state: GrantState::Active, role, expires_at: None };
    let of = |group: &str, role| Grant { group: Some(group.parse().unwrap()), ..own(role) };
    let ending = |second, grant| Grant { expires_at: Some(Timestamp::from_second(second).unwrap()), ..grant };
    let ops = |role| of("group:sso:ops", role);
    let through_groups = vec![
        ("ops is viewer", vec![ops(Role::Viewer)]),
        ("ops is operator", vec![ops(Role::Operator)]),
        ("ops was owner, and is revoked", vec![Grant { state: GrantState::Revoked, ..ops(Role::Owner) }]),
        ("ops is owner for a second more", vec![ending(1, ops(Role::Owner))]),
        ("ops was owner until now", vec![ending(0, ops(Role::Owner))]),
        ("another group is owner", vec![of("group:sso:finance", Role::Owner)]),
        ("another issuer's ops is owner", vec![of("group:partner:ops", Role::Owner)]),
        ("viewer, and ops is operator", vec![own(Role::Viewer), ops(Role::Operator)]),
        ("operator, and ops is viewer", vec![own(Role::Operator), ops(Role::Viewer)]),
        ("owner until now, and ops is viewer", vec![ending(0, own(Role::Owner)), ops(Role::Viewer)]),
    ];
    let of_a_key = vec![
        ("owner", vec![own(Role::Owner)]),
        ("owner for a second more", vec![ending(1, own(Role::Owner))]),
        ("owner until now", vec![ending(0, own(Role::Owner))]),
        ("ops is owner", vec![ops(Role::Owner)]),
    ];
    let in_ops = |kind| Identity { groups: Groups::new("sso", ["ops"]), ..identity(kind, CredentialKind::SignOn) };
    let key_for = |project: &str| Identity {
        key_project: Some(project.parse().unwrap()),
        ..identity(SubjectType::ApiApp, CredentialKind::ApiKey)
    };
    vec![
        ("OIDC, in the group ops: user", in_ops(SubjectType::User), through_groups.clone()),
        ("OIDC, in the group ops: agent", in_ops(SubjectType::Agent), through_groups),
        ("API key for this project: api_app", key_for(PROJECT), of_a_key.clone()),
        ("API key for another project: api_app", key_for("another"), of_a_key),
    ]
}

fn mark(access: &Access, caller: &Identity, facts: &Facts) -> char {
    let Access::Protected(requirement) = access else { return 'P' };
    let reason = decide(
        caller,
        Action { requirement, project: Some(&PROJECT.parse().unwrap()), barred: None, seen: Seen::AT_BEST },
        facts,
    )
    .reason();
    let (_, mark) = MARKS.into_iter().find(|(known, _)| *known == reason).unwrap();
    assert_eq!(mark.is_ascii_uppercase(), reason.outcome() == Outcome::Allowed, "{reason}");
    mark
}
