//! The checker can fail. Each promise is broken for real, behind its back, and it must say which.

use std::time::Duration;

use super::rig::Violation::*;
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
    // A second row for a caller with a limit or an approval would break that rule too.
    let plain_requests = eventually_some("a plain caller has a row for each sabotage", async || {
        let mut requests = rig.stack.backend.requests();
        requests.retain(|it| it.header("x-tollbook-subject-id") == Some("steady"));
        (requests.len() >= sabotage.len()).then_some(requests)
    });
    for (statement, forwarded) in sabotage.iter().zip(plain_requests.await) {
        let event_id = forwarded.header("x-tollbook-event-id").unwrap();
        rig.stack.postgres.execute(&format!("{statement} WHERE event_id = '{event_id}'")).await;
    }

    let mut found = violations(&rig).await;
    // Whether these two notice depends on how far they had got.
    found.retain(|it| !matches!(it, NotExported(_) | SealsDoNotVerify(_)));
    assert!(matches!(found[..], [Unrecorded(_), Unrecorded(_), Unrecorded(_), RecordedTwice { .. }]), "{found:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_finds_a_row_behind_the_follower_and_the_seals_and_a_follower_that_ended() {
    let rig = Rig::start().await;
    rig.load.wait_until_each_rule_is_tested().await;

    let backdate = "
        INSERT INTO ql3.security_audit_events
            (event_id, occurred_at, request_id, operation_id, subject_type, subject_id, authentication_id, outcome, reasons)
        SELECT gen_random_uuid(), occurred_at, 'late', operation_id, subject_type, subject_id, authentication_id, outcome, reasons
        FROM ql3.security_audit_events ORDER BY occurred_at LIMIT 1";
    rig.stack.postgres.execute(backdate).await;
    rig.follower.signal(Signal::SIGUSR2);

    let found = violations(&rig).await;
    assert!(matches!(found[..], [FollowerGaveUp(_), NotExported(_), SealsDoNotVerify(_)]), "{found:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_finds_each_wrong_admission_and_a_good_caller_who_was_refused() {
    let rig = Rig::start().await;
    let (load, stack) = (&rig.load, &rig.stack);
    load.wait_until_each_rule_is_tested().await;
    let revoked = load.revoke_one().await;
    let can_be_swapped = "SELECT EXISTS (SELECT FROM ql3.approvals a JOIN ql3.approvals other USING (subject)
                          WHERE a.used_by IS NOT NULL AND (other.target, other.body) <> (a.target, a.body))";
    eventually("a used approval has another beside it", async || stack.postgres.value(can_be_swapped, &[]).await).await;

    // Most of this is what a failover to a standby that lagged would do.
    let undo = "
        DELETE FROM ql3.api_credentials WHERE version > 1;
        DELETE FROM ql3.project_role_bindings WHERE version > 1;
        DELETE FROM ql3.group_role_bindings WHERE version > 1;
        DELETE FROM ql3.limits;
        DELETE FROM ql3.limit_usage;
        DELETE FROM ql3.permission_uses;
        INSERT INTO ql3.permission_uses VALUES ('user:sso:innocent', 'private.read', now(), gen_random_uuid());
        INSERT INTO ql3.limit_usage (subject_type, subject_id, budget, counted_at, admitted)
        VALUES ('user', 'sso:innocent', 'pay#amount', now(), '{10,10,10,10,10}');
        UPDATE ql3.identity_subjects SET state = 'active';
        UPDATE ql3.project_role_bindings SET expires_at = NULL;
        UPDATE ql3.group_role_bindings SET expires_at = NULL;
        UPDATE ql3.approvals a SET used_by = NULL, digest = other.digest, salt = other.salt, gist = NULL, parts = NULL
        FROM ql3.approvals other
        WHERE a.used_by IS NOT NULL AND other.subject = a.subject AND (other.target, other.body) <> (a.target, a.body)";
    stack.postgres.execute(undo).await;
    stack.grant("default", "user:sso:mover", "viewer").await;
    stack.admin(&["key", "revoke", "steady"]).await;

    let innocent = |path: &str, standing| Caller {
        path: path.into(),
        ..Caller::in_group(&rig.issuer, "innocent", "readers", standing)
    };
    load.at_once(vec![innocent("/send", Standing::Sending), innocent("/pay/1.00", Standing::Paying)]).await;

    // A read would be noted again.
    let earlier = load.exchanges(|it| !matches!(it.caller.standing, Standing::Changing(_) | Standing::Reading));
    load.at_once(earlier.into_iter().map(|it| it.caller).chain([revoked]).collect()).await;

    let found = violations(&rig).await;
    for kind in [
        "AdmittedWithoutAccess",
        "AdmittedOnLostGroup",
        "AdmittedOnEndedGrant",
        "AdmittedPastLimit",
        "SpentPastBudget",
        "RefusedWithinBudget",
        "UseMissed",
        "UseMadeUp",
        "GoodCallerRefused",
        "CommandBelied",
        "ApprovalUsedTwice",
        "AdmittedWithoutItsApproval",
    ] {
        assert!(found.iter().any(|it| format!("{it:?}").starts_with(kind)), "no {kind} in {found:#?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_finds_a_slow_recovery_and_the_callers_who_were_not_served() {
    let (rig, link) = Rig::behind_link(Stack::builder()).await;
    let limit = Duration::from_millis(500);

    link.set(LinkState::Refusing);
    rig.refused_with("audit_unavailable").await;
    tokio::join!(rig.recover(), async {
        tokio::time::sleep(2 * limit).await;
        link.set(LinkState::Open);
    });

    let history = rig.history_on(&rig.stack.postgres.cluster).await;
    let found = history.violations(limit);
    assert!(matches!(found[..], [SlowRecovery(_)]), "{found:#?}");
    assert!(matches!(history.unserved(Exchange::is_good)[..], [BystanderNotServed(_), ..]));
}

#[tokio::test(flavor = "multi_thread")]
async fn it_finds_a_report_that_counts_too_few() {
    let rig = Rig::with_portal(Stack::builder().env("TOLLBOOK_FAILURES_PER_SOURCE", 1)).await;
    for turn in 0..5 {
        rig.load.at_once(Caller::noisy(&rig.issuer, turn)).await;
    }
    let remove = "WITH gone AS (DELETE FROM ql3.tallies WHERE (kind).project_id = 'noise' RETURNING 1) SELECT count(*) FROM gone";
    eventually("there are counts to remove", async || rig.stack.postgres.value::<i64>(remove, &[]).await > 0).await;

    let found = violations(&rig).await;
    assert!(matches!(found[..], [Miscounted { .. }, Miscounted { .. }]), "{found:#?}");
}
