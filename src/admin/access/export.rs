//! The database's access as a file, in an order that keeps diffs small.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::admin::roles::eligibility::{self, Eligibility, Offer};
use crate::admin::roles::{self, BindingRecord, custom};
use crate::admin::session::Session;
use crate::admin::{AdminError, limits, projects, subjects};
use crate::domain::identifier::ProjectId;

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Exported {
    /// An access file's text.
    pub file: String,
}

/// Exports the projects in `only`. If that is empty, exports every project, the disabled subjects and the limits.
pub async fn export(session: &Session, only: &[ProjectId]) -> Result<String, AdminError> {
    let mut projects = if only.is_empty() { projects::all(session).await? } else { Vec::new() };
    for id in only {
        projects.push(projects::get(session, id).await?);
    }
    let ids: Vec<&str> = projects.iter().map(|project| project.project_id.as_str()).collect();
    let mut lines: BTreeMap<&str, [String; 2]> = ids.iter().map(|id| (*id, Default::default())).collect();
    let mut bindings = roles::all_in(session, &ids).await?;
    // A shift is no part of a file.
    bindings.retain(|binding| binding.is_live() && binding.eligible_as.is_none());
    for same in bindings.chunk_by_mut(|a, b| (&a.project_id, &a.subject) == (&b.project_id, &b.subject)) {
        same.sort_by_key(|binding| (binding.role.is_custom(), binding.role));
    }
    bindings.iter().for_each(|binding| lines.entry(&binding.project_id).or_default()[0].push_str(&grant(binding)));
    let eligible = eligibility::all_in(session, &ids).await?;
    let eligible: Vec<_> = eligible.iter().filter(|it| it.is_live).map(|it| &it.line).collect();
    eligible.iter().for_each(|line| lines.entry(line.project_id.as_str()).or_default()[1].push_str(&offer(line)));

    let mut text = "version: 1\n".to_owned();
    let is_used =
        |role: &_| bindings.iter().any(|it| it.role == *role) || eligible.iter().any(|it| it.offer.role == *role);
    let custom = custom::names(session).await?.into_iter().filter(|role| only.is_empty() || is_used(role));
    section(&mut text, "roles", custom.map(|role| format!("  - {}\n", key(role.as_str()))));
    let project = |(id, [grants, eligible]): (&str, [String; 2])| {
        let heading = if eligible.is_empty() { "" } else { "    eligible:\n" };
        format!(
            "  {}:\n    grants:{}\n{grants}{heading}{eligible}",
            key(id),
            if grants.is_empty() { " []" } else { "" }
        )
    };
    section(&mut text, "projects", lines.into_iter().map(project));
    if only.is_empty() {
        let disabled = subjects::all_disabled(session).await?;
        section(&mut text, "disabled", disabled.iter().map(|found| format!("  - {}\n", quoted(&found.subject))));
        let limits = limits::all(session).await?;
        let lines = limits.iter().filter(|limit| !limit.windows.is_empty()).map(|limit| {
            let rates: Vec<_> = limit.windows.iter().map(|window| window.rate.to_string()).collect();
            format!("  {}: [{}]\n", quoted(&limit.subject), rates.join(", "))
        });
        section(&mut text, "limits", lines);
    }
    Ok(text)
}

fn section(text: &mut String, name: &str, lines: impl Iterator<Item = String>) {
    let body: String = lines.collect();
    if !body.is_empty() {
        text.push_str(&format!("{name}:\n{body}"));
    }
}

fn grant(binding: &BindingRecord) -> String {
    let expires = binding.expires_at.map(|end| format!(", expires: {end:.0}")).unwrap_or_default();
    let expires = expires.trim_end_matches("T00:00:00Z");
    format!("      - {{to: {}, role: {}{expires}}}\n", quoted(&binding.subject), key(binding.role.as_str()))
}

fn offer(Eligibility { subject, offer: Offer { role, length, approvers }, .. }: &Eligibility) -> String {
    let [to, approvers] = [subject, approvers].map(|grantee| quoted(&grantee.to_string()));
    format!("      - {{to: {to}, role: {}, for: {length}, approvers: {approvers}}}\n", key(role.as_str()))
}

/// Bare, unless some YAML reader could take it for anything but text.
fn key(id: &str) -> String {
    let is_word = id.starts_with(|c: char| c.is_ascii_alphabetic()) && !id.contains(':');
    let is_reserved = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"].contains(&&*id.to_lowercase());
    if is_word && !is_reserved { id.to_owned() } else { quoted(id) }
}

/// A JSON string is a YAML one. What a reviewer could not see is spelt out.
fn quoted(text: &str) -> String {
    let spelt = |c: char| match c {
        c if c.is_ascii() || c.is_alphanumeric() => c.to_string(),
        c => format!("\\U{:08x}", u32::from(c)),
    };
    Value::from(text).to_string().chars().map(spelt).collect()
}
