//! The checker can fail. Each promise is broken for real, behind its back, and it must say which.

use std::time::Duration;

use super::rig::*;
use crate::support::*;

async fn violations(rig: &Rig) -> Vec<Violation> {
    rig.history_on(&rig.stack.postgres.cluster).await.violations(recovery_limit())
}

#[tokio::test(flavor = "multi_thread")]
async fn it_finds_a_row_that_is_missing_or_wrong_or_written_twice() {
    let rig = Rig::start().await;
    let sabotage = [
        "DELETE FROM ql3.security_audit_events",
        "UPDATE ql3.security_audit_events SET outcome = 'denied'",
        "UPDATE ql3.security_audit_events SET subject_id = 'somebody-else'",
        "INSERT INTO ql3.security_audit_events
             (event_id, request_id, operation_id, subject_type, subject_id, authentication_id, outcome, reasons)
         SELECT gen_random_uuid(), request_id, operation_id, subject_type, subject_id, authentication_id, outcome, reasons
         FROM ql3.security_audit_events",
    ];
    for (statement, forwarded) in sabotage.iter().zip(rig.stack.backend.requests()) {
        let event_id = forwarded.header("x-tollbook-event-id").unwrap();
        rig.stack.postgres.execute(&format!("{statement} WHERE event_id = '{event_id}'")).await;
    }

    use Violation::{RecordedTwice, Unrecorded};
    let found = violations(&rig).await;
    assert!(matches!(found[..], [Unrecorded(_), Unrecorded(_), Unrecorded(_), RecordedTwice { .. }]), "{found:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_finds_a_lost_revocation_and_a_good_caller_who_was_refused() {
    let rig = Rig::start().await;

    let victim = rig.load.revoke_one().await;
    // As a failover to a standby that lagged would.
    let undo = "DELETE FROM ql3.api_credentials WHERE version > 1;
                DELETE FROM ql3.project_role_bindings WHERE version > 1;
                UPDATE ql3.identity_subjects SET state = 'active'";
    rig.stack.postgres.execute(undo).await;
    eventually("the victim is back", async || rig.load.call_as(victim).await.contains(&200)).await;
    rig.stack.admin(&["key", "revoke", "steady"]).await;
    eventually("a good caller is refused", async || rig.load.any(|it| it.is_good() && it.status() == Some(401))).await;

    let found = violations(&rig).await;
    assert!(found.iter().any(|it| matches!(it, Violation::AdmittedAfterRevocation(_))), "{found:#?}");
    assert!(found.iter().any(|it| matches!(it, Violation::GoodCallerRefused(_))), "{found:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_finds_a_slow_recovery() {
    let (rig, link) = Rig::behind_link(Stack::builder()).await;
    let limit = Duration::from_millis(500);

    link.set(LinkState::Refusing);
    rig.refused_with("audit_unavailable").await;
    tokio::join!(rig.recover(), async {
        tokio::time::sleep(2 * limit).await;
        link.set(LinkState::Open);
    });

    let found = rig.history_on(&rig.stack.postgres.cluster).await.violations(limit);
    assert!(matches!(found[..], [Violation::SlowRecovery(_)]), "{found:#?}");
}
