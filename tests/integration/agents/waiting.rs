//! With `approval_wait`, a held request stays open until it is decided.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::json;

use super::session_client::*;
use super::*;

const CUT_SHORT: &str = "cuts a wait for an approval short";

fn routes() -> String {
    ROUTES
        .replace("approval: agents}", "approval: agents, approval_wait: 80s}")
        .replace("approval: everyone}", "approval: everyone, approval_wait: 1s}")
}

#[tokio::test]
async fn a_waiting_request_runs_on_a_grant_hears_a_denial_and_is_decided_afresh() {
    let stack = Stack::builder().routes(&routes()).start().await;
    let agent = operator(&stack, "agent:bot").await;
    let drop_table = async |name: &str| stack.send("DELETE", &format!("/tables/{name}"), &agent).await;

    let (reply, id) = decided(&stack, drop_table("a"), &["grant"]).await;
    assert_ran(&reply);
    assert_eq!(shown(&stack, &id).await["used_by"], json!(reply.event_id()));

    let (reply, _) = decided(&stack, drop_table("b"), &["deny", "--reason", "no \"backup\""]).await;
    assert_eq!((reply.status, reply.json()), (403, json!({"error": "forbidden", "reason": "no \"backup\""})));
    let session = Session::open(&stack, &agent, "s").await;
    let (reply, _) = decided(&stack, session.call("drop_table", json!({})), &["deny", "--reason", "use staging"]).await;
    assert!(told(&reply).ends_with("Their reason: use staging"), "{reply:?}");

    let at_the_deadline = post(&stack, "/restore", &agent, "{}").await;
    assert_eq!(at_the_deadline.json(), json!({"error": "approval_required", "approval_id": held(&at_the_deadline)}));

    let (reply, id) = tokio::join!(drop_table("c"), async {
        let id = awaited(&stack).await;
        stack.admin(&["role", "revoke", "default", "agent:bot"]).await;
        stack.admin(&["approval", "grant", &id]).await;
        id
    });
    reply.assert_refused(403, "forbidden");
    assert_eq!(shown(&stack, &id).await["state"], "granted");

    stack.grant("default", "agent:bot", "operator").await;
    let (reply, ()) = tokio::join!(drop_table("d"), async {
        let id = awaited(&stack).await;
        stack.files.write("routes.yaml", routes().replace("/tables/{name}", "/views/{name}"));
        stack.gate.signal(Signal::SIGHUP);
        eventually("the route is gone", async || stack.send("DELETE", "/tables/x", "none").await.status == 404).await;
        stack.admin(&["approval", "grant", &id]).await;
    });
    reply.assert_refused(404, "route_not_found");
    assert_eq!(stack.backend.requests().iter().filter(|it| it.path != "/mcp").count(), 1);
    assert!(!stack.gate.log().contains(CUT_SHORT));

    // This client would give up long before the timeout that allows for a wait.
    stack.gate.signal(Signal::SIGSTOP);
    drop_table("e").await.assert_refused(503, "audit_unavailable");
}

#[tokio::test]
async fn a_proxy_that_does_not_allow_for_the_wait_still_gets_the_usual_answer() {
    let stack = Stack::builder().routes(&ROUTES.replace("drop_table: db.drop, ", "")).start().await;
    let agent = operator(&stack, "agent:bot").await;
    stack.files.write("routes.yaml", routes());
    stack.gate.signal(Signal::SIGHUP);

    eventually("the gate says why it did not wait", async || {
        held(&stack.send("DELETE", "/tables/a", &agent).await);
        stack.gate.log().contains(CUT_SHORT)
    })
    .await;
}

#[tokio::test]
async fn a_call_whose_client_left_or_cancelled_never_runs_and_spends_nothing() {
    let stack = Stack::builder().routes(&routes()).replicas(2).start().await;
    let agent = operator(&stack, "agent:bot").await;
    stack.admin(&["limit", "set", "agent:bot", "1/mo"]).await;
    let call =
        |id: &str| json!({"id": 7, "method": "tools/call", "params": {"name": "drop_table", "arguments": {"t": id}}});
    let cancel = |id: u32| json!({"method": "notifications/cancelled", "params": {"requestId": id}});
    let mut granted = Vec::new();

    let id = tokio::select! {
        reply = stack.send("DELETE", "/tables/left", &agent) => panic!("{reply:?}"),
        id = awaited(&stack) => id,
    };
    waiters(&stack, 0).await;
    stack.admin(&["approval", "grant", &id]).await;
    granted.push(id);

    for (name, closes) in [("", false), ("cancelled", false), ("closed", true)] {
        let session = Session::open(&stack, &agent, name).await;
        let (reply, id) = tokio::join!(session.send(call(name)), async {
            let id = awaited(&stack).await;
            assert_ran(&if closes { session.request("DELETE").reply().await } else { session.send(cancel(7)).await });
            stack.admin(&["approval", "grant", &id]).await;
            id
        });
        assert_eq!(held(&reply), id);
        granted.push(id);
    }
    for id in &granted {
        assert_eq!(shown(&stack, id).await["state"], "granted");
    }

    // The limit's one request is still there, and the cancellations of other calls do not touch this one.
    let session = Session::open(&stack, &agent, "patient").await;
    assert_ran(&session.send(cancel(8)).await);
    assert_ran(&decided(&stack, session.send(call("patient")), &["grant"]).await.0);
}

#[tokio::test]
async fn a_call_that_was_sent_again_leaves_the_grant_to_its_repeat() {
    let stack = Stack::builder().routes(&routes()).replicas(2).start().await;
    let agent = operator(&stack, "agent:bot").await;
    let session = Session::open(&stack, &agent, "s").await;
    let call = || session.call("drop_table", json!({}));

    let (given_up, (repeat, id)) = tokio::join!(call(), async {
        let id = awaited(&stack).await;
        // Calls within a second of each other were sent side by side.
        tokio::time::sleep(std::time::Duration::from_millis(1_100)).await;
        tokio::join!(call(), async {
            waiters(&stack, 2).await;
            stack.admin(&["approval", "grant", &id]).await;
            id
        })
    });

    assert_ran(&repeat);
    assert_eq!(held(&given_up), id);
    // A gate's measure of the wait may reach back a little past the repeat itself.
    let seen = "SELECT array_agg(state) FROM ql3.approvals a, extract(epoch FROM now() - a.repeated_at) ago,
        ql3.look_at_waiting_calls(ARRAY[a.approval_id, a.approval_id], NULL, NULL, NULL, ARRAY[ago + 0.2, ago + 1])";
    assert_eq!(stack.postgres.value::<Vec<String>>(seen, &[]).await, ["settled", "cancelled"]);
    assert_eq!(stack.postgres.value::<i64>("SELECT count(*) FROM ql3.approvals", &[]).await, 1);
}

#[tokio::test]
async fn waiters_hold_no_slot_have_a_share_each_and_are_answered_when_the_gate_stops() {
    let stack = Stack::builder().routes(&routes()).env("TOLLBOOK_MAX_IN_FLIGHT", 32).start().await;
    let (greedy, other) = (operator(&stack, "agent:greedy").await, operator(&stack, "agent:other").await);

    let mut open = FuturesUnordered::new();
    for count in (17..=187).step_by(17) {
        open.extend((0..17).map(|_| stack.send("DELETE", "/tables/a", &greedy)));
        tokio::select! {
            reply = open.next() => panic!("{reply:?}"),
            () = waiters(&stack, count) => {}
        }
    }
    held(&stack.send("DELETE", "/tables/a", &greedy).await);
    assert_eq!(stack.gate.metric("tollbook_approval_waits_total", &[r#"end="no_room""#]).await, 1.0);

    open.push(stack.send("DELETE", "/tables/a", &other));
    let (replies, ()) = tokio::join!(open.collect::<Vec<_>>(), async {
        waiters(&stack, 188).await;
        assert!(stack.gate.terminate().await.success());
    });
    assert_eq!(replies.iter().map(held).count(), 188);
}

#[tokio::test]
async fn envoy_allows_for_the_wait_only_if_there_is_one() {
    let files = scratch();
    let plain = ROUTES.replace("drop_table: db.drop, ", "");
    for (routes, timeout) in [(routes(), "245s"), (ROUTES.to_owned(), "245s"), (plain, "5s")] {
        let out = files.path().to_str().unwrap();
        let variables = Variables::default().with("TOLLBOOK_ROUTES", files.write("routes.yaml", routes));
        let args = [
            "envoy-config",
            "--out",
            out,
            "--listen",
            "127.0.0.1:1",
            "--authz",
            "127.0.0.1:2",
            "--api-backend",
            "127.0.0.1:3",
        ];
        tollbook(&args).variables(&variables).await.success();
        assert_eq!(EnvoyConfig::read(files.file("envoy.yaml")).ext_authz()["grpc_service"]["timeout"], timeout);
    }

    for (from, to, fix) in [
        ("80s", "5m", "from 1s to 4m"),
        ("80s", "80", "such as 45s"),
        ("approval: agents, ", "", "needs `approval: agents`"),
        ("project: default", "project: default, approval_ignores: ['content-*']", "how to read the body"),
        ("project: default", "project: default, approval_ignores: ['*']", "a header's name"),
    ] {
        let file = files.write("wrong.yaml", routes().replace(from, to));
        let refusal = tollbook(&["routes", "check", &file]).await.failure(3);
        assert!(refusal.contains(fix), "{refusal}");
    }
}
