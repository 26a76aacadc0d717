//! What the reports count at the end of a scenario, of the requests that came only through Envoy.

use serde_json::Value;

use super::callers::{self, NOISY_PROJECT};
use super::commands::Commands;
use super::traffic::Exchange;
use crate::support::*;

#[derive(Clone, Debug)]
pub enum Scope {
    Subject(String),
    NoisyProject,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Counted {
    Admitted,
    Refused,
}

#[derive(Clone, Debug)]
pub struct Total {
    pub report: &'static str,
    pub scope: Scope,
    pub counted: Counted,
    pub requests: usize,
    pub gaps: String,
}

impl Scope {
    pub fn covers(&self, exchange: &Exchange) -> bool {
        match self {
            Self::Subject(subject) => exchange.caller.subject == *subject,
            Self::NoisyProject => exchange.caller.path.contains(&format!("/{NOISY_PROJECT}/")),
        }
    }
}

/// `activity` is a request to the portal for the noisy project's, where the scenario has one.
pub async fn read(commands: &Commands, activity: Option<reqwest::RequestBuilder>) -> Vec<Total> {
    let [limit, _] = callers::limits();
    let limited = format!("api_app:{}", limit.name);
    let (scope, filter) = match activity {
        Some(_) => (Scope::NoisyProject, ["--project", NOISY_PROJECT]),
        None => (Scope::Subject(limited.clone()), ["--subject", &limited]),
    };
    let run = async |args: &[&str]| -> Value {
        let command = commands.invocation(Role::Auditor, args).args(&filter).args(&["--since", "1d", "--json"]);
        serde_json::from_str(&command.env("PGTARGETSESSIONATTRS", "read-write").await.success()).unwrap()
    };
    let number = |value: &Value| value.as_u64().unwrap_or_default() as usize;
    let sum = |items: &Value, pointer| {
        items.as_array().unwrap().iter().filter_map(|it| it.pointer(pointer)).map(number).sum()
    };

    let (summary, usage) = tokio::join!(run(&["audit", "summary", "--enforced"]), run(&["usage"]));
    let refused = number(&summary["refused"]);
    let mut found = vec![
        ("summary", Counted::Refused, refused, summary["gaps"].to_string()),
        ("summary", Counted::Admitted, number(&summary["requests"]) - refused, summary["gaps"].to_string()),
        ("usage", Counted::Admitted, sum(&usage["items"], "/requests"), usage["notes"].to_string()),
    ];
    if let Some(request) = activity {
        let activity = request.reply().await.json();
        let (admitted, gaps) = (sum(&activity["buckets"], "/counts/allowed"), activity["gaps"].to_string());
        found.push(("Activity", Counted::Admitted, admitted, gaps.clone()));
        found.push(("Activity", Counted::Refused, number(&activity["requests"]) - admitted, gaps));
    }
    let total = |(report, counted, requests, gaps)| Total { report, scope: scope.clone(), counted, requests, gaps };
    found.into_iter().map(total).collect()
}
