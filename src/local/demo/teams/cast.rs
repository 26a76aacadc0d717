//! The sample teams' people, keys and requests, as `cast.yaml` lists them.

use anyhow::{Context, Result};
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::domain::reason::Reason;

const MCP_REQUEST: &str = "POST /teams/reporting/mcp";

#[derive(Deserialize)]
pub struct Cast {
    pub people: Vec<Person>,
    pub keys: Vec<Key>,
    pub habits: Vec<Call>,
    pub asks: Vec<Call>,
}

#[derive(Deserialize)]
pub struct Person {
    pub name: String,
    pub groups: Vec<String>,
    pub about: String,
}

#[derive(Deserialize)]
pub struct Key {
    pub id: String,
    pub subject: String,
    pub project: String,
    pub expires: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Call {
    pub by: String,
    request: Option<String>,
    tool: Option<String>,
    body: Option<Value>,
    pub every: u64,
    pub decision: Option<(String, String)>,
    operation: Option<String>,
    from: String,
    reason: Option<String>,
    shadow: bool,
    hours: Option<(f64, f64)>,
}

impl Cast {
    pub fn load() -> Result<Self> {
        Ok(serde_saphyr::from_str(include_str!("cast.yaml"))?)
    }

    /// The habits, as `history.sql` takes them.
    pub fn history(&self) -> Result<Value> {
        self.habits.iter().map(|call| self.history_of(call)).collect()
    }

    fn history_of(&self, call: &Call) -> Result<Value> {
        let key = self.keys.iter().find(|key| key.id == call.by);
        let person = self.people.iter().find(|person| person.name == call.by);
        let (subject, credential) = key
            .map(|key| (key.subject.clone(), format!("api_credential:{}:1", key.id)))
            .or_else(|| person.map(|person| (format!("user:sso:{}", person.name), "oidc:sample".to_owned())))
            .unzip();
        let reason = call.reason.as_deref().map_or(Ok(Reason::RoleGrant), str::parse)?;
        let (began, ended) = call.hours.unwrap_or((25.0, 0.0));
        Ok(json!({
            "operation": call.tool.as_ref().map(|tool| format!("warehouse:{tool}")).or(call.operation.clone()),
            "project": call.project()?,
            "subject": subject,
            "credential": credential,
            "through": person.and_then(|person| person.groups.first()).map(|group| format!("sso:{group}")),
            "outcome": reason.outcome().as_str(),
            "reason": reason.as_str(),
            "shadow": call.shadow,
            "address": call.from,
            "every": call.every,
            "began": began,
            "ended": ended,
        }))
    }
}

impl Call {
    pub fn method_and_path(&self) -> Result<(Method, &str)> {
        let (method, path) = self.request.as_deref().unwrap_or(MCP_REQUEST).split_once(' ').context("no path")?;
        Ok((method.parse()?, path))
    }

    /// Every path is `/teams/PROJECT/…`.
    pub fn project(&self) -> Result<&str> {
        self.method_and_path()?.1.split('/').nth(2).context("no project in the path")
    }

    pub fn body(&self) -> Option<Value> {
        let Some(tool) = &self.tool else { return self.body.clone() };
        let params = json!({ "name": tool, "arguments": self.body.as_ref().unwrap_or(&json!({})) });
        Some(json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }))
    }

    pub fn goes_on(&self) -> bool {
        self.hours.is_none_or(|(_, ended)| ended <= 0.0)
    }
}
