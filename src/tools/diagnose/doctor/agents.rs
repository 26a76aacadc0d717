//! What MCP routes and approvals need beyond the registry.

use super::Finding;
use super::settings::Settings;
use crate::config::approvals::WebhookSettings;
use crate::support::plural::counted;
use crate::tools::diagnose::stricter;
use crate::tools::diagnose::token::list;

pub fn check(settings: &Settings) -> Vec<Finding> {
    let Some(registry) = &settings.registry else { return Vec::new() };
    let reading: Vec<_> =
        registry.routes().iter().filter(|it| it.reads_body()).map(|it| it.operation.as_str()).collect();
    if reading.is_empty() {
        return Vec::new();
    }
    let largest = registry.routes().iter().filter(|it| it.reads_body()).map(|it| it.max_body).max().unwrap_or_default();
    let mut findings = vec![Finding::ok(
        "bodies",
        format!(
            "up to {largest} is read on {} ({}); if the proxy does not send them, the gate's log says so",
            counted(reading.len(), "route"),
            list(&reading)
        ),
    )];
    for (route, mcp) in registry.routes().iter().filter_map(|route| Some((&route.operation, route.mcp.as_ref()?))) {
        let found = match mcp.catalog() {
            Some(catalog) => format!("the gate lists {} for {route}", counted(catalog.tools().len(), "reviewed tool")),
            None => format!("{route} has no `catalog`, so its server shows every caller whatever tools it likes"),
        };
        findings.push(Finding::ok("listings", found));
    }
    findings.extend(
        stricter::assumed_agents(registry).map(|(found, mend)| Finding::ok("agents", format!("{found}; {mend}"))),
    );
    if registry.permissions().iter().any(|permission| permission.asks_for_approval()) {
        let how = match WebhookSettings::from_env() {
            Ok(Some(webhook)) if !webhook.is_standard => {
                "approvers are told through the webhook. Its secret is plain text, so give a Standard Webhooks \
                 library what this prints: echo whsec_$(printf %s \"$TOLLBOOK_APPROVAL_WEBHOOK_SECRET\" | base64 -w0)"
            }
            Ok(Some(_)) => "approvers are told through the webhook",
            Ok(None) | Err(_) => "there is no webhook, so approvers must watch the portal or `tollbook approval list`",
        };
        findings.push(Finding::ok("approvals", how));
    }
    let waiting: Vec<_> = registry.routes().iter().filter(|it| it.may_wait()).map(|it| it.operation.as_str()).collect();
    if !waiting.is_empty() {
        let how = "if the proxy's timeout does not allow for that, the gate's log says so";
        findings.push(Finding::ok("waits", format!("requests may wait for an approval on {}; {how}", list(&waiting))));
    }
    findings
}
