//! What MCP routes and approvals need beyond the registry.

use super::Finding;
use super::settings::Settings;
use crate::config::approvals::WebhookSettings;
use crate::domain::content::BODY_LIMIT;
use crate::domain::issuer::Issuer;
use crate::support::plural::counted;
use crate::tools::diagnose::Fix;
use crate::tools::diagnose::token::list;

pub fn check(settings: &Settings, issuers: &[Issuer]) -> Vec<Finding> {
    let Some(registry) = &settings.registry else { return Vec::new() };
    let reading: Vec<_> =
        registry.routes().iter().filter(|it| it.reads_body()).map(|it| it.operation.as_str()).collect();
    if reading.is_empty() {
        return Vec::new();
    }
    let mut findings = vec![Finding::ok(
        "bodies",
        format!(
            "up to {} KiB are read on {} ({}); if the proxy does not send them, the gate's log says so",
            BODY_LIMIT / 1024,
            counted(reading.len(), "route"),
            list(&reading)
        ),
    )];
    let resources = registry.routes().iter().filter_map(|route| route.mcp_resource());
    findings.extend(resources.filter(|resource| resource.issuers(issuers).next().is_none()).map(|resource| {
        Finding::warning(
            "mcp",
            format!("no issuer has {} among its audiences, so no client can sign in for it", resource.as_str()),
            Fix::new("add it to an issuer's `audiences` in the registry, or remove `resource` if callers use keys"),
        )
    }));
    if registry.permissions().iter().any(|permission| permission.approval.is_some()) {
        let how = match WebhookSettings::from_env() {
            Ok(Some(_)) => "approvers are told through the webhook",
            Ok(None) | Err(_) => "there is no webhook, so approvers must watch the portal or `tollbook approval list`",
        };
        findings.push(Finding::ok("approvals", how));
    }
    findings
}
