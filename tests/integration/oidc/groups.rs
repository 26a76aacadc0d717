//! Groups open the console; roles open project routes.

use serde_json::json;

use super::{POLICY, RUNS, at_console, stack_for, verdict};
use crate::support::{OIDC_GROUP, TestIssuer};

#[tokio::test]
async fn an_allowed_group_opens_the_console_and_a_write_group_narrows_its_writes() {
    let (issuer, graph) = (TestIssuer::start().await, TestIssuer::start().await);
    let stack = stack_for(&issuer)
        .env("TOLLBOOK_OIDC_ALLOWED_GROUPS", "platform, finance")
        .env("TOLLBOOK_OIDC_WRITE_GROUPS", "editors")
        .start()
        .await;
    let too_many = json!({
        "groups": null, "_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {"endpoint": graph.url}},
    });

    for (claims, to_read, to_write) in [
        (json!({"groups": ["finance", "editors"]}), "200 console_group", "200 console_group"),
        (json!({"groups": "platform"}), "200 console_group", "403 write_group_required"),
        (json!({"groups": ["editors"]}), "403 group_not_allowed", "403 group_not_allowed"),
        (json!({"groups": null}), "403 groups_claim_missing", "403 groups_claim_missing"),
        (too_many, "403 groups_overage", "403 groups_overage"),
    ] {
        let token = issuer.token_with("alice", claims.clone());
        assert_eq!(at_console(&stack, &token).await, to_read, "{claims}");
        assert_eq!(verdict(&stack, "PUT", POLICY, &token).await, to_write, "{claims}");
    }
    assert!(graph.requested_paths().is_empty());
}

#[tokio::test]
async fn the_groups_claim_is_a_literal_name_or_a_pointer_and_the_log_helps_to_find_it() {
    let issuer = TestIssuer::start().await;
    let auth0 = issuer.token_with("alice", json!({"https://example.com/roles": [OIDC_GROUP], "x\nforged": ["a"]}));
    let keycloak = issuer.token_with("alice", json!({"realm_access": {"roles": [OIDC_GROUP]}, "x\nforged": ["a"]}));
    let claims = [("https://example.com/roles", &auth0), ("/realm_access/roles", &keycloak)];

    for ((name, token), (other_name, other_token)) in claims.into_iter().zip(claims.into_iter().rev()) {
        let stack = stack_for(&issuer).env("TOLLBOOK_OIDC_GROUPS_CLAIM", name).start().await;

        assert_eq!(verdict(&stack, "PUT", POLICY, token).await, "200 console_group");
        let started = std::time::Instant::now();
        for refused in [other_token, &issuer.token("bob"), &issuer.token("carol")] {
            assert_eq!(at_console(&stack, refused).await, "403 groups_claim_missing");
        }

        let hint = stack.gate.log_line("look like groups").await;
        assert!(hint.contains(other_name) && hint.contains(r"x\nforged") && !hint.contains(OIDC_GROUP), "{hint}");
        assert!(stack.gate.log().matches("look like groups").count() as u64 <= 1 + started.elapsed().as_secs() / 10);
    }
}

#[tokio::test]
async fn roles_alone_open_project_routes_and_a_disabled_user_is_out_everywhere() {
    let issuer = TestIssuer::start().await;
    let stack = stack_for(&issuer).start().await;
    let in_group = issuer.token_with("alice", json!({"roles": ["owner"], "project": "default"}));
    let in_no_group = issuer.token_with("alice", json!({"groups": null}));
    let cancel = format!("{RUNS}/7/cancellation");

    assert_eq!(verdict(&stack, "GET", RUNS, &in_group).await, "403 subject_unbound");

    stack.grant("default", "user:sso:alice", "viewer").await;
    assert_eq!(verdict(&stack, "GET", RUNS, &in_no_group).await, "200 role_grant");
    assert_eq!(stack.backend.last_request().header("x-tollbook-role"), Some("viewer"));
    assert_eq!(verdict(&stack, "POST", &cancel, &in_group).await, "403 permission_missing");

    stack.grant("default", "user:sso:alice", "owner").await;
    assert_eq!(verdict(&stack, "POST", &cancel, &in_group).await, "200 role_grant");
    assert_eq!(at_console(&stack, &in_no_group).await, "403 groups_claim_missing");

    stack.admin(&["subject", "disable", "user:sso:alice"]).await;
    assert_eq!(at_console(&stack, &in_group).await, "401 subject_disabled");
    assert_eq!(verdict(&stack, "PUT", POLICY, &in_group).await, "401 subject_disabled");
    assert_eq!(verdict(&stack, "GET", RUNS, &in_group).await, "401 subject_disabled");

    stack.admin(&["subject", "enable", "user:sso:alice"]).await;
    stack.admin(&["role", "revoke", "default", "user:sso:alice"]).await;
    assert_eq!(at_console(&stack, &in_group).await, "200 console_group");
    assert_eq!(verdict(&stack, "GET", RUNS, &in_group).await, "403 subject_unbound");
}
