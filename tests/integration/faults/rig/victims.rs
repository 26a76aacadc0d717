//! Callers that exist to lose their access, each with a key, a subject and a project of its own.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::Caller;
use crate::support::*;

/// More than a scenario has the time to revoke.
const COUNT: usize = 600;
const SECRET: [u8; 32] = [7; 32];

/// In one statement, where the commands would take four runs for each. A key must exist already,
/// to take the pepper's fingerprint from.
pub async fn create(postgres: &Postgres) {
    let (names, digests): (Vec<_>, Vec<_>) = (0..COUNT).map(name).map(|name| (name.clone(), digest(&name))).unzip();
    let sql = "
        WITH victims AS (SELECT * FROM unnest($1::text[], $2::text[]) AS v (name, digest)),
        subjects AS (INSERT INTO ql3.identity_subjects (subject_type, subject_id) SELECT 'api_app', name FROM victims),
        projects AS (INSERT INTO ql3.projects (project_id) SELECT name FROM victims),
        roles AS (
            INSERT INTO ql3.project_role_bindings (project_id, subject_type, subject_id, version, state, role)
            SELECT name, 'api_app', name, 1, 'active', 'viewer' FROM victims)
        INSERT INTO ql3.api_credentials
            (credential_id, version, state, subject_type, subject_id, secret_digest, pepper_fingerprint)
        SELECT name, 1, 'active', 'api_app', name, digest, (SELECT min(pepper_fingerprint) FROM ql3.api_credentials)
        FROM victims";
    postgres.column::<String>(sql, &[&names, &digests]).await;
}

pub fn caller(victim: usize) -> Caller {
    let name = name(victim);
    Caller {
        subject: format!("api_app:{name}"),
        path: format!("/api/v3/projects/{name}/runs"),
        bearer: format!("ql3c_{name}_{}", BASE64_URL_SAFE_NO_PAD.encode(SECRET)),
        victim: Some(victim),
    }
}

/// Each way of taking access away, in turn.
pub fn revocation(victim: usize) -> Invocation {
    let (name, subject) = (name(victim), caller(victim).subject);
    let command = match victim % 4 {
        0 => tollbook(&["key", "revoke", &name]),
        1 => tollbook(&["key", "rotate", &name]),
        2 => tollbook(&["subject", "disable", &subject]),
        _ => tollbook(&["role", "revoke", &name, &subject]),
    };
    command.env("TOLLBOOK_PEPPER", PEPPER)
}

fn name(victim: usize) -> String {
    format!("victim-{victim}")
}

fn digest(id: &str) -> String {
    let pepper = hmac::Key::new(hmac::HMAC_SHA256, &BASE64_URL_SAFE_NO_PAD.decode(PEPPER).unwrap());
    hex::encode(hmac::sign(&pepper, &[b"qinglong-api-credential-v1\0", id.as_bytes(), b"\0", &SECRET].concat()))
}
