//! What the sample backend requires of a policy. Fields and rule kinds that it does not know pass.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

pub const API_VERSION: &str = "inferplane.dev/v1alpha1";
const KIND: &str = "GovernancePolicy";
/// A limit is compared with spend in int64 micro-USD.
const LARGEST_LIMIT: i64 = i64::MAX / 1_000;

pub fn check(name: &str, document: &RawValue) -> Result<()> {
    let policy: Policy = serde_json::from_str(document.get())?;
    ensure!(policy.api_version == API_VERSION, "apiVersion must be {API_VERSION}");
    ensure!(policy.kind == KIND, "kind must be {KIND}");
    ensure!(policy.metadata.name == name, "metadata.name must be {name}, as in the path");
    let Spec { subject, rules } = policy.spec;
    ensure!(!subject.team.is_empty() || !subject.user.is_empty(), "spec.subject needs a team or a user");
    let mut names = HashSet::new();
    for rule in &rules {
        ensure!(!rule.name.is_empty(), "every rule needs a name");
        ensure!(names.insert(&rule.name), "two rules are named {}", rule.name);
        if let Some(budget) = &rule.budget {
            budget.check(&rule.failure_policy).with_context(|| format!("rule {}", rule.name))?;
        }
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Policy {
    api_version: String,
    kind: String,
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
}

#[derive(Deserialize)]
struct Spec {
    subject: Subject,
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subject {
    team: String,
    user: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    name: String,
    failure_policy: FailurePolicy,
    budget: Option<Budget>,
}

#[derive(PartialEq, Deserialize)]
enum FailurePolicy {
    FailOpen,
    FailClosed,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Budget {
    #[serde(rename = "limitMilliUSD")]
    limit_milli_usd: i64,
    hard_cap: bool,
    unlimited: bool,
    period: Option<String>,
}

impl Budget {
    fn check(&self, failure_policy: &FailurePolicy) -> Result<()> {
        ensure!(
            self.unlimited || (1..=LARGEST_LIMIT).contains(&self.limit_milli_usd),
            "limitMilliUSD must be from 1 to {LARGEST_LIMIT}, unless the budget is unlimited"
        );
        ensure!(
            matches!(self.period.as_deref(), None | Some("CalendarDay" | "CalendarMonth")),
            "period must be CalendarDay or CalendarMonth"
        );
        ensure!(!self.hard_cap || *failure_policy == FailurePolicy::FailClosed, "a hard cap needs FailClosed");
        Ok(())
    }
}
