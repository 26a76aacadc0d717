//! What a client answers to an approved tool needs an approval too, under either revision of MCP.

use serde_json::json;

use super::session_client::*;
use super::*;

fn accepting(scope: &str) -> Value {
    json!({"action": "accept", "content": {"scope": scope}})
}

#[tokio::test]
async fn after_an_approved_call_an_answer_with_content_waits_for_an_approval() {
    let routes = ROUTES.replace("prompts: db.read", "methods: {roots/list: db.drop}");
    let stack = Stack::builder().routes(&routes).start().await;
    let agent = operator(&stack, "agent:bot").await;
    let (session, other) = (Session::open(&stack, &agent, "a").await, Session::open(&stack, &agent, "b").await);
    let answer = |id: u32, scope| json!({"id": id, "result": accepting(scope)});

    assert_ran(&decided(&stack, session.send(json!({"id": 0, "result": {"roots": []}})), &["grant"]).await.0);
    assert_ran(&session.send(answer(0, "before any approved call")).await);
    let call = held(&session.call("drop_table", json!({})).await);
    stack.admin(&["approval", "grant", &call]).await;
    assert_ran(&session.call("drop_table", json!({})).await);

    for empty in [json!({}), json!({"action": "decline"}), json!({"action": "cancel", "content": null})] {
        assert_ran(&session.send(json!({"id": 1, "result": empty})).await);
    }
    assert_ran(&session.send(json!({"id": 1, "error": {"code": -1, "message": "no"}})).await);
    assert_ran(&other.send(answer(1, "in another session")).await);

    let reached = stack.backend.request_count();
    let (reply, id) = decided(&stack, session.send(answer(1, "all tenants")), &["deny"]).await;
    assert_eq!((reason(&stack, &reply).await.as_str(), stack.backend.request_count()), ("approval_denied", reached));
    let text = stack.admin(&["approval", "show", &id]).await;
    assert!(
        text.contains("all tenants") && text.contains(&format!("drop_table began to run with approval {call}")),
        "{text}"
    );

    for result in [accepting("one tenant"), json!({"action": "accept"})] {
        let (reply, id) = decided(&stack, session.send(json!({"id": 2, "result": result})), &["grant"]).await;
        assert_ran(&reply);
        assert!(shown(&stack, &id).await["terms"][0].as_str().unwrap().contains(&call));
    }
}

#[tokio::test]
async fn a_call_of_several_rounds_runs_with_one_approval_for_each_however_late_they_come() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let agent = operator(&stack, "agent:bot").await;
    let client = Session { stack: &stack, key: &agent, id: "" };
    let round = async |table: &str, answer: Option<&str>| {
        let mut params = json!({"name": "drop_table", "arguments": {"table": table}});
        if let Some(scope) = answer {
            params["inputResponses"] = json!({"question": accepting(scope)});
            params["requestState"] = uuid::Uuid::now_v7().to_string().into();
        }
        client.call_with(params).await
    };
    // As a client does, it starts at the first round, and stops at a refusal.
    let attempt = async |table: &str, answers: &[&str]| {
        for answer in [None].into_iter().chain(answers.iter().copied().map(Some)) {
            let reply = round(table, answer).await;
            if reply.body != BACKEND_BODY {
                return Some(reply);
            }
        }
        None
    };
    let grant = async |id: &str| stack.admin(&["approval", "grant", id]).await;

    let mut approvals = Vec::new();
    while let Some(refusal) = attempt("a", &["one tenant", "for good"]).await {
        let id = held(&refusal);
        assert_eq!(held(&attempt("a", &["one tenant", "for good"]).await.unwrap()), id);
        grant(&id).await;
        approvals.push(id);
        assert!(approvals.len() <= 3);
    }
    let last = stack.admin(&["approval", "show", &approvals[2]]).await;
    assert!(last.contains("for good") && approvals.iter().all(|id| last.contains(id)), "{last}");
    for answer in [None, Some("one tenant"), Some("for good")] {
        assert!(!approvals.contains(&held(&round("a", answer).await)));
    }

    // A grant is for one answer, and lets the first round run only once more.
    grant(&held(&round("b", None).await)).await;
    let approved = held(&attempt("b", &["one tenant"]).await.unwrap());
    grant(&approved).await;
    let other = held(&attempt("b", &["all tenants"]).await.unwrap());
    assert!(other != approved && held(&round("b", None).await) == other);

    stack.admin(&["approval", "deny", &other, "--reason", "too wide"]).await;
    assert!(told(&round("b", None).await).ends_with("too wide"));
    assert!(![&approved, &other].contains(&&held(&round("b", None).await)));
    assert!(told(&round("b", Some("all tenants")).await).ends_with("too wide"));

    // An approval for the first round fits no later one.
    let first = held(&round("c", None).await);
    grant(&first).await;
    let with_state = json!({"name": "drop_table", "arguments": {"table": "c"}, "requestState": "made up"});
    assert_ne!(held(&client.call_with(with_state).await), first);
}
