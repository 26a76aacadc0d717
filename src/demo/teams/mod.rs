//! Sample teams for the portal to show: their routes, roles and keys, an invented past, and real traffic.

mod cast;
mod traffic;

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use self::cast::Cast;
use self::traffic::Traffic;
use super::cli;
use super::local::postgres::{ARCHIVIST_LOGIN, DATABASE};
use super::stack::Stack;
use crate::registry;

/// Its members administer the portal.
pub const ADMIN_GROUP: &str = "security";
const PROJECTS: [&str; 3] = ["payments", "reporting", "support"];

pub struct SignIn {
    pub about: String,
    pub token: String,
}

/// Writes the built-in registry, in which an agent may now ask to start a run, and the teams' own.
pub fn write_routes(directory: &Path) -> Result<()> {
    let built_in =
        registry::BUILT_IN.replace("run.start: { role: operator }", "run.start: { role: operator, approval: agents }");
    ensure!(built_in != registry::BUILT_IN, "the built-in registry has no run.start for operators");
    fs::create_dir(directory)?;
    fs::write(directory.join("built-in.yaml"), built_in)?;
    Ok(fs::write(directory.join("teams.yaml"), include_str!("routes.yaml"))?)
}

/// Also starts the portal, which must find the past in place: it reads the audit once, oldest row first.
pub async fn move_in(stack: &mut Stack) -> Result<Vec<SignIn>> {
    let cast = Cast::load()?;
    let mut tokens = HashMap::new();
    for project in PROJECTS {
        stack.admin(&format!("project create {project}")).await?;
    }
    for cast::Key { id, subject, project, expires } in &cast.keys {
        let issue = format!("key issue {subject} --id {id} --project {project} --expires {expires}");
        tokens.insert(id.clone(), stack.admin(&issue).await?);
    }
    let access_file = stack.files.path().join("access.yaml");
    fs::write(&access_file, include_str!("access.yaml"))?;
    stack.admin_with(&["access", "apply", &access_file.to_string_lossy()]).await?;

    let superuser = stack.cluster.superuser(DATABASE).await?;
    superuser.execute(include_str!("history.sql"), &[&cast.history()?]).await?;
    // The invented day has no refusal without a row, so its counts are whole.
    let counted =
        "INSERT INTO ql3.tally_gates VALUES (gen_random_uuid(), now() - interval '30 days', now(), 1, true, true)";
    superuser.execute(counted, &[]).await?;
    cli::run(&["audit", "seal"], &[("TOLLBOOK_DATABASE_URL", &stack.cluster.url(ARCHIVIST_LOGIN))]).await?;
    stack.start_portal().await?;

    let mut sign_ins = Vec::new();
    for person in &cast.people {
        let token = stack.issuer.id_token(&person.name, &person.groups)?;
        tokens.insert(person.name.clone(), token.clone());
        sign_ins.push(SignIn { about: person.about.clone(), token });
    }
    let traffic = Traffic { client: stack.client.clone(), origin: stack.url(""), tokens, cast };
    traffic.begin().await?;
    tokio::spawn(traffic.go_on());
    Ok(sign_ins)
}
