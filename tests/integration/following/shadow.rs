//! Streams that opened in shadow mode, and were still open when it ended.

use super::*;

async fn is_cut(flow: &Flow) {
    eventually("the stream is cut", async || flow.reader.is_finished()).await;
}

#[tokio::test]
async fn one_that_passed_despite_a_refusal_is_closed_when_its_route_is_enforced() {
    let site = Site::start(Stack::builder().replicas(2)).await;
    let (stack, key, unbound) = (&site.stack, site.operator("ci").await, site.stack.issue_key("api_app:no").await);
    let (admitted, witness) = (site.open("/trial", &key).await, site.open("/brief", &key).await);
    let refused = [site.open("/trial", &unbound).await, site.open("/trial", "the-backends-own").await];
    assert_eq!(stack.backend.last_request().header("x-tollbook-follow"), None);
    let reload = |routes: String| {
        stack.files.write("routes.yaml", routes);
        stack.other_gates.iter().chain([&stack.gate]).for_each(|gate| gate.signal(Signal::SIGHUP));
    };

    reload(ROUTES.replace("/brief", "/moved"));
    witness.is_closed_because(stack, "route_removed").await;
    assert!(refused[0].flows().await && refused[1].flows().await);
    reload(ROUTES.replace(", mode: shadow", ""));

    is_cut(&refused[0]).await;
    is_cut(&refused[1]).await;
    assert!(admitted.flows().await);
    let results = "SELECT count(*) FROM ql3.security_audit_events WHERE outcome = 'result'";
    assert_eq!(stack.postgres.value::<i64>(results, &[]).await, 1, "a stranger adds no row");
}

#[tokio::test]
async fn none_outlives_its_gate_and_none_fails_for_want_of_the_database() {
    let site = Site::start(Stack::builder().env("TOLLBOOK_MODE", "shadow").env("TOLLBOOK_DRAIN", "0s")).await;
    let (stack, key) = (&site.stack, site.operator("ci").await);
    let stream = |path| stack.request("GET", path).header("accept", "text/event-stream");
    let open = async || {
        let unrouted = stream("/unrouted").timeout(Duration::from_secs(300)).send().await.unwrap();
        ([site.open("/events", &key).await, site.open("/events", "wrong").await], tokio::spawn(unrouted.bytes()))
    };

    for is_killed in [false, true] {
        let (flows, unrouted) = open().await;
        match is_killed {
            true => stack.gate.kill().await,
            false => assert!(stack.gate.terminate().await.success()),
        }
        is_cut(&flows[0]).await;
        is_cut(&flows[1]).await;
        eventually("the stream with no route is cut", async || unrouted.is_finished()).await;
        stack.gate.restart().await;
        eventually("Envoy has the gate again", async || stack.send("DELETE", "/status/200", &key).await.status == 200)
            .await;
    }

    // Envoy asks a gate that has the tickets' key, and brings the ticket to one that cannot get it.
    let no_database = free_port();
    let url = format!("postgres://gate@{}/db", no_database.address());
    let keyless = Gate::start_unready(&stack.variables.clone().with("TOLLBOOK_DATABASE_URL", url)).await;
    let port = keyless.address.port();
    let envoy = Envoy::builder().variables(&stack.variables).authz(stack.gate.address).patch(move |config| {
        let endpoint = &mut config.cluster("tollbook_follow")["load_assignment"]["endpoints"][0]["lb_endpoints"][0];
        endpoint["endpoint"]["address"]["socket_address"]["port_value"] = port.into();
    });
    let envoy = envoy.start(stack.backend.address, stack.backend.address).await;
    assert!(Flow::of(envoy.request("GET", "/tail").bearer_auth(&key)).await.flows().await);
}
