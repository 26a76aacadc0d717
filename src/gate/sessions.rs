//! What a request's commit must confirm or change in its MCP session.

use super::check::Check;
use crate::domain::mcp_session::{InSession, Obstacle, Step};
use crate::domain::policy::Decision;
use crate::store::audit_log::SessionCondition;

impl Check {
    /// `met` is what stopped the request's last commit. `None` for a request that has nothing to do with a session.
    pub(super) fn session_condition(
        &self,
        decision: &Decision,
        is_held: bool,
        met: Option<Obstacle>,
    ) -> Option<Box<SessionCondition>> {
        let sent = self.intent()?.session;
        sent.id.or(sent.cancels)?;
        let step = match sent.step {
            // It changes the session only if it uses an approval, which the commit then notes.
            _ if is_held => Some(Step::Connect),
            _ if !decision.allows() => None,
            // In shadow mode even a refused call runs, so no session is known to be new.
            Some(Step::Begin) if !self.enforced => Some(Step::Connect),
            step => step,
        };
        let changes_it = met.is_some() || sent.cancels.is_some() || matches!(step, Some(Step::Begin | Step::Close));
        let in_turn = step.is_some() && (is_held || changes_it);
        Some(Box::new(SessionCondition { session: InSession { step, ..sent }, in_turn }))
    }
}
