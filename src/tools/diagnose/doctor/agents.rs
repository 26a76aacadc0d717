//! What MCP routes and approvals need beyond the registry.

use super::Finding;
use super::settings::Settings;
use crate::config::approvals::WebhookSettings;
use crate::domain::content::BODY_LIMIT;
use crate::support::plural::counted;
use crate::tools::diagnose::token::list;

pub fn check(settings: &Settings) -> Vec<Finding> {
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
    if registry.permissions().iter().any(|permission| permission.approval.is_some()) {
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
    findings
}
