//! Who calls in a scenario. Most callers exist for one command, so that its effect can be told apart.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;

use super::{RUNS, ruled, short_or_long};
use crate::support::*;

/// Only the noisy neighbours and their one good caller ask for it, and only through Envoy.
pub const NOISY_PROJECT: &str = "noise";
const SECRET: [u8; 32] = [7; 32];

#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    pub subject: String,
    pub path: String,
    pub bearer: String,
    /// Makes the request a POST.
    pub body: Option<String>,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Good,
    /// The change of this number takes its access away, or gives it.
    Changing(usize),
    /// Its only grant, of this number, ends by itself.
    Temporary(usize),
    /// Its token no longer lists the group that has the role.
    OutOfGroup,
    /// It has no role, or a wrong secret.
    Unwelcome,
    Limited,
    /// Its permission limits the sum of its amounts.
    Paying,
    /// Once it has been admitted as `Reading`, it is refused as `Sending`.
    Reading,
    Sending,
    /// Each of its requests needs an approval.
    Held,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChangeKind {
    RevokeKey,
    RotateKey,
    DisableSubject,
    RevokeRole,
    RevokeGroupRole,
    LimitToNothing,
    GrantRole,
    EnableSubject,
}

impl ChangeKind {
    pub fn of(change: usize) -> Self {
        use ChangeKind::*;
        [RevokeKey, RevokeGroupRole, RotateKey, GrantRole, DisableSubject, LimitToNothing, RevokeRole, EnableSubject]
            [change % 8]
    }

    pub fn gives_access(self) -> bool {
        matches!(self, Self::GrantRole | Self::EnableSubject)
    }
}

/// A subject that may have `requests` admitted in each window.
pub struct Limit {
    pub name: &'static str,
    pub requests: usize,
    pub unit: &'static str,
    pub seconds: i64,
}

/// The second window is long enough to span a fault, which might lose its count.
pub fn limits() -> [Limit; 2] {
    [
        Limit { name: "by-the-second", requests: 2, unit: "s", seconds: 1 },
        Limit { name: "by-the-minute", requests: short_or_long(4, 200), unit: "min", seconds: 60 },
    ]
}

/// How many changes, temporary grants and approvals are prepared for: more than there is time to make.
pub fn supply() -> [usize; 3] {
    [600, 100, 200].map(|count| count * short_or_long(1, 10))
}

/// In one statement, where the commands would take four runs for each. A key must exist already,
/// to take the pepper's fingerprint from.
pub async fn create(postgres: &Postgres) {
    let entry = |kind: &str, name: &str, project: &str, role: Option<&str>| json!({"kind": kind, "name": name, "digest": digest(name), "project": project, "role": role, "state": "active"});
    let [changes, grants, approvals] = supply();
    let changing = (0..changes).map(|change| {
        let (name, kind) = (changing_name(change), ChangeKind::of(change));
        let mut entry = entry("api_app", &name, &name, (kind != ChangeKind::GrantRole).then_some("viewer"));
        entry["by_group"] = (kind == ChangeKind::RevokeGroupRole).into();
        if kind == ChangeKind::EnableSubject {
            entry["state"] = "disabled".into();
        }
        entry
    });
    let entries: serde_json::Value = changing
        .chain((0..grants).map(|grant| entry("api_app", &format!("temporary-{grant}"), "default", None)))
        .chain((0..=approvals).map(|agent| entry("agent", &format!("agent-{agent}"), "default", Some("operator"))))
        .chain(limits().map(|limit| entry("api_app", limit.name, "default", Some("viewer"))))
        .chain(ruled::PLAN_PROGRAMS.map(|name| entry("api_app", name, ruled::PLAN_PROJECT, Some("viewer"))))
        .chain([
            entry("api_app", "no-role", "default", None),
            entry("api_app", "neighbour", NOISY_PROJECT, Some("viewer")),
            entry("agent", "impatient", NOISY_PROJECT, Some("operator")),
        ])
        .collect();
    let sql = "
        WITH c AS (SELECT * FROM jsonb_to_recordset($1)
                   AS c (kind text, name text, digest text, project text, role text, state text, by_group boolean)),
        subjects AS (INSERT INTO ql3.identity_subjects (subject_type, subject_id, state) SELECT kind, name, state FROM c),
        projects AS (INSERT INTO ql3.projects (project_id) SELECT DISTINCT project FROM c WHERE project <> 'default'),
        roles AS (
            INSERT INTO ql3.project_role_bindings (project_id, subject_type, subject_id, version, state, role)
            SELECT project, kind, name, 1, 'active', role FROM c WHERE role IS NOT NULL),
        groups AS (
            INSERT INTO ql3.group_role_bindings (project_id, group_id, version, state, role)
            SELECT project, 'sso:' || name, 1, 'active', role FROM c WHERE by_group)
        INSERT INTO ql3.api_credentials
            (credential_id, version, state, subject_type, subject_id, secret_digest, pepper_fingerprint)
        SELECT name, 1, 'active', kind, name, digest, (SELECT min(pepper_fingerprint) FROM ql3.api_credentials) FROM c";
    postgres.column::<String>(sql, &[&entries]).await;
}

impl Caller {
    pub fn good(subject: &str, path: &str, bearer: &str) -> Self {
        let (subject, path, bearer) = (subject.to_owned(), path.to_owned(), bearer.to_owned());
        Self { subject, path, bearer, body: None, standing: Standing::Good }
    }

    pub fn in_group(issuer: &TestIssuer, sub: &str, group: &str, standing: Standing) -> Self {
        let token = issuer.token_with(sub, json!({"groups": [group]}));
        Self { standing, ..Self::good(&format!("user:sso:{sub}"), RUNS, &token) }
    }

    pub fn with_key(kind: &str, name: &str, standing: Standing) -> Self {
        let key = format!("ql3c_{name}_{}", BASE64_URL_SAFE_NO_PAD.encode(SECRET));
        Self { standing, ..Self::good(&format!("{kind}:{name}"), RUNS, &key) }
    }

    /// A key with no role, a subject never seen before, a wrong secret, a held call, and a good caller among them.
    pub fn noisy(issuer: &TestIssuer, turn: usize) -> Vec<Self> {
        let no_role = Self::with_key("api_app", "no-role", Standing::Unwelcome);
        let callers = [
            Self { bearer: format!("ql3c_no-role_{}", "A".repeat(43)), ..no_role.clone() },
            no_role,
            Self::in_group(issuer, &format!("new-{turn}"), "others", Standing::Unwelcome),
            Self {
                path: format!("{RUNS}/1/cancellation"),
                body: Some("{}".to_owned()),
                ..Self::with_key("agent", "impatient", Standing::Held)
            },
            Self::with_key("api_app", "neighbour", Standing::Good),
        ];
        callers.map(|caller| Self { path: caller.path.replace("default", NOISY_PROJECT), ..caller }).into()
    }

    /// It has a project of its own, with its own name.
    pub fn changing(issuer: &TestIssuer, change: usize) -> Self {
        let (name, standing) = (changing_name(change), Standing::Changing(change));
        let caller = match ChangeKind::of(change) {
            ChangeKind::RevokeGroupRole => Self::in_group(issuer, &name, &name, standing),
            _ => Self::with_key("api_app", &name, standing),
        };
        Self { path: format!("/api/v3/projects/{name}/runs"), ..caller }
    }
}

pub fn changing_name(change: usize) -> String {
    format!("changing-{change}")
}

fn digest(id: &str) -> String {
    let pepper = hmac::Key::new(hmac::HMAC_SHA256, &BASE64_URL_SAFE_NO_PAD.decode(PEPPER).unwrap());
    hex::encode(hmac::sign(&pepper, &[b"qinglong-api-credential-v1\0", id.as_bytes(), b"\0", &SECRET].concat()))
}
