//! What closes an open request, and what does not.

use futures_util::StreamExt;

use super::*;

#[tokio::test]
async fn each_loss_of_the_right_closes_the_stream_and_no_other_change_does() {
    let issuer = TestIssuer::start().await;
    let site = Site::start(Stack::builder().variables(&Variables(issuer.variables())).replicas(2)).await;
    let stack = &site.stack;
    let kept = site.operator("kept").await;
    site.admin("role grant default group:sso:eng viewer").await;
    let person = |name: &str, group: &str| issuer.token_with(name, json!({"groups": [group]}));
    let bystanders = [site.open("/tail", &kept).await, site.open("/events", &person("eve", "eng")).await];

    let mut doomed = Vec::new();
    for (name, path, change, cause) in [
        ("a", "/events", "key revoke a", "key_revoked"),
        ("b", "/events", "key rotate b", "key_secret_mismatch"),
        ("c", "/mcp", "subject disable api_app:c", "subject_disabled"),
        ("d", "/tail", "role grant default api_app:d viewer", "permission_missing"),
        ("e", "/events", "role revoke default api_app:e", "subject_unbound"),
    ] {
        doomed.push((site.open(path, &site.operator(name).await).await, change, cause));
    }
    site.admin("role grant default group:sso:ops viewer").await;
    doomed.push((
        site.open("/events", &person("ada", "ops")).await,
        "role revoke default group:sso:ops",
        "subject_unbound",
    ));
    doomed.push((
        site.open("/events", &person("bob", "eng")).await,
        "subject disable user:sso:bob",
        "subject_disabled",
    ));
    doomed.push((
        site.open("/events", &person("cyd", "eng")).await,
        "subject sign-out user:sso:cyd",
        "token_signed_out",
    ));

    for harmless in ["role grant default api_app:kept admin", "key issue api_app:kept", "limit set api_app:kept 1/d"] {
        site.admin(harmless).await;
    }
    for (flow, change, _) in &doomed {
        assert!(flow.flows().await, "before {change}");
        site.admin(change).await;
    }
    for (flow, _, cause) in &doomed {
        flow.is_closed_because(stack, cause).await;
    }
    for flow in &bystanders {
        assert!(flow.flows().await);
    }
    let closings: Value = serde_json::from_str(&site.admin("audit list --reason stream_closed --json").await).unwrap();
    assert_eq!(closings["items"].as_array().unwrap().len(), doomed.len());
    let of_key: Value =
        serde_json::from_str(&site.admin("audit list --reason stream_closed --key a --json").await).unwrap();
    let closing = shown(stack, of_key["items"][0]["event_id"].as_str().unwrap().parse().unwrap()).await;
    let expected = format!(
        "request of api_app:a in project default (event {}) because the API key was revoked",
        doomed[0].0.event_id
    );
    assert!(closing["explanation"].as_str().unwrap().contains(&expected), "{closing}");

    site.admin("project archive default").await;
    bystanders[0].is_closed_because(stack, "project_archived").await;
    assert!(bystanders[1].flows().await);
}

#[tokio::test]
async fn a_request_whose_headers_give_a_stream_away_needs_no_setting() {
    let site = Site::start(Stack::builder()).await;
    let (stack, key) = (&site.stack, site.operator("ci").await);
    let open =
        async |(name, value)| Flow::of(stack.request("GET", "/events").bearer_auth(&key).header(name, value)).await;
    let streams = [
        ("accept", "application/x-ndjson"),
        ("accept", "application/json;stream=watch"),
        ("accept", "application/octet-stream"),
        ("accept", "multipart/mixed;subscriptionSpec=1.0, application/json"),
        ("content-type", "application/grpc-web+proto"),
        ("content-type", "application/connect+json"),
        ("range", "bytes=0-"),
        ("sec-fetch-mode", "navigate"),
        ("x-stainless-lang", "python"),
    ];
    let streams = futures_util::future::join_all(streams.map(open)).await;
    let plain = [open(("accept", "application/json, text/plain, */*")).await, open(("sec-fetch-mode", "cors")).await];

    site.admin("key revoke ci").await;

    for flow in &streams {
        flow.is_closed_because(stack, "key_revoked").await;
    }
    assert!(plain[0].flows().await && plain[1].flows().await);
}

#[tokio::test]
async fn a_stopping_gate_closes_what_flows_and_lets_a_unary_grpc_call_finish() {
    let site = Site::start(Stack::builder().env("TOLLBOOK_DRAIN", "3s")).await;
    let (stack, key) = (&site.stack, site.operator("ci").await);
    let call = stack.request("POST", "/slow").bearer_auth(&key).header("content-type", "application/grpc-web");
    let call = site.begin(call.body("x")).await;
    let flow = site.open("/events", &key).await;

    stack.gate.signal(Signal::SIGTERM);
    flow.is_closed_because(stack, "gate_stopping").await;
    site.answers.add_permits(1);

    let reply = call.await.unwrap();
    // On a busy machine, the drain may have ended first.
    let result = result_of(stack, reply.event_id()).await;
    assert!(result["status"] == 200 || result["duration_ms"].as_u64() >= Some(3_000), "{result}");
}

#[tokio::test]
async fn a_key_or_a_grant_that_ends_closes_it_and_a_token_only_where_the_route_asks() {
    let issuer = TestIssuer::start().await;
    let site = Site::start(Stack::builder().variables(&Variables(issuer.variables()))).await;
    let (stack, by_role, graced) = (&site.stack, site.operator("shift").await, site.operator("graced").await);
    site.admin("role grant default group:sso:eng viewer").await;
    // Expired already, but for the gate's leeway of a minute.
    let token = issuer.token_with("ada", json!({"groups": ["eng"], "exp": jiff::Timestamp::now().as_second() - 52}));
    let (lasting, brief) = (site.open("/events", &token).await, site.open("/brief", &token).await);
    let (shift, old_secret) = (site.open("/tail", &by_role).await, site.open("/tail", &graced).await);

    site.admin("role grant default api_app:shift operator --expires 4s").await;
    site.admin("key rotate graced --grace 4s").await;

    shift.is_closed_because(stack, "grant_expired").await;
    old_secret.is_closed_because(stack, "key_secret_mismatch").await;
    assert!(result_of(stack, old_secret.event_id).await["duration_ms"].as_u64() >= Some(4_000));
    brief.is_closed_because(stack, "token_expired").await;
    assert!(lasting.flows().await);
}

#[tokio::test]
async fn a_reload_closes_only_what_it_no_longer_admits_and_shadow_mode_nothing() {
    let site = Site::start(Stack::builder()).await;
    let (stack, key, tried) = (&site.stack, site.operator("ci").await, site.operator("trial").await);
    let (events, tail, brief) =
        (site.open("/events", &key).await, site.open("/tail", &key).await, site.open("/brief", &key).await);
    let trial = site.open("/trial", &tried).await;
    let reload = |routes: &str| {
        stack.files.write("routes.yaml", routes);
        stack.gate.signal(Signal::SIGHUP);
    };

    site.admin("key revoke trial").await;
    let routes = ROUTES.replace("write: {role: operator}", "write: {role: admin}").replace("/brief", "/moved");
    reload(&routes);

    tail.is_closed_because(stack, "permission_missing").await;
    brief.is_closed_because(stack, "route_removed").await;
    assert!(events.flows().await && trial.flows().await);
    assert!(site.admin("audit list --reason stream_closed --key trial").await.contains("denied (shadow)"));

    reload(&routes.replace("read_only: true}", "read_only: true, require: \"source_ip == '203.0.113.9'\"}"));
    events.is_closed_because(stack, "rule_changed").await;
}

#[tokio::test]
async fn a_reload_closes_a_stream_whose_credential_it_would_not_find_or_would_read_otherwise() {
    let issuer = TestIssuer::start().await;
    let routes = |[aide, api, freed]: [&str; 3], credentials: &str| {
        let shared = format!("url: '{}', ca_file: '{}', tokens: access", issuer.url, issuer.ca_file);
        format!(
            "version: 1
issuers:
  - {{name: aide, {shared}, audiences: [aide], subject_type: agent{aide}}}
  - {{name: api, {shared}, audiences: [api]{api}}}
  - {{name: freed, {shared}, audiences: [freed], subject_type: agent{freed}}}
permissions:
  read: {{role: viewer, read_only: true}}
defaults: {{project: default}}
routes:
  - {{operation: events, method: GET, path: /events, permission: read, credentials: [{credentials}]}}
"
        )
    };
    let before = routes(["", "", ", acts_for: sso"], "bearer, basic");
    let builder = Stack::builder().variables(&Variables(issuer.variables())).routes(&before);
    let stack = builder.backend(Router::new().fallback(endless_events)).start().await;
    let site = Site { stack, answers: Arc::new(Semaphore::new(0)) };
    let (stack, key) = (&site.stack, site.operator("ci").await);
    for name in ["agent:aide:bob", "user:api:ada", "agent:freed:ada", "user:sso:ada"] {
        stack.grant("default", name, "viewer").await;
    }
    let capped = site.open("/events", &issuer.token_with("bob", json!({"aud": "aide"}))).await;
    let renamed = site.open("/events", &issuer.token_with("ada", json!({"aud": "api", "uid": "u1"}))).await;
    let freed = site.open("/events", &issuer.token_with("ada", json!({"aud": "freed"}))).await;
    let as_bearer = site.open("/events", &key).await;
    let request = stack.request("GET", "/events").header("accept", "text/event-stream");
    let as_password = Flow::of(request.basic_auth("ci", Some(&key))).await;

    stack.files.write("routes.yaml", routes([", acts_for: sso", ", person_claim: uid", ""], "bearer"));
    stack.gate.signal(Signal::SIGHUP);

    capped.is_closed_because(stack, "rule_changed").await;
    renamed.is_closed_because(stack, "rule_changed").await;
    as_password.is_closed_because(stack, "credential_missing").await;
    assert!(freed.flows().await && as_bearer.flows().await);
}

#[tokio::test]
async fn an_open_request_follows_its_route_into_shadow_mode_and_out_of_it() {
    let site = Site::start(Stack::builder()).await;
    let (stack, key, revoked) = (&site.stack, site.operator("ci").await, site.operator("trial").await);
    let (tail, trial) = (site.open("/tail", &key).await, site.open("/trial", &revoked).await);
    let is_noted = async |key: &str| {
        let list = format!("audit list --reason stream_closed --key {key}");
        eventually("the loss has a row", async || site.admin(&list).await.contains("denied (shadow)")).await;
    };
    site.admin("key revoke trial").await;
    is_noted("trial").await;

    let stricter = ROUTES.replace("write: {role: operator}", "write: {role: admin}").replace(", mode: shadow", "");
    stack.files.write("routes.yaml", stricter.replace("path: /tail,", "path: /tail, mode: shadow,"));
    stack.gate.signal(Signal::SIGHUP);

    trial.is_closed_because(stack, "key_revoked").await;
    is_noted("ci").await;
    assert!(tail.flows().await);
}

#[tokio::test]
async fn only_a_rule_that_the_right_rests_on_closes_a_request() {
    let routes = |approval: &str, amount: u32| {
        let permissions = format!(
            "  read: {{role: viewer, read_only: true, require: \"role != 'nobody'\"}}
  write: {{role: operator, approval: {approval}, approval_unless: \"role == 'operator'\", limit: {{rates: [99/d], amount: '{amount}'}}}}
  bill: {{role: owner, also: [billing]}}
"
        );
        let plain = "  read: {role: viewer, read_only: true}\n  write: {role: operator}\n";
        ROUTES.replace(plain, &permissions).replace("'*': read", "slow: bill")
    };
    let site = Site::start(Stack::builder()).await;
    let stack = &site.stack;
    let reload = |routes: String| {
        stack.files.write("routes.yaml", routes);
        stack.gate.signal(Signal::SIGHUP);
    };
    let key = site.operator("ci").await;
    site.admin("role create billing").await;
    site.admin("role grant default api_app:ci billing").await;
    let witness = site.open("/brief", &key).await;
    reload(routes("agents", 1));
    witness.is_closed_because(stack, "rule_changed").await;

    // It connects with one role, and calls with another.
    let tool = site.begin(site.tool_call(&key, "slow", json!({"content": []}))).await;
    let (tail, witness) = (site.open("/tail", &key).await, site.open("/brief", &key).await);
    reload(routes("agents", 2).replace("role == 'operator'", "role == 'admin'").replace("/brief", "/moved"));
    witness.is_closed_because(stack, "route_removed").await;
    assert!(tail.flows().await);
    site.answers.add_permits(1);
    assert_eq!(tool.await.unwrap().json()["result"], json!({"content": []}));

    // The rule is the one that it was admitted under, but only now does it apply to this caller.
    reload(routes("everyone", 1));
    tail.is_closed_because(stack, "rule_changed").await;
}

#[tokio::test]
async fn a_running_call_delivers_nothing_after_a_revocation() {
    let site = Site::start(Stack::builder()).await;
    let (stack, revoked, demoted) = (&site.stack, site.operator("a").await, site.operator("b").await);
    let plain = site.begin(stack.request("POST", "/slow").bearer_auth(&revoked)).await;
    let tool = site.begin(site.tool_call(&demoted, "slow", json!({"content": []}))).await;

    site.admin("key revoke a").await;
    site.admin("role revoke default api_app:b").await;

    let (plain, tool) = (plain.await.unwrap(), tool.await.unwrap());
    plain.assert_refused(401, "authentication_required");
    let result = result_of(stack, plain.event_id()).await;
    assert_eq!((&result["closed_because"], &result["status"]), (&json!("key_revoked"), &Value::Null));
    assert_eq!((tool.status, &tool.json()["id"], &tool.json()["result"]["isError"]), (200, &json!(7), &json!(true)));
}

#[tokio::test]
async fn a_tool_that_has_sent_megabytes_at_once_is_still_watched() {
    let burst = async || {
        let first = stream::once(async { Ok(bytes::Bytes::from(format!("data: {}\n\n", "a".repeat(9_000_000)))) });
        let rest = axum::response::IntoResponse::into_response(endless_events().await).into_body().into_data_stream();
        ([("content-type", "text/event-stream")], axum::body::Body::from_stream(first.chain(rest)))
    };
    // Envoy buffers as much of an answer as of the longest request.
    let routes = ROUTES.replace("path: /mcp,", "path: /mcp, max_body: 16MiB,");
    let stack = Stack::builder().routes(&routes).backend(Router::new().fallback(burst)).start().await;
    let site = Site { stack, answers: Arc::new(Semaphore::new(0)) };
    let key = site.operator("a").await;
    let mut answers = Vec::new();
    for _ in 0..3 {
        let (mut answer, mut length) = (site.tool_call(&key, "any", json!({})).send().await.unwrap(), 0);
        while length <= 9_000_000 {
            length += answer.chunk().await.unwrap().unwrap().len();
        }
        answers.push(answer);
    }

    site.admin("key revoke a").await;

    for answer in answers {
        let event_id = answer.headers()["x-tollbook-event-id"].to_str().unwrap().parse().unwrap();
        assert_eq!(result_of(&site.stack, event_id).await["closed_because"], "key_revoked");
        assert!(answer.bytes().await.is_err());
    }
}

#[tokio::test]
async fn when_nobody_can_watch_a_stream_ends_and_a_single_call_runs_on() {
    let site = Site::start(Stack::builder().env("TOLLBOOK_DRAIN", "2s")).await;
    let (stack, key) = (&site.stack, site.operator("ci").await);
    let call = async || site.begin(site.tool_call(&key, "slow", json!({"content": []}))).await;
    let finish = async |call: tokio::task::JoinHandle<Reply>| {
        site.answers.add_permits(1);
        let reply = call.await.unwrap();
        assert_eq!(reply.status, 200, "{reply:?}");
        shown(stack, reply.event_id()).await["result"]["outcome"].take()
    };
    let restart = async || {
        stack.gate.restart().await;
        let served = async || stack.send("DELETE", "/status/200", &key).await.status == 200;
        eventually("Envoy has the gate again", served).await;
    };

    let (flow, tool) = (site.open("/events", &key).await, call().await);
    let plain = site.begin(stack.request("POST", "/slow").bearer_auth(&key).body("x")).await;
    let held = stack.request("GET", "/secrets").bearer_auth(&key).header("accept", "text/event-stream").reply().await;
    site.admin(&format!("approval grant {}", held.json()["approval_id"].as_str().unwrap())).await;
    let approved = site.open("/secrets", &key).await;
    let unanswered = site.begin(stack.request("GET", "/silent").bearer_auth(&key)).await;
    assert!(stack.gate.terminate().await.success());
    let unanswered = unanswered.await.unwrap();
    assert_eq!(unanswered.status, 503, "{unanswered:?}");
    assert_eq!(result_of(stack, unanswered.event_id()).await["closed_because"], "gate_stopping");
    approved.is_closed_because(stack, "gate_stopping").await;
    flow.is_closed_because(stack, "gate_stopping").await;
    assert_eq!([finish(tool).await, finish(plain).await], ["unknown", "unknown"]);
    restart().await;

    let (flow, tool) = (site.open("/events", &key).await, call().await);
    stack.gate.kill().await;
    eventually("the stream is cut", async || flow.reader.is_finished()).await;
    assert_eq!(finish(tool).await, "unknown");
    assert_eq!(shown(stack, flow.event_id).await["result"]["outcome"], "unknown");
    restart().await;

    let (flow, tool) = (site.open("/events", &key).await, call().await);
    stack.postgres.stop().await;
    assert!(flow.flows().await, "there is no grace");
    eventually("the stream is closed", async || flow.reader.is_finished()).await;
    site.answers.add_permits(1);
    let reply = tool.await.unwrap();
    stack.postgres.restart().await;
    flow.is_closed_because(stack, "right_unconfirmed").await;
    assert_eq!(result_of(stack, reply.event_id()).await["outcome"], "succeeded");
}
