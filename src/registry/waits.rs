//! `approval_wait`, and the routes whose requests the gate may keep open, so that the proxy must allow for it.

use std::time::Duration;

use jiff::SignedDuration;

use super::Route;
use super::file::PermissionEntry;
use super::mistake::Mistakes;
use crate::domain::approval::LONGEST_WAIT;
use crate::domain::requirement::Access;

pub(super) fn check(permission: &PermissionEntry, mistakes: &mut Mistakes) -> Option<Duration> {
    let text = permission.approval_wait.as_ref()?;
    if permission.approval.as_ref().is_none_or(|rule| rule.value == "never") {
        return mistakes.instead(text.referenced, "`approval_wait` needs `approval: agents` or `approval: everyone`");
    }
    mistakes.check(text, |text| {
        let wait = text.parse::<SignedDuration>().ok().and_then(|wait| Duration::try_from(wait).ok());
        wait.filter(|wait| (Duration::from_secs(1)..=LONGEST_WAIT).contains(wait))
            .ok_or("`approval_wait` is from 1s to 4m, such as 45s; proxies end a request that is silent for longer")
    })
}

impl Route {
    /// On an MCP route any approval counts, since the answers that follow an approved call always wait.
    pub fn may_wait(&self) -> bool {
        match (&self.mcp, &self.access) {
            (Some(mcp), _) => {
                let mut needs =
                    mcp.tools.values().chain(mcp.methods.values()).chain(&mcp.resources).chain(&mcp.prompts);
                needs.any(|needs| needs.0.asks_for_approval())
            }
            (None, Access::Protected(requirement)) => {
                requirement.permission().is_some_and(|it| it.approval_wait.is_some())
            }
            (None, Access::Public) => false,
        }
    }
}
