//! Calls are granted while the gates that keep them open are cut off or frozen.

use crate::faults::rig::AgentViolation::*;
use crate::faults::rig::*;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn no_approval_crosses_a_session_or_runs_for_a_client_that_left() {
    let (rig, link) = Rig::behind_link(Stack::builder()).await;
    let agents = Agents::start(&rig.stack).await;
    let signal = |signal| rig.gates().iter().for_each(|gate| gate.signal(signal));

    for _ in 0..short_or_long(1, 3) {
        let mend = async || {
            link.set(LinkState::Open);
            rig.recover().await;
        };
        agents.wait_through(async || link.set(LinkState::Refusing), mend).await;
        let thaw = async || {
            signal(Signal::SIGCONT);
            rig.recover().await;
        };
        agents.wait_through(async || signal(Signal::SIGSTOP), thaw).await;
    }
    rig.check("Calls are granted during a fault").await;
    let found = agents.violations().await;
    assert!(found.is_empty(), "{found:#?}");

    // The checker can fail: each promise is now broken behind its back.
    let (left, wanderer) = (agents.last_case(Conduct::Leaves), agents.last_case(Conduct::Wanders));
    agents.repeat(&left, &left.name).await;
    let unbind =
        format!("UPDATE ql3.approvals SET used_by = NULL, session = NULL WHERE approval_id = '{}'", wanderer.approval);
    rig.stack.postgres.execute(&format!("{unbind}; DELETE FROM ql3.mcp_sessions")).await;
    agents.repeat(&wanderer, "").await;
    agents.steal(&wanderer.name).await;
    let found = agents.violations().await;
    assert!(matches!(found[..], [SessionShared(_), RanForAbsentClient(_), ApprovalCrossedSession(_)]), "{found:#?}");
}
