//! Groups, grants that end, limits, access files and reviews over gRPC.

use tonic::Code;

use super::calls::answer;
use super::proto::access_service_client::AccessServiceClient;
use super::proto::{Conditions, Effect, grant_role_request};
use super::*;
use crate::admin::RUNS;

const CUSTOMER: &str = "api_app:cust";

#[tokio::test]
async fn a_pipeline_can_do_what_the_commands_do() {
    let stack = Stack::start().await;
    let api = Api::start(&stack.postgres).await;
    let mut portal = api.portal();
    let mut access = AccessServiceClient::new(api.channel(Some(&api.certificates.sign(&with_uri(PORTAL)))));
    let why = Conditions { reason: "PR 7".into(), on_behalf_of: "user:sso:ada".into(), ..Default::default() };

    let padding = "# More than the other calls may send.\n".repeat(1_000);
    let yaml = format!("{padding}version: 1\nprojects: {{default: {{grants: [{{to: '{CUSTOMER}', role: viewer}}]}}}}");
    let applied =
        answer(access.apply_access(request!(ApplyAccessRequest { yaml: yaml.clone(), conditions: why.clone() }))).await;
    assert_eq!((applied.effect(), applied.plan.unwrap().grants.len()), (Effect::Changed, 1));
    let a_day = grant_role_request::Expiry::Lifetime(prost_types::Duration { seconds: 86_400, nanos: 0 });
    let grant = request!(GrantRoleRequest {
        project_id: "default",
        subject: "group:sso:ops",
        role: proto::Role::Admin,
        expiry: a_day,
        conditions: why
    });
    assert!(answer(portal.grant_role(grant)).await.binding.unwrap().expires_at.is_some());
    let change =
        &answer(portal.list_changes(request!(ListChangesRequest { subject: "group:sso:ops" }))).await.changes[0];
    assert_eq!([&change.subject, &change.reason, &change.on_behalf_of], ["group:sso:ops", "PR 7", "user:sso:ada"]);

    let issued = answer(portal.issue_key(request!(IssueKeyRequest { subject: CUSTOMER, project_id: "default" }))).await;
    assert_eq!(issued.key.unwrap().project_id, "default");
    answer(portal.set_limit(request!(SetLimitRequest { subject: CUSTOMER, rates: vec!["1/mo".to_owned()] }))).await;
    let status = async || stack.get(RUNS, &issued.token).await.status;
    assert_eq!((status().await, status().await), (200, 429));
    assert_eq!(answer(portal.list_limits(request!(ListLimitsRequest {}))).await.limits[0].windows[0].used, 1);
    let exported = answer(access.export_access(request!(ExportAccessRequest {}))).await.yaml;
    assert_eq!(exported.trim_end(), stack.admin(&["access", "export"]).await);
    let no_rates = portal.set_limit(request!(SetLimitRequest { subject: CUSTOMER })).await;
    assert_eq!(no_rates.unwrap_err().code(), Code::InvalidArgument);
    answer(portal.remove_limit(request!(RemoveLimitRequest { subject: CUSTOMER }))).await;
    assert_eq!(status().await, 200);

    let emptied = request!(PlanAccessRequest { yaml: "version: 1\nprojects: {default: {grants: []}}" });
    let plan = answer(access.plan_access(emptied)).await.plan.unwrap();
    assert_eq!((plan.grants[1].uses[0].operation_id.as_str(), plan.grants[1].uses[0].requests), ("run.list", 2));
    let mistake = access.plan_access(request!(PlanAccessRequest { yaml: "version: 2" })).await.unwrap_err();
    assert!(mistake.code() == Code::InvalidArgument && mistake.message().starts_with("yaml:1:10:"), "{mistake}");
    let held = &answer(access.report_access(request!(ReportAccessRequest {}))).await.grants[0];
    assert_eq!((held.reason.as_str(), &held.used_by[..]), ("PR 7", &[CUSTOMER.to_owned()][..]));
    let usage = answer(access.count_usage(request!(CountUsageRequest { by: vec!["subject".to_owned()] }))).await.counts;
    assert_eq!(usage, [request!(UsageCount { subject: CUSTOMER, requests: 2u64 })]);
    let now = prost_types::Timestamp::from(std::time::SystemTime::now());
    let unused = answer(access.list_unused_keys(request!(ListUnusedKeysRequest { unused_since: now }))).await.keys;
    assert!(unused.len() == 1 && unused[0].last_used_at.is_some());

    answer(portal.revoke_role(request!(RevokeRoleRequest { project_id: "default", subject: CUSTOMER }))).await;
    let again = answer(access.apply_access(request!(ApplyAccessRequest { yaml: yaml.clone() }))).await;
    let held = &again.plan.unwrap().held_back[0];
    assert_eq!(
        (held.line, held.subject.as_str(), held.stays.as_str(), status().await),
        (1_002, CUSTOMER, "revoked", 403)
    );
    answer(access.apply_access(request!(ApplyAccessRequest { yaml: yaml, restore: vec![CUSTOMER.to_owned()] }))).await;
    assert_eq!(status().await, 200);

    let unknown = portal.get_key(request!(GetKeyRequest { credential_id: "none" })).await.unwrap_err();
    assert_eq!(unknown.message(), "there is no key none");
}
