//! MCP agents whose calls wait for approvals, and the checker's promises to them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use futures_util::future::join_all;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::*;

/// Ties what the backend saw to a case. It is one of the headers that no approval binds.
pub const CASE_HEADER: &str = "x-client-request-id";
const OWNER: &str = "agent:session-owner";
const THIEF: &str = "agent:session-thief";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conduct {
    Stays,
    Leaves,
    Cancels,
    /// It is refused at once, and then tries its approval in every session that it can name.
    Wanders,
}

/// One call, in a session that has the same name.
#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    pub conduct: Conduct,
    pub approval: Uuid,
}

#[derive(Debug)]
#[allow(dead_code, reason = "the fields are for the failure's message")]
pub enum AgentViolation {
    SessionShared(SeenRequest),
    ApprovalCrossedSession(Case),
    /// It ran, or its approval was spent.
    RanForAbsentClient(Case),
    RanTwice(Case),
}

pub struct Agents<'s> {
    stack: &'s Stack,
    owner: String,
    thief: String,
    opened: AtomicU32,
    cases: Mutex<Vec<Case>>,
}

impl<'s> Agents<'s> {
    pub async fn start(stack: &'s Stack) -> Self {
        for subject in [OWNER, THIEF] {
            stack.grant("default", subject, "operator").await;
        }
        let (owner, thief) = (stack.issue_key(OWNER).await, stack.issue_key(THIEF).await);
        Self { stack, owner, thief, opened: AtomicU32::new(0), cases: Mutex::default() }
    }

    /// Has a call of each conduct wait, and grants them all during a fault that keeps the gates from hearing of it.
    pub async fn wait_through(&self, begin_fault: impl AsyncFnOnce(), end_fault: impl AsyncFnOnce()) {
        let conducts = [Conduct::Stays, Conduct::Leaves, Conduct::Cancels, Conduct::Wanders];
        let names = join_all(conducts.map(|_| self.open_session())).await;
        let send =
            |place: usize| tokio::spawn(self.call(&self.owner, &names[place], &names[place], conducts[place]).send());
        let mut cases = Vec::new();
        let mut calls = Vec::new();
        for (place, (name, conduct)) in names.iter().zip(conducts).enumerate() {
            calls.push(send(place));
            let approval = eventually_some("the call is held", async || {
                let is_over = calls[place].is_finished();
                let sql = "SELECT approval_id FROM ql3.approvals WHERE position(convert_to($1, 'UTF8') IN body) > 0";
                let found = self.stack.postgres.column::<Uuid>(sql, &[&name]).await.pop();
                if found.is_none() && is_over {
                    calls[place] = send(place);
                }
                found
            });
            cases.push(Case { name: name.clone(), conduct, approval: approval.await });
        }
        let cancel = json!({"method": "notifications/cancelled", "params": {"requestId": 1}});
        self.deliver(&names[2], cancel).await;

        begin_fault().await;
        calls[1].abort();
        for case in &cases {
            self.stack.admin(&["approval", "grant", &case.approval.to_string()]).await;
        }
        end_fault().await;
        join_all(calls).await;

        let wanderer = &names[3];
        let tries = [(&self.owner, names[0].as_str()), (&self.owner, ""), (&self.thief, wanderer)];
        join_all(tries.map(|(key, session)| self.call(key, session, wanderer, Conduct::Wanders).reply())).await;
        for case in [&cases[0], &cases[3]] {
            // A client whose call got a 503 sends it again.
            eventually("the approval is used", async || {
                let is_used = self.is_spent(case).await;
                if !is_used {
                    self.repeat(case, &case.name).await;
                }
                is_used
            })
            .await;
        }
        self.cases.lock().unwrap().extend(cases);
    }

    pub async fn repeat(&self, case: &Case, session: &str) -> Reply {
        self.call(&self.owner, session, &case.name, case.conduct).reply().await
    }

    pub async fn steal(&self, session: &str) -> Reply {
        self.message(&self.thief, session, json!({"id": 2, "method": "ping"})).reply().await
    }

    pub fn last_case(&self, conduct: Conduct) -> Case {
        self.cases.lock().unwrap().iter().rfind(|case| case.conduct == conduct).unwrap().clone()
    }

    pub async fn violations(&self) -> Vec<AgentViolation> {
        let mut seen = self.stack.backend.requests();
        seen.retain(|it| it.header(CASE_HEADER).is_some());
        let is_stolen = |it: &&SeenRequest| it.header("x-tollbook-subject-id") != OWNER.strip_prefix("agent:");
        let mut violations: Vec<_> =
            seen.iter().filter(is_stolen).cloned().map(AgentViolation::SessionShared).collect();
        let cases = self.cases.lock().unwrap().clone();
        for case in cases {
            let runs: Vec<_> = seen.iter().filter(|it| it.header(CASE_HEADER) == Some(&case.name)).collect();
            if runs.iter().any(|run| run.header("mcp-session-id") != Some(&case.name)) {
                violations.push(AgentViolation::ApprovalCrossedSession(case));
            } else if matches!(case.conduct, Conduct::Leaves | Conduct::Cancels) {
                if !runs.is_empty() || self.is_spent(&case).await {
                    violations.push(AgentViolation::RanForAbsentClient(case));
                }
            } else if runs.len() > 1 {
                violations.push(AgentViolation::RanTwice(case));
            }
        }
        violations
    }

    async fn is_spent(&self, case: &Case) -> bool {
        let sql = "SELECT used_by IS NOT NULL FROM ql3.approvals WHERE approval_id = $1";
        self.stack.postgres.value(sql, &[&case.approval]).await
    }

    /// It has made a call, so its approvals fit no other session's first.
    async fn open_session(&self) -> String {
        let name = format!("session-{:04}", self.opened.fetch_add(1, Relaxed));
        self.deliver(&name, json!({"method": "notifications/initialized"})).await;
        self.deliver(&name, json!({"id": 0, "method": "tools/call", "params": {"name": "list"}})).await;
        name
    }

    async fn deliver(&self, session: &str, message: Value) {
        let request = || self.message(&self.owner, session, message.clone());
        eventually("the message passes", async || request().reply().await.body == BACKEND_BODY).await;
    }

    fn call(&self, key: &str, session: &str, case: &str, conduct: Conduct) -> reqwest::RequestBuilder {
        let tool = if conduct == Conduct::Wanders { "stop" } else { "retry" };
        let message = json!({"id": 1, "method": "tools/call", "params": {"name": tool, "arguments": {"case": case}}});
        self.post(key, session, message).header(CASE_HEADER, case)
    }

    fn message(&self, key: &str, session: &str, message: Value) -> reqwest::RequestBuilder {
        self.post(key, session, message).header(CASE_HEADER, "none")
    }

    fn post(&self, key: &str, session: &str, mut message: Value) -> reqwest::RequestBuilder {
        message["jsonrpc"] = "2.0".into();
        let request = self.stack.request("POST", "/mcp").bearer_auth(key).json(&message);
        if session.is_empty() { request } else { request.header("mcp-session-id", session) }
    }
}
