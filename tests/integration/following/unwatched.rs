//! Proxies that do not send the gate what it asked for, or send it more.

use super::*;

fn filters(config: &mut EnvoyConfig) -> &mut Vec<Value> {
    config.connection_manager()["http_filters"].as_array_mut().unwrap()
}

#[tokio::test]
async fn under_an_older_configuration_requests_pass_and_are_reported_as_unwatched() {
    let site = Site::start(Stack::builder().replicas(2)).await;
    let (stack, key) = (&site.stack, site.operator("ci").await);
    let older = Envoy::builder().variables(&stack.variables).authz(stack.gate.address);
    let older = older.patch(|config| filters(config).retain(|filter| filter["name"] != "tollbook_follow"));
    let older = older.start(stack.backend.address, stack.backend.address).await;

    for _ in 0..5 {
        assert_eq!(stack.send("DELETE", "/status/200", &key).await.status, 200);
    }
    let flow = Flow::of(older.request("GET", "/tail").bearer_auth(&key)).await;

    let unwatched = async |operation| stack.gate.metric("tollbook_unwatched_requests", &[operation]).await;
    eventually("the metric names it", async || unwatched(r#"operation="tail""#).await == 1.0).await;
    assert_eq!(unwatched(r#"operation="status""#).await, 0.0);
    assert_eq!(shown(stack, flow.event_id).await["result"]["outcome"], "unknown");
    assert!(flow.flows().await);
}

/// Envoy Gateway has one filter for a whole route, and no trailer mode.
#[tokio::test]
async fn a_proxy_that_sends_every_request_has_only_the_followed_ones_closed() {
    let builder = Stack::builder().patch_envoy(|config| {
        let ours = filters(config).iter_mut().find(|filter| filter["name"] == "tollbook_follow").unwrap();
        let choices = &mut ours["typed_config"]["xds_matcher"]["matcher_tree"]["exact_match_map"]["map"];
        *ours = choices["stream"]["action"]["typed_config"]["typed_config"].take();
        ours["typed_config"]["processing_mode"]["response_trailer_mode"] = "SKIP".into();
        ours["typed_config"]["forward_rules"].take();
        ours["typed_config"]["metadata_options"]["receiving_namespaces"].take();
    });
    let site = Site::start(builder).await;
    let (stack, key) = (&site.stack, site.operator("ci").await);
    let (followed, other) =
        (site.open("/events", &key).await, Flow::of(stack.request("GET", "/events").bearer_auth(&key)).await);

    site.admin("key revoke ci").await;

    followed.is_closed_because(stack, "key_revoked").await;
    assert!(other.flows().await);
}

#[tokio::test]
async fn a_ticket_that_no_gate_made_writes_nothing() {
    use envoy_types::pb::envoy::config::core::v3::Metadata;
    use envoy_types::pb::envoy::service::ext_proc::v3::ProcessingRequest;
    use envoy_types::pb::envoy::service::ext_proc::v3::external_processor_client::ExternalProcessorClient;
    use envoy_types::pb::google::protobuf::value::Kind;

    let site = Site::start(Stack::builder()).await;
    let (stack, key) = (&site.stack, site.operator("ci").await);
    let check = stack
        .gate
        .check(check_request("GET", "/tail?token=hush", &[("authorization", &format!("Bearer {key}"))]))
        .await;
    let genuine = check.dynamic_metadata.unwrap();
    let present = async |alter: fn(&mut String)| {
        let mut fields = genuine.clone();
        let Some(Kind::StringValue(ticket)) = &mut fields.fields.get_mut("follow_ticket").unwrap().kind else {
            panic!()
        };
        alter(ticket);
        let filter_metadata = [("envoy.filters.http.ext_authz".to_owned(), fields)].into();
        let first = ProcessingRequest {
            metadata_context: Some(Metadata { filter_metadata, ..Default::default() }),
            ..Default::default()
        };
        let replies = ExternalProcessorClient::new(stack.gate.channel().await).process(stream::iter([first])).await?;
        replies.into_inner().message().await
    };

    assert!(present(|ticket| ticket.replace_range(40..44, "AAAA")).await.is_err());
    assert!(present(String::clear).await.is_err());
    assert!(present(|_| {}).await.is_ok());
    let results = "SELECT count(*) FROM ql3.security_audit_events WHERE outcome = 'result'";
    eventually("only the genuine one has a row", async || stack.postgres.value::<i64>(results, &[]).await == 1).await;
}

#[tokio::test]
async fn a_stream_that_shadow_mode_saw_is_suggested_with_follow() {
    let site = Site::start(Stack::builder().env("TOLLBOOK_MODE", "shadow")).await;
    for (path, accept) in [("/feed", "text/event-stream"), ("/page", "text/html")] {
        site.stack.request("GET", path).header("accept", accept).send().await.unwrap();
    }
    let routes = site.stack.files.file("routes.yaml");
    let suggested = site.stack.admin(&["routes", "suggest", &routes]).await;
    let is_followed = |path| suggested.lines().find(|line| line.contains(path)).unwrap().contains("follow: true");
    assert_eq!(["/feed", "/page"].map(is_followed), [true, false], "{suggested}");
}
