//! `explain` and `doctor`, against real PostgreSQL and an https issuer.

mod doctor;
mod explain;

use std::path::Path;

use serde_json::Value;

use crate::support::{BINARY, Output, PEPPER, POLICY_WRITE_TOKEN, Postgres, Role, STATIC_TOKEN};

fn json_of(output: &Output) -> Value {
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("no JSON: {output:?}"))
}

#[track_caller]
fn assert_no_secret(output: &Output, postgres: &Postgres, bearer: &str) {
    let printed = format!("{}{}", output.stdout, output.stderr);
    let end_of_bearer = Some(&bearer[bearer.len().saturating_sub(20)..]).filter(|end| end.len() > 10);
    let secrets = [PEPPER, STATIC_TOKEN, POLICY_WRITE_TOKEN, &postgres.cluster.password];
    for secret in secrets.into_iter().chain(end_of_bearer) {
        assert!(!printed.contains(secret), "{printed}");
    }
}

/// Pastes a fix's commands into an administrator's shell, and returns what they printed.
async fn paste(postgres: &Postgres, fix: &Value) -> String {
    let commands: Vec<_> = fix["commands"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    assert!(!commands.is_empty(), "{fix}");
    let mut shell = tokio::process::Command::new("/bin/bash");
    shell.args(["--norc", "-ec", &commands.join("\n")]).env_clear().env("PATH", Path::new(BINARY).parent().unwrap());
    shell.env("TOLLBOOK_DATABASE_URL", postgres.url(Role::Admin)).env("TOLLBOOK_PEPPER", PEPPER);
    let output = shell.output().await.unwrap();
    assert!(output.status.success(), "{commands:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}
