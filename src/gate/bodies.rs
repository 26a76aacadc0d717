//! The gate's part in approvals and MCP, which are the routes whose bodies it reads.

use std::fmt::Display;

use super::answer::Answer;
use super::check::Check;
use super::{Gate, Rules, is_enforced};
use crate::domain::content::NotShownWhole;
use crate::domain::policy::Decision;
use crate::domain::reason::{Outcome, Reason};
use crate::mcp::{self, Malformed};
use crate::registry::RequestLine;
use crate::rules::{Judged, Variable};
use crate::store::audit_log::{NeededApproval, Recorded};

impl Gate {
    /// In shadow mode the request is left to the backend, which may serve metadata of its own.
    pub(super) fn resource_metadata(&self, rules: &Rules, line: &RequestLine<'_>) -> Option<Answer> {
        let path = mcp::resource::described_at(line.target).filter(|_| line.method == "GET")?;
        let route = rules.registry.route_for(&RequestLine { method: "POST", target: path, ..*line })?;
        let (resource, scopes) = (route.mcp_resource()?, &route.mcp.as_ref()?.scopes);
        if !is_enforced(self.settings.mode, Some(&route)) {
            // Where another route covers the path, that route decides.
            return rules.registry.route_for(line).is_none().then_some(Answer::Public);
        }
        let issuers = rules.authenticator.oidc().map(|oidc| oidc.issuers()).unwrap_or_default();
        Some(Answer::ResourceMetadata(resource.metadata(issuers, scopes)))
    }

    /// What an approval would be for, if the decision waits for one. The log is told what is wrong with a body.
    pub(super) fn approvable(&self, request: &Check, decision: &Decision) -> Option<Box<NeededApproval>> {
        let intent = request.intent()?;
        match (intent.malformed, &intent.held) {
            (Some(why), _) if decision.reason() == Reason::McpMessageInvalid => {
                self.log_body(
                    request,
                    why == Malformed::NotShownWhole(NotShownWhole::NotBuffered),
                    why,
                    "refused an MCP message",
                );
            }
            _ if decision.reason() == Reason::ConditionNotMet
                && request.content().whole() == Err(NotShownWhole::NotBuffered) =>
            {
                let reads_args =
                    request.requirement().permission().is_some_and(|it| it.conditions.reads(Variable::Args));
                if reads_args {
                    self.log_body(request, true, NotShownWhole::NotBuffered, "a rule cannot read `args`");
                }
            }
            (_, Some(Err(why))) if decision.awaits_approval() => {
                self.log_body(request, *why == NotShownWhole::NotBuffered, why, "a request cannot be approved");
            }
            // In shadow mode it passes anyway, so nobody is asked.
            (_, Some(Ok(held))) if decision.awaits_approval() && request.enforced => {
                let (session, lifetime) = (intent.session.id, self.settings.approval_lifetime);
                let conditions = decision.conditions().iter().map(Judged::report).collect();
                return Some(NeededApproval { request: held.clone(), session, lifetime, conditions }.into());
            }
            _ => {}
        }
        None
    }

    /// What the commit did for a request that needed an approval.
    pub(super) fn note_approval(&self, request: &Check, recorded: &Recorded) {
        match recorded {
            Recorded::Held { is_new: true, .. } => self.approval_opened.notify_one(),
            Recorded::Refused { reason, .. } if reason.outcome() == Outcome::ApprovalRequired => {
                let why = "its subject has too many approvals pending; decide some";
                self.log_body(request, false, why, "a request cannot be approved");
            }
            _ => {}
        }
    }

    /// Returns once this gate has opened an approval since the last call.
    pub async fn approval_opened(&self) {
        self.approval_opened.notified().await;
    }

    fn log_body(&self, request: &Check, lacks_buffering: bool, why: impl Display, what: &str) {
        if lacks_buffering {
            self.metrics.count_unbuffered();
        }
        if self.body_log.is_due() {
            tracing::warn!(operation = %request.operation(), %why, "{what}");
        }
    }
}
