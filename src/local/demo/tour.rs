//! The tour: real commands and real requests, then the audit rows that they left.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use http::{HeaderMap, Method, StatusCode};
use tabwriter::TabWriter;

use super::issuer::GROUP;
use super::samples::{Demo, connect};
use crate::store::bootstrap::Login;

pub const RUNS: &str = "/api/v3/projects/acme/runs";
pub const START_TASK: &str = "/api/v3/projects/acme/tasks/nightly-report/runs";
pub const USAGE: &str = "/v1alpha1/usage?group_by=team";

/// An id begins with the time, so it is the end that tells two apart.
const AUDIT_TABLE: &str = "
    SELECT concat_ws(E'\\t', right(event_id::text, 6), operation_id, coalesce(subject_type || ':' || subject_id, '-'),
                     outcome, array_to_string(reasons, ', '))
    FROM ql3.security_audit_events ORDER BY occurred_at";

pub async fn give(out: &mut impl Write, demo: &Demo) -> Result<()> {
    let mut tour = Tour { out, demo };

    tour.step("1. Make a project, and an API key that may read it.")?;
    tour.run("project create acme").await?;
    tour.run("subject add api_app:ci").await?;
    tour.run("role grant acme api_app:ci viewer").await?;
    let key = tour.run("key issue api_app:ci --id ci").await?;

    tour.step("2. The key may read. Its role does not let it start a run.")?;
    tour.request(Method::GET, RUNS, ("the key", &key), StatusCode::OK).await?;
    tour.request(Method::POST, START_TASK, ("the key", &key), StatusCode::FORBIDDEN).await?;

    tour.step("3. People bring an OIDC token, and older clients a static one.")?;
    let id_token = demo.issuer.id_token("alice", &[GROUP])?;
    tour.request(Method::GET, USAGE, ("Alice's OIDC token", &id_token), StatusCode::OK).await?;
    tour.request(Method::GET, USAGE, ("the static token", demo.secrets.static_token.expose()), StatusCode::OK).await?;

    tour.step("4. Revoke the key. The very next request is refused.")?;
    tour.run("key revoke ci").await?;
    tour.request(Method::GET, RUNS, ("the key", &key), StatusCode::UNAUTHORIZED).await?;

    tour.step("5. An agent may start a run only once a person has approved it. The approval admits one request.")?;
    tour.run("role grant acme agent:deployer operator").await?;
    let agent = ("the agent's key", &*tour.run("key issue agent:deployer --id deployer").await?);
    let held = tour.request(Method::POST, START_TASK, agent, StatusCode::FORBIDDEN).await?;
    let approval = held.get("x-tollbook-approval-id").context("the agent was not held")?.to_str()?;
    tour.run(&format!("approval grant {approval}")).await?;
    tour.request(Method::POST, START_TASK, agent, StatusCode::ACCEPTED).await?;

    tour.step("6. Each change and each decision was committed to PostgreSQL before it took effect.")?;
    tour.show_audit().await
}

struct Tour<'a, W> {
    out: &'a mut W,
    demo: &'a Demo,
}

impl<W: Write> Tour<'_, W> {
    fn step(&mut self, title: &str) -> Result<()> {
        Ok(writeln!(self.out, "\n{title}\n")?)
    }

    async fn run(&mut self, words: &str) -> Result<String> {
        writeln!(self.out, "   $ tollbook {words}")?;
        let printed = self.demo.admin(words).await?;
        for line in printed.lines() {
            writeln!(self.out, "   {line}")?;
        }
        Ok(printed)
    }

    /// Fails unless the answer is the one that the tour has just promised.
    async fn request(
        &mut self,
        method: Method,
        path: &str,
        bearer: (&str, &str),
        promised: StatusCode,
    ) -> Result<HeaderMap> {
        let (whose, token) = bearer;
        writeln!(self.out, "   {method} {path}, with {whose}")?;
        let response = self.demo.stack.client.request(method, self.demo.url(path)).bearer_auth(token).send().await?;
        let status = response.status();
        let headers = response.headers().clone();
        let body = response.text().await?;
        ensure!(status == promised, "expected {promised}, but the answer was {status}: {body}");

        let event_id = headers.get("x-tollbook-event-id").context("the answer has no event id")?;
        let event = event_id.to_str()?.get(30..).unwrap_or_default();
        let result = if status.is_success() { "from the backend" } else { &body };
        writeln!(self.out, "     -> {status} {result}   (event {event})")?;
        Ok(headers)
    }

    async fn show_audit(&mut self) -> Result<()> {
        let auditor = connect(&self.demo.stack.database.logins.url(Login::Auditor)?.parse()?).await?;
        let mut table = TabWriter::new(&mut self.out);
        writeln!(table, "   EVENT\tOPERATION\tSUBJECT\tOUTCOME\tREASON")?;
        for row in auditor.query(AUDIT_TABLE, &[]).await? {
            writeln!(table, "   {}", row.try_get::<_, &str>(0)?)?;
        }
        Ok(table.flush()?)
    }
}
