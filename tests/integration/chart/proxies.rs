//! What the chart tells Istio and Envoy Gateway about ports, bodies and services.

use serde_json::{Value, json};

use super::helm::{Helm, example, items, provider_entries, text};

fn gateway(fields: &str) -> String {
    let target = format!("name: a, namespace: edge, at: gateway, selector: {{app: a}}, hosts: [a.test], {fields}");
    format!("istio: {{enabled: true, targets: [{{{target}}}]}}")
}

#[tokio::test]
async fn a_gateway_whose_tcp_traffic_would_be_cut_off_is_warned_of() {
    let helm = Helm::offline();
    let unscoped = helm.notes(&["-f", &helm.files.write("values.yaml", gateway(""))]).await;
    assert!(unscoped.contains("edge/a cuts off all plain TCP"), "{unscoped}");
    let scoped = helm.notes(&["-f", &example("istio-gateway")]).await;
    assert!(!scoped.contains("cuts off") && scoped.contains("by forging it"), "{scoped}");
}

#[tokio::test]
async fn at_istio_each_request_has_one_provider_and_only_listed_paths_send_bodies() {
    let helm = Helm::offline();
    let policies = async |fields| {
        let chart = helm.template_of(&gateway(fields), &[]).await;
        let trusts_absence = chart.get("Deployment", "tollbook").to_string().contains("TOLLBOOK_BODIES_BUFFERED");
        assert_eq!(trusts_absence, fields == "bodyPaths: ['*']");
        let specs = chart.0.iter().filter(|it| it["kind"] == "AuthorizationPolicy").map(|it| &it["spec"]);
        specs.map(|it| json!([it["provider"]["name"], it["rules"][0]["to"][0]["operation"]])).collect::<Value>()
    };
    let hosts = ["a.test", "a.test:*"];
    assert_eq!(policies("bodyPaths: ['*']").await, json!([["bodies-tollbook", { "hosts": hosts }]]));
    let split = json!([
        ["bodies-tollbook", { "hosts": hosts, "paths": ["/mcp"] }],
        ["tollbook", { "hosts": hosts, "notPaths": ["/mcp"] }],
    ]);
    assert_eq!(policies("bodyPaths: [/mcp]").await, split);

    let notes = helm.notes(&["-f", &helm.files.write("values.yaml", gateway("bodyPaths: [/mcp]"))]).await;
    assert!(notes.contains("PILOT_ENABLE_MULTIPLE_CUSTOM_AUTHZ_PROVIDERS"), "{notes}");
    let buffering = items(&provider_entries(&notes))
        .map(|it| json!([it["name"], it["envoyExtAuthzGrpc"]["includeRequestBodyInCheck"]]))
        .collect::<Value>();
    let settings = json!({ "maxRequestBytes": 1_048_577, "allowPartialMessage": true, "packAsBytes": true });
    assert_eq!(buffering, json!([["tollbook", null], ["bodies-tollbook", settings]]));
}

#[tokio::test]
async fn at_envoy_gateway_one_rule_can_name_its_service_and_send_bodies() {
    let values = "
envoyGateway:
  enabled: true
  targets:
    - name: a
      namespace: shop
      targetRefs: [{kind: HTTPRoute, name: a, sectionName: mcp}]
      service: db
      sendBodies: true
      merge: false
      recomputeRoute: false";
    let chart = Helm::offline().template_of(values, &[]).await;
    let policy = &chart.get("SecurityPolicy", "tollbook-a-check")["spec"];
    assert_eq!(policy["targetRefs"][0]["sectionName"], "mcp");
    let extensions = json!([{ "name": "service", "value": "db" }, { "name": "body", "value": "buffered" }]);
    assert_eq!(policy["extAuth"]["contextExtensions"], extensions);
    assert_eq!(policy["extAuth"]["bodyToExtAuth"], json!({ "maxRequestBytes": 1_048_576 }));
    assert_eq!(policy["extAuth"]["recomputeRoute"], false);
    assert!(policy["mergeType"].is_null());

    let routes = "\nroutes: {version: 1, defaults: {max_body: 64KiB}, routes: [{path: /a}, {path: /b, max_body: 2 MiB}, {max_body: 1500000}]}";
    for (more, bytes) in [(routes, 2 << 20), ("\nroutesConfigMap: ours\nmaxBody: 4MiB", 4 << 20)] {
        let chart = Helm::offline().template_of(&format!("{values}{more}"), &[]).await;
        let policy = &chart.get("SecurityPolicy", "tollbook-a-check")["spec"];
        assert_eq!(policy["extAuth"]["bodyToExtAuth"], json!({ "maxRequestBytes": bytes }));
    }
}

#[tokio::test]
async fn the_front_envoy_never_has_both_a_sidecar_and_the_clients_host() {
    let helm = Helm::offline();
    for (istio, backend, given, is_injected) in [
        ("{}", "a:80", "a:80", false),
        ("{enabled: true, ambient: true}", "a:80", "a:80", false),
        ("{enabled: true}", "a:80", "http://a:80", true),
        ("{}", "https://a", "https://a", true),
    ] {
        let service = format!("{{backend: '{backend}', prefix: /a, caFile: /etc/tollbook/ca/a.pem}}");
        let values =
            format!("caConfigMap: roots\nistio: {istio}\nfrontEnvoy: {{enabled: true, services: {{a: {service}}}}}");
        let chart = helm.template_of(&values, &[]).await;
        let pod = &chart.get("Deployment", "tollbook-envoy")["spec"]["template"];
        assert_eq!(pod["metadata"]["labels"]["sidecar.istio.io/inject"] != "false", is_injected, "{values}");
        let args = items(&pod["spec"]["initContainers"][0]["args"]).map(text).collect::<Vec<_>>().join(" ");
        assert!(
            args.contains(&format!("--backend=a={given} --prefix=a=/a --backend-ca=a=/etc/tollbook/ca/a.pem")),
            "{args}"
        );
        assert!(items(&pod["spec"]["containers"][0]["volumeMounts"]).any(|it| it["mountPath"] == "/etc/tollbook/ca"));
    }
}

#[tokio::test]
async fn in_ambient_mode_every_network_policy_admits_the_tunnel_and_the_probes() {
    let values = "
istio: {enabled: true, ambient: true, callers: [a/ns/a/sa/a]}
networkPolicy: {enabled: true, checkFrom: &any [podSelector: {}], metricsFrom: *any, adminFrom: *any}
adminApi: {enabled: true, allowedClients: [a], tls: {secret: a, clientCa: {secret: a, key: a}}}
backends: [{name: a, namespace: shop, selector: {app: a}, from: *any}]";
    let chart = Helm::offline().template_of(values, &[]).await;
    let policies: Vec<_> = chart.0.iter().filter(|object| object["kind"] == "NetworkPolicy").collect();
    assert_eq!(policies.len(), 3);
    for policy in policies {
        let rules: Vec<_> = items(&policy["spec"]["ingress"]).collect();
        assert_eq!(rules.last().unwrap()["from"][0]["ipBlock"]["cidr"], "169.254.7.127/32", "{policy}");
        assert!(rules.iter().all(|rule| rule["ports"].is_null() || rule["ports"][1]["port"] == 15008), "{policy}");
    }
}
