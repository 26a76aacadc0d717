//! The gate's own answer to `tools/list`, on a route with a catalogue.

use std::collections::HashMap;

use super::check::Check;
use crate::domain::access::Permission;
use crate::domain::facts::Facts;
use crate::domain::identity::Identity;
use crate::domain::policy::{self, Action, Seen};
use crate::domain::requirement::Requirement;

impl Check {
    /// With the tools that this caller can use, if only with an approval or with some arguments. In shadow mode the server answers.
    pub(super) fn listing(&self, caller: &Identity, facts: &Facts) -> Option<String> {
        let route = &self.resolved.route;
        let (catalog, reply_to) = self.intent()?.listed_by(route).filter(|_| self.enforced)?;
        let (caller, project) = (caller.at_mcp_server(), self.resolved.project.as_ref());
        let can_use = |permission: &Permission| {
            let requirement = Requirement::of_permission(permission.clone());
            let action = Action { requirement: &requirement, project, barred: None, seen: Seen::AT_BEST };
            let decision = policy::decide(&caller, action, facts);
            decision.allows() || (decision.awaits_approval() && permission.asks_for_approval())
        };
        let (rules, mut judged) = (route.mcp.as_ref()?, HashMap::new());
        let result = catalog.listing(|tool| {
            rules
                .of_tool(&tool.name)
                .is_some_and(|needs| *judged.entry(&needs.0.name).or_insert_with(|| can_use(&needs.0)))
        });
        Some(reply_to.respond("result", result))
    }
}
