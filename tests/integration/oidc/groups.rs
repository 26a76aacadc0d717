//! Groups open the console; roles open project routes.

use serde_json::json;

use super::{POLICY, RUNS, at_console, stack_for, verdict};
use crate::support::{OIDC_GROUP, TestIssuer, tollbook};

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

#[tokio::test]
async fn a_directory_name_is_one_group_in_an_array_and_stops_the_start_in_a_plain_list() {
    const TEAM: &str = "CN=Team A,OU=Groups,DC=example,DC=com";
    let lists = ["TOLLBOOK_OIDC_ALLOWED_GROUPS", "TOLLBOOK_OIDC_WRITE_GROUPS", "TOLLBOOK_PORTAL_ADMIN_GROUPS"];
    let (issuer, array) = (TestIssuer::start().await, json!([TEAM, "other"]).to_string());
    let stack = stack_for(&issuer).env("TOLLBOOK_PORTAL_LISTEN", "127.0.0.1:9194");
    let stack = lists.iter().fold(stack, |stack, list| stack.env(list, &array)).start().await;

    let [member, outsider] = [TEAM, "DC=com"].map(|group| issuer.token_with("alice", json!({"groups": [group, 42]})));
    assert_eq!(verdict(&stack, "PUT", POLICY, &member).await, "200 console_group");
    assert_eq!(at_console(&stack, &outsider).await, "403 group_not_allowed");
    for group in [TEAM, &array] {
        let explain = tollbook(&["explain", "PUT", POLICY, "--as", "user:sso:alice", "--group", group]);
        explain.variables(&stack.variables).await.success();
    }
    let doctor = tollbook(&["doctor"]).variables(&stack.variables).await.stdout;
    assert!(doctor.lines().any(|line| line.contains("administered by") && line.contains(TEAM)), "{doctor}");

    for list in lists {
        let error = tollbook(&["serve"]).variables(&stack.variables).env(list, TEAM).await.failure(1);
        assert!(error.contains(&format!("{list}: looks like a directory name")) && error.contains("JSON"), "{error}");
    }
    let check = async |groups: &str| {
        let partner = format!("{{name: p, url: 'https://p.test', audiences: [a], allowed_groups: {groups}}}");
        let routes = "[{operation: a, method: GET, path: /a, access: console}]";
        let file = stack.files.write("own.yaml", format!("version: 1\nissuers: [{partner}]\nroutes: {routes}"));
        tollbook(&["routes", "check", &file]).await
    };
    assert!(check(&format!("[{TEAM}]")).await.failure(3).contains("own.yaml:2:"));
    check(&json!([TEAM, "CN=Zoë", "OU=b"]).to_string()).await.success();
}

#[tokio::test]
async fn scopes_and_objects_hold_roles_as_groups() {
    let issuer = TestIssuer::start().await;
    let objects = json!({"groups": [{"id": "9", "name": "orders.write"}]});
    for (claim, claims) in [("scope", json!({"scope": "orders.read orders.write"})), ("/groups/*/name", objects)] {
        let stack = stack_for(&issuer).env("TOLLBOOK_OIDC_GROUPS_CLAIM", claim).start().await;
        stack.admin(&["role", "grant", "default", "group:sso:orders.write", "viewer"]).await;
        assert_eq!(verdict(&stack, "GET", RUNS, &issuer.token_with("alice", claims)).await, "200 role_grant");

        let sample = issuer.token_with("bob", json!({"groups": null, "teams": [{"id": "9", "slug": OIDC_GROUP}]}));
        let doctor = tollbook(&["doctor", "--token-stdin"]).variables(&stack.variables).stdin(sample).await;
        assert!(doctor.stdout.contains("/teams/*/slug"), "{doctor:?}");
    }
}
