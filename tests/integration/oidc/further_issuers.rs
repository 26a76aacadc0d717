//! The issuers that a registry names.

use serde_json::json;

use super::{POLICY, RUNS, at_console, stack_for, verdict};
use crate::support::{IssuerFault, OIDC_CLIENT_ID, SigningKey, Stack, TestIssuer, merged};

/// Every key has the same `kid`, so that only `iss` can tell them apart.
async fn issuer() -> TestIssuer {
    TestIssuer::start_with(SigningKey::generate("ES256", "same")).await
}

fn registry(issuers: &[(&TestIssuer, &str)]) -> String {
    let entries =
        issuers.iter().map(|(it, rest)| format!("  - {{ url: '{}', ca_file: '{}', {rest} }}\n", it.url, it.ca_file));
    format!(
        "version: 1
issuers:
{}permissions:
  run.read: {{ role: viewer, read_only: true }}
  run.start: {{ role: operator }}
routes:
  - {{ operation: usage.read, method: GET, path: /v1alpha1/usage, access: console }}
  - {{ operation: policy.put, method: PUT, path: {POLICY}, access: console_write }}
  - {{ operation: run.list, method: GET, path: {RUNS}, permission: run.read, project: default }}
  - {{ operation: run.start, method: POST, path: {RUNS}, permission: run.start, project: default }}
",
        entries.collect::<String>()
    )
}

#[tokio::test]
async fn access_and_workload_tokens_pass_where_their_issuer_is_configured_for_them() {
    let (cognito, cluster) = (issuer().await, issuer().await);
    let routes = registry(&[
        (&cognito, "name: cognito, audiences: [mobile, web], tokens: access"),
        (&cluster, "name: k8s, audiences: [tollbook], tokens: access, subject_type: agent"),
    ]);
    let stack = Stack::builder().routes(&routes).start().await;
    stack.grant("default", "user:cognito:alice", "viewer").await;
    stack.grant("default", "agent:k8s:system:serviceaccount:ci:triage", "operator").await;

    for (claims, expected) in [
        (json!({"client_id": "web"}), "200 role_grant"),
        (json!({"client_id": "other"}), "401 token_audience_mismatch"),
        (json!({"client_id": "web", "aud": "https://another-api.example"}), "401 token_audience_mismatch"),
        (json!({}), "401 token_audience_mismatch"),
    ] {
        let access = merged(merged(cognito.claims("alice"), json!({"aud": null, "token_use": "access"})), claims);
        assert_eq!(verdict(&stack, "GET", RUNS, &cognito.signer().sign(&access)).await, expected, "{access}");
    }

    let claims = json!({"aud": ["https://kubernetes.default.svc", "tollbook"], "azp": "other", "groups": null});
    let workload = cluster.token_with("system:serviceaccount:ci:triage", claims);
    assert_eq!(verdict(&stack, "GET", RUNS, &workload).await, "200 role_grant");
    let seen = stack.backend.last_request();
    assert_eq!(seen.header("x-tollbook-subject-type"), Some("agent"));
    assert_eq!(seen.header("x-tollbook-assurance"), Some("service"));
    assert_eq!(verdict(&stack, "POST", RUNS, &workload).await, "403 agent_action_requires_approval");
    assert!(!stack.gate.log().contains("look like groups"));
}

#[tokio::test]
async fn a_workload_is_of_the_type_that_its_issuer_declares() {
    let (ci, tools) = (issuer().await, issuer().await);
    let routes = registry(&[
        (&ci, "name: ci, audiences: [tollbook], tokens: access, subject_type: api_app"),
        (&tools, "name: tools, audiences: [tollbook], tokens: access, subject_type: mcp_client"),
    ]);
    let stack = Stack::builder().routes(&routes).start().await;
    let sub = "repo:example/site:ref:refs/heads/main";

    for (issuer, prefix) in [(&ci, "api_app:ci"), (&tools, "mcp_client:tools")] {
        let token = issuer.token_with(sub, json!({"aud": "tollbook"}));
        assert_eq!(verdict(&stack, "POST", RUNS, &token).await, "403 subject_unbound");
        stack.grant("default", &format!("{prefix}:{sub}"), "operator").await;
        assert_eq!(verdict(&stack, "POST", RUNS, &token).await, "200 role_grant");
        assert_eq!(at_console(&stack, &token).await, "403 group_not_allowed");
    }
}

#[tokio::test]
async fn issuers_share_no_subject_no_key_no_group_and_no_outage() {
    let (sso, partner, contractor, down) = (issuer().await, issuer().await, issuer().await, issuer().await);
    down.set_fault(IssuerFault::Down);
    let audience = format!("audiences: [{OIDC_CLIENT_ID}]");
    let own_groups = "groups_claim: teams, allowed_groups: [support], write_groups: [leads]";
    let routes = registry(&[
        (&partner, &format!("name: partner, {audience}")),
        (&contractor, &format!("name: contractor, {audience}, {own_groups}")),
        (&down, &format!("name: down, {audience}")),
    ]);
    let stack = stack_for(&sso).routes(&routes).start().await;
    stack.grant("default", "user:sso:alice", "viewer").await;

    assert_eq!(at_console(&stack, &down.token("alice")).await, "503 signing_keys_unavailable");
    assert_eq!(verdict(&stack, "GET", RUNS, &sso.token("alice")).await, "200 role_grant");
    for sub in ["alice", "sso:alice"] {
        let row = stack.audit_row(stack.get(RUNS, &partner.token(sub)).await.event_id()).await;
        assert_eq!((row.subject().unwrap(), row.outcome.as_str()), (format!("user:partner:{sub}"), "denied"));
    }
    let posing_as_sso = partner.signer().sign(&sso.claims("alice"));
    assert_eq!(verdict(&stack, "GET", RUNS, &posing_as_sso).await, "401 token_signature_invalid");

    assert_eq!(at_console(&stack, &partner.token("alice")).await, "403 group_not_allowed");
    for (teams, to_read, to_write) in [
        (json!(["platform"]), "403 group_not_allowed", "403 group_not_allowed"),
        (json!(["support"]), "200 console_group", "403 write_group_required"),
        (json!(["support", "leads"]), "200 console_group", "200 console_group"),
    ] {
        let token = contractor.token_with("alice", json!({"teams": teams}));
        assert_eq!(at_console(&stack, &token).await, to_read);
        assert_eq!(verdict(&stack, "PUT", POLICY, &token).await, to_write);
    }
    assert_eq!(
        at_console(&stack, &sso.token_with("alice", json!({"groups": "support"}))).await,
        "403 group_not_allowed"
    );
}
