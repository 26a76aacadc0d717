//! What the calls do.

use tonic::{Code, Response, Status};

use super::proto::issue_key_request::Expiry;
use super::proto::{Conditions, Effect, KeyStatus};
use super::*;
use crate::admin::{RUNS, column, everything, given, json_of, secret_of};

const BILLING: &str = "api_app:billing";

pub(super) async fn answer<T>(call: impl Future<Output = Result<Response<T>, Status>>) -> T {
    call.await.unwrap().into_inner()
}

async fn refusal<T>(call: impl Future<Output = Result<T, Status>>) -> Code {
    call.await.err().unwrap().code()
}

#[tokio::test]
async fn each_change_holds_at_the_gate_and_is_recorded_under_its_caller() {
    let stack = Stack::start().await;
    let api = Api::start(&stack.postgres).await;
    let (mut portal, mut pipeline) = (api.portal(), api.pipeline());
    let status = async |token: &str| stack.get(RUNS, token).await.status;
    let grant = request!(GrantRoleRequest { project_id: "default", subject: BILLING, role: proto::Role::Viewer });

    answer(portal.add_subject(request!(AddSubjectRequest { subject: BILLING }))).await;
    answer(portal.grant_role(grant)).await;
    let first =
        answer(portal.issue_key(request!(IssueKeyRequest { subject: BILLING, credential_id: "a" }))).await.token;
    assert_eq!(status(&first).await, 200);
    let shown = answer(portal.get_key(request!(GetKeyRequest { credential_id: "a" }))).await;
    let used_at = stack.postgres.audit_rows().await.pop().unwrap().occurred_at;
    assert_eq!(shown.last_used_at.unwrap().seconds, used_at.as_second());

    let rotated = answer(pipeline.rotate_key(request!(RotateKeyRequest { credential_id: "a" }))).await.token;
    assert_eq!((status(&first).await, status(&rotated).await), (401, 200));
    answer(portal.disable_subject(request!(DisableSubjectRequest { subject: BILLING }))).await;
    assert_eq!(status(&rotated).await, 401);
    answer(portal.enable_subject(request!(EnableSubjectRequest { subject: BILLING }))).await;
    assert_eq!(status(&rotated).await, 200);
    answer(portal.revoke_role(request!(RevokeRoleRequest { project_id: "default", subject: BILLING }))).await;
    assert_eq!(status(&rotated).await, 403);
    answer(portal.revoke_key(request!(RevokeKeyRequest { credential_id: "a" }))).await;
    assert_eq!(status(&rotated).await, 401);
    let by_hand = stack.admin(&["key", "issue", BILLING, "--id", "b"]).await;
    let revoked = answer(portal.revoke_all_keys(request!(RevokeAllKeysRequest { subject: BILLING }))).await;
    assert_eq!((revoked.credential_ids, status(&by_hand).await), (vec!["b".to_owned()], 401));

    let changes = answer(portal.list_changes(request!(ListChangesRequest { credential_id: "a" }))).await.changes;
    let (by_portal, by_pipeline) = (format!("system:api:{PORTAL}"), format!("system:api:{PIPELINE}"));
    let told: Vec<_> = changes.iter().map(|change| (change.action.as_str(), &change.actor)).collect();
    assert_eq!(told, [("key.revoke", &by_portal), ("key.rotate", &by_pipeline), ("key.issue", &by_portal)]);
    assert_eq!((changes[0].before["state"].as_str(), changes[0].after["state"].as_str()), ("active", "revoked"));
    for change in changes {
        let row = stack.audit_row(change.event_id.parse().unwrap()).await;
        assert_eq!((row.subject(), row.authentication_id), (Some(change.actor), Some("admin:api".into())));
    }
    let history = json_of(&stack.postgres, "history --key b").await;
    assert_eq!(column(&history, "actor"), [by_portal.as_str(), "system:db:admin"]);
    let log = api.process.log();
    assert!(![secret_of(&first), secret_of(&rotated), PEPPER].iter().any(|secret| log.contains(secret)));
}

#[tokio::test]
async fn reads_see_what_the_command_line_made() {
    let postgres = Postgres::start().await;
    let setup = [
        "key issue api_app:billing --id a --expires 2999-01-01",
        "key issue api_app:billing --id b --expires never",
        "key issue agent:triage --id c --expires 1d",
        "key revoke c",
        "role grant default api_app:billing owner",
        "subject disable agent:triage",
    ];
    given(&postgres, &setup).await;
    let api = Api::start(&postgres).await;
    let mut portal = api.portal();

    let first = answer(portal.list_keys(request!(ListKeysRequest { page_size: 2u32, include_ended: true }))).await;
    let rest = request!(ListKeysRequest { page_token: first.next_page_token, include_ended: true });
    let rest = answer(portal.list_keys(rest)).await;
    let keys: Vec<_> = first.keys.iter().chain(&rest.keys).map(|key| (&*key.credential_id, key.status())).collect();
    assert_eq!(keys, [("a", KeyStatus::Active), ("b", KeyStatus::Active), ("c", KeyStatus::Revoked)]);
    assert_eq!((rest.keys.len(), rest.next_page_token.as_str()), (1, ""));
    let end = prost_types::Timestamp::date(2999, 1, 1).unwrap();
    assert_eq!((first.keys[0].expires_at, first.keys[1].expires_at), (Some(end), None));
    assert_eq!(answer(portal.list_keys(request!(ListKeysRequest { expires_by: end }))).await.keys, first.keys[..1]);

    let triage = answer(portal.get_subject(request!(GetSubjectRequest { subject: "agent:triage" }))).await;
    assert_eq!((triage.disabled, triage.version), (true, 2));
    assert_eq!(answer(portal.list_subjects(request!(ListSubjectsRequest { disabled: true }))).await.subjects, [triage]);

    let binding = answer(portal.get_role(request!(GetRoleRequest { project_id: "default", subject: BILLING }))).await;
    assert_eq!((binding.role(), binding.revoked), (proto::Role::Owner, false));
    assert_eq!(answer(portal.list_roles(request!(ListRolesRequest { subject: BILLING }))).await.bindings, [binding]);
}

#[tokio::test]
async fn a_replay_has_no_token_and_each_refusal_has_its_code() {
    let postgres = Postgres::start().await;
    let api = Api::start(&postgres).await;
    let mut portal = api.portal();
    let once = Conditions { idempotency_key: "order-17".into(), ..Default::default() };
    let an_hour = Expiry::Lifetime(prost_types::Duration { seconds: 3600, nanos: 0 });
    let issue = request!(IssueKeyRequest { subject: BILLING, conditions: once.clone(), expiry: an_hour });

    let issued = answer(portal.issue_key(issue.clone())).await;
    let key = issued.key.clone().unwrap();
    assert!(issued.effect() == Effect::Changed && issued.token.starts_with("ql3c_"));
    assert_eq!(key.expires_at.unwrap().seconds - key.not_before.unwrap().seconds, 3600);
    // Each caller's idempotency keys are its own.
    assert_eq!(answer(api.pipeline().issue_key(issue.clone())).await.effect(), Effect::Changed);
    let before = everything(&postgres).await;
    let replayed = answer(portal.issue_key(issue)).await;
    assert_eq!((replayed.effect(), replayed.token.as_str(), &replayed.key), (Effect::Replayed, "", &issued.key));

    let id = key.credential_id.as_str();
    let stale = Conditions { expected_version: Some(7), ..Default::default() };
    let past = Expiry::ExpiresAt(prost_types::Timestamp::date(2001, 1, 1).unwrap());
    let endless = Expiry::Lifetime(prost_types::Duration { seconds: i64::MAX, nanos: i32::MAX });
    for (request, code) in [
        (request!(IssueKeyRequest { subject: "billing" }), Code::InvalidArgument),
        (request!(IssueKeyRequest { subject: BILLING, expiry: past }), Code::InvalidArgument),
        (request!(IssueKeyRequest { subject: BILLING, expiry: endless }), Code::InvalidArgument),
        (request!(IssueKeyRequest { subject: "x".repeat(20_000) }), Code::OutOfRange),
        (request!(IssueKeyRequest { subject: BILLING, credential_id: id }), Code::AlreadyExists),
        (request!(IssueKeyRequest { subject: "user:other", conditions: once }), Code::FailedPrecondition),
    ] {
        assert_eq!(refusal(portal.issue_key(request)).await, code);
    }
    let revoke = request!(RevokeKeyRequest { credential_id: id, conditions: stale });
    assert_eq!(refusal(portal.revoke_key(revoke)).await, Code::Aborted);
    let no_role = request!(GrantRoleRequest { project_id: "default", subject: BILLING });
    assert_eq!(refusal(portal.grant_role(no_role)).await, Code::InvalidArgument);
    assert_eq!(refusal(portal.get_key(request!(GetKeyRequest { credential_id: "none" }))).await, Code::NotFound);
    assert_eq!(everything(&postgres).await, before);

    let revoke = request!(RevokeKeyRequest { credential_id: id });
    postgres.stop().await;
    assert_eq!(refusal(portal.revoke_key(revoke.clone())).await, Code::Unavailable);
    postgres.restart().await;
    assert_eq!(answer(portal.revoke_key(revoke)).await.effect(), Effect::Changed);
}

#[tokio::test]
async fn a_custom_role_is_granted_and_revoked_by_its_name() {
    let postgres = Postgres::start().await;
    let api = Api::start(&postgres).await;
    crate::admin::given(&postgres, &["role create invoices", "role grant default api_app:billing viewer"]).await;

    let grant = request!(GrantRoleRequest { project_id: "default", subject: BILLING, custom_role: "invoices" });
    let granted = api.portal().grant_role(grant).await.unwrap().into_inner().binding.unwrap();
    assert_eq!((granted.role(), granted.custom_role.as_str()), (proto::Role::Unspecified, "invoices"));
    let revoke = request!(RevokeRoleRequest { project_id: "default", subject: BILLING, only_role: "viewer" });
    api.portal().revoke_role(revoke).await.unwrap();
    let left = api.portal().get_role(request!(GetRoleRequest { project_id: "default", subject: BILLING })).await;
    assert_eq!(
        left.map(|left| (left.get_ref().revoked, left.into_inner().custom_role)).unwrap(),
        (false, "invoices".into())
    );
}
