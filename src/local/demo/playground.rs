//! After the tour: more credentials, and lines to paste into another terminal.

use std::io::Write;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};

use super::issuer::GROUP;
use super::samples::Demo;
use super::teams::SignIn;
use super::tour::{RUNS, START_TASK, USAGE};
use crate::support::shell::quoted;

pub async fn open(out: &mut impl Write, demo: &Demo, sign_ins: &[SignIn]) -> Result<()> {
    let key = operator_key(demo, "api_app:scheduler", "scheduler").await?;
    let agent_key = operator_key(demo, "agent:assistant", "assistant").await?;
    let shell_file = write_shell_file(demo, &key, &agent_key)?;
    let [console, runs, start_task, usage] = ["/ui/", RUNS, START_TASK, USAGE].map(|path| demo.url(path));
    write!(
        out,
        r#"
Your turn. The console shows a sample LLM gateway's spend. Sign in with the token:

   Console             {console}
   Token               {token}
   Policy-write token  {write_token}

In another terminal, call the API. The backend echoes the identity that it was given:

   curl -i -w '\n' {runs} -H "Authorization: Bearer {key}"

For more, load the demo's keys and its installation into that terminal:

   . {shell_file}

An operator may start a run, an agent with the same role needs approval, and Alice may read usage:

   curl -w '\n' -X POST {start_task} -H "Authorization: Bearer $KEY"
   curl -w '\n' -X POST {start_task} -H "Authorization: Bearer $AGENT_KEY"
   curl -w '\n' "{usage}" -H "Authorization: Bearer $OIDC_TOKEN"

Revoke the key, be refused, and find the reason on record:

   tollbook key revoke scheduler
   curl -w '\n' {runs} -H "Authorization: Bearer $KEY"
   tollbook audit list --project acme --limit 5

Metrics are at http://{ops}/metrics. The routes, which you may edit, and the logs are in {directory}.
"#,
        token = demo.secrets.static_token.expose(),
        write_token = demo.secrets.policy_write_token.expose(),
        shell_file = quoted(&shell_file.to_string_lossy()),
        ops = demo.stack.ports.ops.address(),
        directory = demo.stack.directory.path().display(),
    )?;
    if !sign_ins.is_empty() {
        writeln!(
            out,
            "\nThe portal has three sample teams, with real traffic and an invented past. Two agents are waiting"
        )?;
        writeln!(
            out,
            "for approval, and the key checkout-staging has leaked. Paste one of these as the access token:"
        )?;
        for SignIn { about, token } in sign_ins {
            // On a line of its own, a triple click selects it.
            writeln!(out, "\n   {about}:\n{token}")?;
        }
        writeln!(out, "\n   Portal              {}", demo.url("/tollbook/"))?;
    }
    Ok(writeln!(out, "\nPress Ctrl-C to stop.")?)
}

async fn operator_key(demo: &Demo, subject: &str, id: &str) -> Result<String> {
    demo.admin(&format!("subject add {subject}")).await?;
    demo.admin(&format!("role grant acme {subject} operator")).await?;
    demo.admin(&format!("key issue {subject} --id {id}")).await
}

fn write_shell_file(demo: &Demo, key: &str, agent_key: &str) -> Result<PathBuf> {
    let binary = env::current_exe()?;
    let script = format!(
        "unset TOLLBOOK_DATABASE_URL TOLLBOOK_DATABASE_URL_FILE TOLLBOOK_PEPPER TOLLBOOK_PEPPER_FILE TOLLBOOK_ROUTES\n\
         export TOLLBOOK_DIR={installation}\n\
         export PATH={directory}:\"$PATH\"\n\
         KEY={key}\nAGENT_KEY={agent_key}\nOIDC_TOKEN={id_token}\n",
        installation = quoted(&demo.stack.directory.path().to_string_lossy()),
        directory = quoted(&binary.parent().context("cannot find the tollbook binary")?.to_string_lossy()),
        id_token = demo.issuer.id_token("alice", &[GROUP])?,
    );
    let path = demo.stack.directory.path().join("env.sh");
    fs::write(&path, script)?;
    Ok(path)
}
