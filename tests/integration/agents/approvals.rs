//! An approval admits the request that it was given for, once.

use futures_util::future::join_all;
use serde_json::json;

use super::*;

const DROP: &str = "/tables/orders?cascade=1";

#[tokio::test]
async fn an_approved_request_passes_once_of_fifty_repeats_on_two_gates() {
    let stack = Stack::builder().routes(ROUTES).replicas(2).start().await;
    let (agent, other) = (operator(&stack, "agent:bot").await, operator(&stack, "agent:other").await);
    let body = "{\"why\":\"tidy\u{202e}\\u001b[2J\",\"rows\":9007199254740993}";

    let first = post(&stack, DROP, &agent, body).await;
    let id = held(&first);
    assert_eq!((first.status, first.json()), (403, json!({"error": "approval_required", "approval_id": id})));
    assert_eq!(held(&post(&stack, DROP, &agent, body).await), id);
    assert!(stack.admin(&["approval", "list"]).await.contains(&id));
    let text = stack.admin(&["approval", "show", &id]).await;
    for part in ["agent:bot", DROP, r#""why": "tidy\u{202e}\u001b[2J""#, "9007199254740993"] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    stack.admin(&["approval", "grant", &id]).await;

    let elsewhere = stack.request("POST", DROP).bearer_auth(&agent).header("content-type", "application/json");
    let changed = [
        post(&stack, "/tables/users?cascade=1", &agent, body).await,
        post(&stack, "/tables/orders", &agent, body).await,
        post(&stack, DROP, &agent, body.replace("993", "992")).await,
        post(&stack, DROP, &other, body).await,
        stack.request("POST", DROP).bearer_auth(&agent).header("content-type", "text/csv").body(body).reply().await,
        stack
            .request("DELETE", DROP)
            .bearer_auth(&agent)
            .header("content-type", "application/json")
            .body(body)
            .reply()
            .await,
        elsewhere.header("host", "other.example").body(body).reply().await,
    ];
    changed.iter().for_each(|reply| assert_ne!(held(reply), id));
    assert_eq!(stack.backend.request_count(), 0);

    let repeats = join_all((0..50).map(|_| post(&stack, DROP, &agent, body))).await;
    let (passed, refused): (Vec<_>, Vec<_>) = repeats.iter().partition(|reply| reply.status == 200);
    assert_eq!((passed.len(), stack.backend.request_count()), (1, 1));
    assert!(refused.iter().all(|reply| reply.header("x-tollbook-approval-id") != Some(id.as_str())));

    let approval = shown(&stack, &id).await;
    assert_eq!((&approval["state"], &approval["used_by"]), (&json!("used"), &json!(passed[0].event_id())));
    assert_eq!(reason(&stack, passed[0]).await, "approval_granted");
    let sql = "SELECT details -> 'approval' FROM ql3.security_audit_events WHERE event_id = $1";
    let noted: Value = stack.postgres.value(sql, &[&passed[0].event_id()]).await;
    assert_eq!(noted, json!({"id": id, "approver": approval["decided_by"], "digest": approval["digest"]}));
    let leaks = "SELECT count(*) FROM ql3.security_audit_events e WHERE e::text ~ 'tidy|cascade|orders'";
    assert_eq!(stack.postgres.value::<i64>(leaks, &[]).await, 0);
}

#[tokio::test]
async fn a_denial_an_expiry_or_a_lost_role_still_refuses() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let agent = operator(&stack, "agent:bot").await;
    let decide = async |verb: &str, id: &str| stack.postgres.tollbook(Role::Admin, &["approval", verb, id]).await;
    let age = async |id: &str| {
        let older = |table, column| {
            format!("UPDATE ql3.{table} SET {column} = {column} - interval '1 hour' WHERE approval_id = '{id}';")
        };
        stack
            .postgres
            .execute(&(older("approvals", "requested_at") + &older("approval_decisions", "decided_at")))
            .await;
    };

    let denied = held(&stack.send("DELETE", "/tables/a", &agent).await);
    decide("deny", &denied).await.success();
    let reply = stack.send("DELETE", "/tables/a", &agent).await;
    reply.assert_refused(403, "forbidden");
    assert_eq!(reason(&stack, &reply).await, "approval_denied");
    assert!(decide("grant", &denied).await.failure(3).contains("has decided it already"));

    let undecided = held(&stack.send("DELETE", "/tables/b", &agent).await);
    age(&undecided).await;
    assert!(decide("grant", &undecided).await.failure(3).contains("has expired"));
    let unused = held(&stack.send("DELETE", "/tables/b", &agent).await);
    decide("grant", &unused).await.success();
    age(&unused).await;
    let last = held(&stack.send("DELETE", "/tables/b", &agent).await);
    assert!(last != unused && last != undecided);

    decide("grant", &last).await.success();
    stack.admin(&["role", "revoke", "default", "agent:bot"]).await;
    stack.send("DELETE", "/tables/b", &agent).await.assert_refused(403, "forbidden");
    stack.grant("default", "agent:bot", "operator").await;
    stack
        .postgres
        .execute("INSERT INTO ql3.limits (subject_type, subject_id, version, per_month) VALUES ('agent', 'bot', 1, 0)")
        .await;
    stack.send("DELETE", "/tables/b", &agent).await.assert_refused(429, "rate_limited");
    assert_eq!((shown(&stack, &last).await["state"].as_str(), stack.backend.request_count()), (Some("granted"), 0));
}

#[tokio::test]
async fn only_an_administrator_who_did_not_ask_can_approve_and_only_on_the_record() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let person = operator(&stack, &format!("user:{}", Role::Admin.login())).await;
    let (app, agent) = (operator(&stack, "api_app:ci").await, operator(&stack, "agent:bot").await);

    assert_eq!(stack.send("DELETE", "/tables/a", &app).await.status, 200);
    post(&stack, "/import", &agent, "{}").await.assert_refused(403, "approval_required");
    let reply = post(&stack, "/restore", &person, "{}").await;
    assert_eq!(reason(&stack, &reply).await, "action_requires_approval");
    let id = held(&reply);
    let own = stack.postgres.tollbook(Role::Admin, &["approval", "grant", &id]).await;
    assert!(own.failure(3).contains("your own request"));

    let by_hand = format!(
        "INSERT INTO ql3.approval_decisions (approval_id, state, decided_by) VALUES ('{id}', 'granted', 'user:x')"
    );
    for (role, refusal) in [(Role::Runtime, "permission denied"), (Role::Admin, "no entry in the ledger")] {
        let error = stack.postgres.connect(role).await.batch_execute(&by_hand).await.unwrap_err();
        assert!(format!("{error:?}").contains(refusal), "{error:?}");
    }
    for role in [Role::Runtime, Role::Auditor] {
        stack.postgres.connect(role).await.batch_execute("SELECT body FROM ql3.approvals").await.unwrap_err();
    }
    assert_eq!(held(&post(&stack, "/restore", &person, "{}").await), id);

    for table in 0..20 {
        held(&stack.send("DELETE", &format!("/tables/t{table}"), &agent).await);
    }
    stack.send("DELETE", "/tables/one-more", &agent).await.assert_refused(403, "approval_required");

    stack.postgres.execute("UPDATE ql3.approvals SET requested_at = now() - interval '8 days'").await;
    stack.postgres.connect(Role::Runtime).await.batch_execute("SELECT ql3.tend_approvals('{}', 0)").await.unwrap();
    assert_eq!(stack.postgres.value::<i64>("SELECT count(*) FROM ql3.approvals", &[]).await, 0);
}

#[tokio::test]
async fn shadow_mode_asks_nobody() {
    let stack = Stack::builder().routes(ROUTES).env("TOLLBOOK_MODE", "shadow").start().await;
    let reply = stack.send("DELETE", "/tables/a", &operator(&stack, "agent:bot").await).await;
    assert_eq!((reply.status, reason(&stack, &reply).await.as_str()), (200, "agent_action_requires_approval"));
    assert_eq!(stack.postgres.value::<i64>("SELECT count(*) FROM ql3.approvals", &[]).await, 0);
}

#[tokio::test]
async fn the_recorded_digest_confirms_no_guess() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let (agent, code) = (operator(&stack, "agent:bot").await, r#"{"code":"042137"}"#);
    let mut digests = Vec::new();
    for _ in 0..2 {
        let id = held(&post(&stack, "/restore", &agent, code).await);
        stack.admin(&["approval", "grant", &id, "--idempotency-key", &id]).await;
        assert_eq!(post(&stack, "/restore", &agent, code).await.status, 200);
        digests.push(shown(&stack, &id).await["digest"].as_str().unwrap().to_owned());
    }

    // The same request has another digest each time, so none can be worked out from a guess.
    assert_ne!(digests[0], digests[1]);
    let export = stack.postgres.tollbook(Role::Auditor, &["audit", "export"]).await.success();
    let history = stack.postgres.tollbook(Role::Auditor, &["history", "--json"]).await.success();
    for digest in &digests {
        assert_eq!((export.matches(digest).count(), history.matches(digest).count()), (3, 1));
    }
    let replays: Vec<String> = stack.postgres.column("SELECT k::text FROM ql3.idempotency_keys k", &[]).await;
    let readable = [export, history, replays.concat()].concat();
    let salts: Vec<String> = stack.postgres.column("SELECT encode(salt, 'hex') FROM ql3.approvals", &[]).await;
    assert!(salts.iter().all(|salt| salt.len() == 32 && !readable.contains(salt)));
    stack.postgres.connect(Role::Auditor).await.batch_execute("SELECT salt FROM ql3.approvals").await.unwrap_err();
}
