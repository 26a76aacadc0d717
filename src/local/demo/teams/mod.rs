//! Sample teams for the portal to show: their roles and keys, an invented past, and real traffic.

mod cast;
mod traffic;

use std::collections::HashMap;
use std::fs;

use anyhow::Result;

use self::cast::Cast;
use self::traffic::Traffic;
use super::samples::Demo;

const PROJECTS: [&str; 3] = ["payments", "reporting", "support"];

pub struct SignIn {
    pub about: String,
    pub token: String,
}

/// Also starts the portal, which must find the past in place: it reads the audit once, oldest row first.
pub async fn move_in(demo: &mut Demo) -> Result<Vec<SignIn>> {
    let cast = Cast::load()?;
    let mut tokens = HashMap::new();
    for project in PROJECTS {
        demo.admin(&format!("project create {project}")).await?;
    }
    for cast::Key { id, subject, project, expires } in &cast.keys {
        let issue = format!("key issue {subject} --id {id} --project {project} --expires {expires}");
        tokens.insert(id.clone(), demo.admin(&issue).await?);
    }
    let access_file = demo.stack.directory.path().join("access.yaml");
    fs::write(&access_file, include_str!("access.yaml"))?;
    demo.stack.admin(&["access", "apply", &access_file.to_string_lossy()]).await?;

    let superuser = demo.superuser().await?;
    superuser.execute(include_str!("history.sql"), &[&cast.history()?]).await?;
    superuser.execute(include_str!("limit_usage.sql"), &[]).await?;
    // The invented day has no refusal without a row, so its counts are whole.
    let counted =
        "INSERT INTO ql3.tally_gates VALUES (gen_random_uuid(), now() - interval '30 days', now(), 1, true, true)";
    superuser.execute(counted, &[]).await?;
    demo.stack.sealer.seal().await?;
    demo.stack.start_portal()?;
    demo.stack.wait_for_portal().await?;

    let mut sign_ins = Vec::new();
    for person in &cast.people {
        let token = demo.issuer.id_token(&person.name, &person.groups)?;
        tokens.insert(person.name.clone(), token.clone());
        sign_ins.push(SignIn { about: person.about.clone(), token });
    }
    let traffic = Traffic { client: demo.stack.client.clone(), origin: demo.url(""), tokens, cast };
    traffic.begin().await?;
    tokio::spawn(traffic.go_on());
    Ok(sign_ins)
}
