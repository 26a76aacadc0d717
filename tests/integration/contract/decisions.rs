//! Each row of the decision table, with its audit row or none.

use envoy_types::pb::envoy::service::auth::v3::CheckRequest;
use futures_util::future::join_all;

use super::*;
use crate::support::*;

#[tokio::test]
async fn an_allow_is_recorded_in_full() {
    let stack = Stack::builder()
        .patch_envoy(|config| config.connection_manager()["preserve_external_request_id"] = true.into())
        .start()
        .await;
    let key = member(&stack, "api_app:ci", "ci-key", "viewer").await;
    let ask = |request_id: String| {
        stack.request("GET", &format!("{RUNS}?limit=5")).bearer_auth(&key).header("x-request-id", request_id).reply()
    };

    let reply = ask("trace-7".to_owned()).await;

    assert_eq!((reply.status, reply.body.as_str()), (200, BACKEND_BODY));
    let row = stack.audit_row(reply.event_id()).await;
    let expected = AuditRow {
        event_id: reply.event_id(),
        occurred_at: row.occurred_at,
        request_id: "trace-7".into(),
        operation_id: "run.list".into(),
        project_id: Some("default".into()),
        subject_type: Some("api_app".into()),
        subject_id: Some("ci".into()),
        authentication_id: Some("api_credential:ci-key:1".into()),
        outcome: "allowed".into(),
        reasons: vec!["role_grant".into()],
        project_version: Some(1),
        binding_version: Some(1),
        enforced: true,
    };
    assert_eq!(row, expected);
    for unusable in ["two words".to_owned(), "x".repeat(129)] {
        let event_id = ask(unusable).await.event_id();
        assert_eq!(stack.audit_row(event_id).await.request_id, event_id.to_string());
    }
}

#[tokio::test]
async fn the_backend_hears_nothing_until_the_row_has_committed() {
    let stack = Stack::start().await;
    let blocker = stack.postgres.connect(Role::Superuser).await;
    blocker.batch_execute("BEGIN; LOCK ql3.security_audit_events IN SHARE MODE").await.unwrap();

    let release = async {
        let waiting = "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)";
        eventually("the INSERT waits", async || blocker.query_one(waiting, &[]).await.unwrap().get(0)).await;
        assert_eq!(stack.backend.request_count(), 0);
        blocker.batch_execute("COMMIT").await.unwrap();
    };
    let (reply, ()) = tokio::join!(stack.get(USAGE, STATIC_TOKEN), release);

    assert_eq!((reply.status, stack.backend.request_count()), (200, 1));
    assert_eq!(recorded(&stack, &reply).await, "allowed: static_token");
}

#[tokio::test]
async fn bad_shapes_unknown_routes_and_public_routes_leave_no_row() {
    let stack = Stack::start().await;
    let bearer = format!("authorization: Bearer {STATIC_TOKEN}");
    let invalid = [
        "/ui/%2e%2e/x",
        "/a%2fb",
        "//x",
        "/a/..;/b",
        "/ui/../v1alpha1/usage",
        "/a%zz",
        "/%75i/",
        &format!("{RUNS}?debug=1"),
    ];
    let unknown = ["/secret?x=/ui/", "/v1alpha1/usage/", "/"];

    for target in invalid {
        let reply = stack.envoy.raw("GET", target, &[&bearer]).await;
        reply.assert_refused(400, "invalid_request");
        assert_eq!(reply.header("x-tollbook-event-id"), None);
    }
    for target in unknown {
        stack.envoy.raw("GET", target, &[&bearer]).await.assert_refused(404, "route_not_found");
    }
    stack.send("DELETE", USAGE, STATIC_TOKEN).await.assert_refused(404, "route_not_found");
    assert_eq!(http_status(&stack.gate.check(CheckRequest::default()).await), 400);
    assert_eq!(stack.envoy.get_anonymously("/ui/?code=1").await.status, 200);
    assert_eq!(stack.get("/ui/", "a-bad-token").await.status, 200);

    assert_eq!((stack.audit_count().await, stack.backend.request_count()), (0, 0));
    for (cause, count) in
        [("invalid_request", invalid.len() + 1), ("route_not_found", unknown.len() + 1), ("public", 2)]
    {
        let counted = stack.gate.metric("tollbook_unaudited_total", &[&format!(r#"cause="{cause}""#)]).await;
        assert_eq!(counted, count as f64, "{cause}");
    }
}

#[tokio::test]
async fn project_policy_refuses_for_the_first_reason_that_holds() {
    let stack = Stack::start().await;
    let viewer = member(&stack, "api_app:viewer", "viewer", "viewer").await;
    let agent = member(&stack, "agent:helper", "agent", "operator").await;
    stack.admin(&["project", "create", "old"]).await;
    stack.grant("old", "api_app:viewer", "viewer").await;
    stack.admin(&["project", "archive", "old"]).await;

    for (method, path, key, error, row) in [
        ("GET", "/api/v3/projects/nowhere/runs", &viewer, "forbidden", "denied: project_not_found"),
        ("POST", "/api/v3/projects/old/tasks/t/runs", &agent, "forbidden", "denied: subject_unbound"),
        ("POST", "/api/v3/projects/old/tasks/t/runs", &viewer, "forbidden", "denied: project_archived"),
        ("POST", START_RUN, &viewer, "forbidden", "denied: permission_missing"),
        ("POST", START_RUN, &agent, "approval_required", "approval_required: agent_action_requires_approval"),
        ("GET", USAGE, &viewer, "forbidden", "denied: credential_kind_refused"),
        ("GET", RUNS, &STATIC_TOKEN.to_owned(), "forbidden", "denied: credential_kind_refused"),
    ] {
        let reply = stack.send(method, path, key).await;
        reply.assert_refused(403, error);
        assert_eq!(recorded(&stack, &reply).await, row);
        assert!(stack.audit_row(reply.event_id()).await.subject().is_some());
    }
    assert_eq!(stack.backend.request_count(), 0);

    assert_eq!(stack.send("HEAD", RUNS, &agent).await.status, 200);
    let archived = stack.audit_row(stack.get("/api/v3/projects/old/runs", &viewer).await.event_id()).await;
    assert_eq!((archived.outcome.as_str(), archived.project_version), ("allowed", Some(2)));
}

#[tokio::test]
async fn a_corrupt_row_is_an_outage_for_its_own_request_alone() {
    let stack = Stack::start().await;
    let good = member(&stack, "api_app:good", "good", "viewer").await;
    let (credential, policy) = ("authentication_unavailable", "authorization_unavailable");
    let mut cases = Vec::new();
    for (name, table, assignment, error) in [
        ("digest", "api_credentials", "secret_digest = 'xyz'", credential),
        ("state", "api_credentials", "state = 'paused'", credential),
        ("expiry", "api_credentials", "expires_at = 'infinity'", credential),
        ("subject", "identity_subjects", "state = 'unsure'", credential),
        ("role", "project_role_bindings", "role = 'The Emperor'", policy),
    ] {
        cases.push((member(&stack, &format!("api_app:{name}"), name, "viewer").await, error));
        corrupt(&stack, table, &format!("{assignment} WHERE subject_id = '{name}'")).await;
    }

    let keys = cases.iter().flat_map(|(key, _)| [key, &good]);
    let replies = join_all(keys.map(|key| stack.get(RUNS, key))).await;

    for ((_, error), pair) in cases.iter().zip(replies.chunks(2)) {
        pair[0].assert_refused(503, error);
        let reason = if *error == policy { "policy_corrupt" } else { "credential_corrupt" };
        assert_eq!(recorded(&stack, &pair[0]).await, format!("{error}: {reason}"));
        assert_eq!(pair[1].status, 200);
    }
    assert_eq!(stack.backend.request_count(), cases.len());

    corrupt(&stack, "projects", "state = 'melted'").await;
    stack.get(RUNS, &good).await.assert_refused(503, policy);
}

#[tokio::test]
async fn a_lookup_that_cannot_finish_is_recorded_as_unavailable() {
    let stack = Stack::builder().env("TOLLBOOK_CHECK_TIMEOUT", "4500ms").env("TOLLBOOK_MAX_IN_FLIGHT", 1).start().await;
    let blocker = stack.postgres.connect(Role::Superuser).await;
    blocker.batch_execute("BEGIN; LOCK ql3.project_role_bindings").await.unwrap();

    let crowd_in = async {
        eventually("a check is in flight", async || stack.gate.metric("tollbook_in_flight", &[]).await == 1.0).await;
        stack.get(USAGE, STATIC_TOKEN).await
    };
    let (stuck, shed) = tokio::join!(stack.get(USAGE, STATIC_TOKEN), crowd_in);

    stuck.assert_refused(503, "authentication_unavailable");
    assert_eq!(recorded(&stack, &stuck).await, "authentication_unavailable: database_unavailable");
    shed.assert_refused(503, "overloaded");
    assert_eq!((stack.audit_count().await, stack.backend.request_count()), (1, 0));
}

#[tokio::test]
async fn with_the_database_down_only_public_routes_pass() {
    let stack = Stack::start().await;
    stack.postgres.stop().await;

    for bearer in [STATIC_TOKEN, "a-bad-token"] {
        let reply = stack.get(USAGE, bearer).await;
        reply.assert_refused(503, "audit_unavailable");
        assert_eq!(reply.header("x-tollbook-event-id"), None);
    }
    assert_eq!(stack.envoy.get_anonymously("/ui/").await.status, 200);
    assert!(stack.gate.is_ready().await);
    assert_eq!(stack.backend.request_count(), 0);
}

#[tokio::test]
async fn a_refused_upload_is_answered_before_its_body_is_sent() {
    let stack = Stack::start().await;

    let reply = stack.envoy.raw("POST", USAGE, &["authorization: Bearer wrong", "content-length: 200000000"]).await;

    reply.assert_refused(401, "authentication_required");
    assert_eq!(stack.backend.request_count(), 0);
}
