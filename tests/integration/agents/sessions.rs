//! An MCP session belongs to one subject, and an approval to one session.

use futures_util::future::join_all;
use serde_json::json;

use super::session_client::*;
use super::*;

async fn noted_session(stack: &Stack, reply: &Reply) -> String {
    let sql = "SELECT details ->> 'session' FROM ql3.security_audit_events WHERE event_id = $1";
    stack.postgres.value(sql, &[&reply.event_id()]).await
}

#[tokio::test]
async fn an_approval_fits_its_own_session_and_a_first_call_fits_another_first_call() {
    let stack = Stack::builder().routes(ROUTES).replicas(2).start().await;
    let agent = operator(&stack, "agent:bot").await;
    let open = async |id| Session::open(&stack, &agent, id).await;
    let click = async |session: &Session<'_>, on: &str| session.call("drop_table", json!({"on": on})).await;

    let (staging, production) = (open("staging").await, open("production").await);
    for session in [&staging, &production] {
        assert_ran(&session.call("list_tables", json!({"at": session.id})).await);
    }
    let asked = click(&staging, "a").await;
    let (id, hash) = (held(&asked), noted_session(&stack, &asked).await);
    assert_eq!(shown(&stack, &id).await["terms"], json!([format!("It fits only MCP session {hash}.")]));
    stack.admin(&["approval", "grant", &id]).await;
    for elsewhere in [&production, &open("new").await, &Session { id: "", ..staging }] {
        let reply = click(elsewhere, "a").await;
        assert!(held(&reply) != id && told(&reply).ends_with("differed: mcp-session-id."), "{reply:?}");
    }
    assert_ran(&click(&staging, "a").await);

    let id = held(&click(&open("first").await, "b").await);
    assert!(stack.admin(&["approval", "show", &id]).await.contains("also fits the first call of another"));
    assert_eq!(held(&click(&open("second").await, "b").await), id);
    stack.admin(&["approval", "grant", &id]).await;
    // A second handshake does not make a session new, and nor does one that the gate never saw.
    for used in [open("production").await, Session { id: "unseen", ..staging }] {
        assert_ne!(held(&click(&used, "b").await), id);
    }
    let third = open("third").await;
    assert_ran(&click(&third, "b").await);
    assert!(shown(&stack, &held(&click(&third, "c").await)).await["terms"].to_string().contains("fits only"));
}

#[tokio::test]
async fn a_session_belongs_to_the_first_subject_that_uses_it() {
    let stack = Stack::builder().routes(ROUTES).replicas(2).start().await;
    let (ada, eve) = (operator(&stack, "agent:ada").await, operator(&stack, "agent:eve").await);
    let ping = || json!({"id": 1, "method": "ping"});

    let own = Session::open(&stack, &ada, "0b5e-aa").await;
    let reached = stack.backend.request_count();
    let stolen = Session { key: &eve, ..own };
    let mut replies = vec![
        stolen.call("list_tables", json!({})).await,
        stolen.call("drop_table", json!({})).await,
        stolen.send(json!({"method": "notifications/initialized"})).await,
        stolen.send(json!({"id": 1, "result": {"action": "accept"}})).await,
        stolen.request("GET").header("last-event-id", "1").reply().await,
        stolen.request("DELETE").reply().await,
        Session { id: "0B5EAA", ..stolen }.send(ping()).await,
    ];
    let nameless = Session { id: "", ..stolen };
    replies.push(nameless.request("GET").header("mcp_session_id", own.id).reply().await);
    replies.iter().for_each(|reply| reply.assert_refused(404, "session_not_found"));
    assert_eq!(reason(&stack, &replies[0]).await, "mcp_session_foreign");
    for ambiguous in
        [stolen.request("GET").header("mcp-session-id", "x"), Session { id: "0b5e-aa,x", ..stolen }.request("GET")]
    {
        ambiguous.reply().await.assert_refused(400, "invalid_request");
    }
    assert_eq!(stack.backend.request_count(), reached);
    assert_eq!(stack.postgres.value::<i64>("SELECT count(*) FROM ql3.approvals", &[]).await, 0);

    // Every row of a session has its keyed hash, whichever gate wrote it, and none has its id.
    let hash = noted_session(&stack, &own.send(ping()).await).await;
    assert_eq!(noted_session(&stack, &replies[0]).await, hash);
    assert_eq!(noted_session(&stack, &own.call("unlisted", json!({})).await).await, hash);
    let leaks = "SELECT count(*) FROM ql3.security_audit_events e WHERE e.details::text ~ '0b5e-aa'";
    assert_eq!(stack.postgres.value::<i64>(leaks, &[]).await, 0);

    // The gate cannot see whether a server let a session be closed.
    assert_ran(&own.request("DELETE").reply().await);
    stolen.send(ping()).await.assert_refused(404, "session_not_found");

    let ids: Vec<_> = (0..20).map(|number| format!("race-{number}")).collect();
    let race = async |id| {
        let [ada, eve] = [&ada, &eve].map(|key| Session { stack: &stack, key, id });
        let (ada, eve) = tokio::join!(ada.send(ping()), eve.send(ping()));
        (ada.status.min(eve.status), ada.status.max(eve.status))
    };
    assert_eq!(join_all(ids.iter().map(|id| race(id.as_str()))).await, [(200, 404); 20]);
}

#[tokio::test]
async fn shadow_mode_records_a_foreign_session_and_keeps_nothing_open() {
    let routes = ROUTES.replace("approval: agents", "approval: agents, approval_wait: 4m");
    let stack = Stack::builder().routes(&routes).env("TOLLBOOK_MODE", "shadow").start().await;
    let (ada, eve) = (operator(&stack, "agent:ada").await, operator(&stack, "agent:eve").await);
    let own = Session::open(&stack, &ada, "a").await;

    assert_ran(&own.call("drop_table", json!({})).await);
    let stolen = Session { key: &eve, ..own }.call("list_tables", json!({})).await;
    assert_ran(&stolen);
    assert_eq!(reason(&stack, &stolen).await, "mcp_session_foreign");
}

#[tokio::test]
async fn a_subject_at_its_bound_loses_only_a_claim_that_has_ended() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let (ada, eve) = (operator(&stack, "agent:ada").await, operator(&stack, "agent:eve").await);
    let list = async |key, id| Session { stack: &stack, key, id }.call("list_tables", json!({})).await;
    let (live, closed) = (Session::open(&stack, &ada, "live").await, Session::open(&stack, &ada, "closed").await);
    assert_ran(&closed.request("DELETE").reply().await);
    stack.postgres.execute("UPDATE ql3.mcp_sessions SET number = number + 199998").await;

    let refused = list(&ada, "more").await;
    assert!(told(&refused).contains("too many sessions"), "{refused:?}");
    assert_eq!(reason(&stack, &refused).await, "mcp_sessions_exhausted");
    assert_ran(&list(&eve, "hers").await);

    stack.postgres.execute("UPDATE ql3.mcp_sessions SET forgettable_at = forgettable_at - interval '6 days'").await;
    assert_ran(&list(&ada, "more").await);
    assert!(told(&list(&ada, "yet-more").await).contains("too many sessions"));
    assert_eq!(list(&eve, "live").await.status, 404);

    // Each use keeps a claim for another week.
    assert_ran(&live.send(json!({"id": 1, "method": "ping"})).await);
    stack.postgres.execute("UPDATE ql3.mcp_sessions SET forgettable_at = forgettable_at - interval '6 days'").await;
    assert!(told(&list(&ada, "yet-more").await).contains("too many sessions"));
    let count = "SELECT count(*) FROM ql3.mcp_sessions WHERE subject = 'agent:ada'";
    assert_eq!(stack.postgres.value::<i64>(count, &[]).await, 2);
}
